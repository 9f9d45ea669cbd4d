package history_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/test/promises/history"
)

// operated is a history of one backlog, q, which is made at second 10.
type operated struct {
	events []event
	// retention is q's first, and filtered and deadLetters give it its filter and a dead-letter queue.
	retention             time.Duration
	filtered, deadLetters bool
}

func (o operated) check() (checks []string) {
	q := history.Place{Source: "q", Retention: o.retention}
	if o.filtered {
		q.Tags = "old,both"
	}
	h := history.History{Places: map[string]history.Place{"q": q}}
	if o.deadLetters {
		h.Places["dead"] = history.Place{Source: "q", DeadLettersOf: "q"}
	}
	for _, e := range append(o.events, at(10, history.Open)) {
		h.Events = append(h.Events, history.Event(e))
	}
	for _, violation := range h.Check() {
		checks = append(checks, violation.Check)
	}
	return slices.Compact(checks)
}

func plain(events ...[]event) operated { return operated{events: slices.Concat(events...)} }

func filtered(events ...[]event) operated {
	return operated{events: slices.Concat(events...), filtered: true}
}

func fragile(events ...[]event) operated {
	return operated{events: slices.Concat(events...), deadLetters: true}
}

func kept(retention time.Duration, events ...[]event) operated {
	return operated{events: slices.Concat(events...), retention: retention}
}

func these(events ...event) []event { return events }

// taken is a first attempt and its ack, each changed by the edits.
func taken(second int, edits ...func(event) event) []event {
	receipt := time.Duration(second).String()
	events := these(receive(second, 1, receipt), ack(second+1, receipt))
	for _, edit := range edits {
		events[0], events[1] = edit(events[0]), edit(events[1])
	}
	return events
}

func inDead(e event) event { return e.in("dead") }

func (e event) tagged(tag string) event    { e.Tag = tag; return e }
func (e event) wanting(names string) event { e.Wants = names; return e }
func (e event) unfinished() event          { e.Unfinished = true; return e }

func purge(second int) event           { return at(second, history.Purge) }
func replay(second int) event          { return at(second, history.Replay) }
func redrive(second int) event         { return at(second, history.Redrive) }
func refilter(second int) event        { return at(second, history.Filter).wanting("new,both") }
func retain(second, seconds int) event { return at(second, history.Retain).lasting(seconds) }

func naming(names string) func(event) event { return func(e event) event { return e.wanting(names) } }

var (
	n = event.second
	// bothDie has m and then n, of one key, use up their attempts.
	bothDie = these(send(11).keyed(), send(12).keyed().second(), receive(13, 1, "a"), receive(13, 1, "b").second())
)

func TestAllowedOperationsPass(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]operated{
		"a named Lite topic":              plain(these(send(11).keyed()), taken(12, naming("j,k"))),
		"a filter keeps one out":          filtered(these(send(11).tagged("new"))),
		"what the old filter let in":      filtered(these(send(11).tagged("old"), refilter(12)), taken(13)),
		"a backfill":                      filtered(these(send(11).tagged("new"), refilter(12)), taken(13)),
		"a send races the filter":         filtered(these(send(12).tagged("old"), refilter(12))),
		"the old filter still serves":     filtered(these(send(11).keyed().tagged("new"), send(12).keyed().tagged("both").second(), refilter(13)), taken(13, n), taken(15)),
		"a replay repeats":                plain(these(send(11), replay(14)), taken(12), taken(15)),
		"a replay reaches back":           plain(these(send(1), replay(11)), taken(12)),
		"a replay's copy is held as well": plain(these(send(11), replay(12)), taken(13), taken(14)),
		"a delayed one is still waiting":  plain(these(send(11).lasting(5), replay(12)), taken(17)),
		"another Lite topic is replayed":  plain(these(send(1), replay(11).keyed())),
		"a replay fails":                  plain(these(send(1), replay(11).unknown())),
		"a replay's clock is behind":      plain(these(send(9).ahead(2), replay(11))),
		"a purge":                         plain(these(send(11), receive(12, 1, "a"), purge(13), ack(14, "a").refused())),
		"a purge stops a replay":          plain(these(send(1), replay(11).unfinished(), purge(12))),
		"a replay follows a purge":        plain(these(send(11), purge(12), replay(13)), taken(14)),
		"a redrive in order":              fragile(bothDie, these(redrive(30)), taken(31), taken(33, n)),
		"a redrive passes one over":       fragile(bothDie, taken(29, inDead), these(redrive(30)), taken(33, n)),
		"a dead letter was looked at":     fragile(these(send(11), receive(12, 1, "a"), receive(23, 1, "b").in("dead"), redrive(40)), taken(41)),
		"a redrive is cut short":          fragile(these(send(11), receive(12, 1, "a"), redrive(30).unknown()), taken(31), taken(33, inDead)),
		"a raise saves":                   kept(time.Minute, these(send(11), retain(12, 3600)), taken(100)),
		"a raise comes too late":          kept(time.Minute, these(send(11), retain(80, 3600))),
		"a lowering hides":                kept(time.Hour, these(send(11), retain(100, 60))),
		"a receive races a lowering":      kept(time.Hour, these(send(11), retain(100, 60)), taken(100)),
	} {
		assert.Empty(t, o.check(), name)
	}
}

func TestEachBrokenOperationIsFound(t *testing.T) {
	t.Parallel()
	for check, cases := range map[string]map[string]operated{
		history.OnlyNamed: {"another Lite topic": plain(these(send(11).keyed()), taken(12, naming("i,j")))},
		history.OnlyPassed: {
			"neither filter":    filtered(these(send(11).tagged("other"), refilter(12)), taken(13)),
			"the old, too late": filtered(these(refilter(11), send(12).tagged("old")), taken(13)),
			"the new, too soon": filtered(these(send(11).tagged("new"), refilter(20)), taken(12)),
		},
		history.AtLeastOnce: {
			"no backfill":               filtered(these(send(11).tagged("new"), refilter(12))),
			"lost with the old filter":  filtered(these(send(11).tagged("old"), refilter(12))),
			"lost between the filters":  filtered(these(send(12).tagged("both"), refilter(12))),
			"sent after a purge":        plain(these(purge(11), send(12))),
			"lost by a redrive":         fragile(these(send(11), receive(12, 1, "a"), redrive(30))),
			"expires despite the raise": kept(time.Minute, these(send(11), retain(12, 3600), send(100).second().unknown())),
		},
		history.NotLate: {"outlives a lowering": kept(time.Hour, these(send(11), retain(12, 60)), taken(100))},
		history.InOrder: {
			"ahead of a backfill": filtered(these(send(11).keyed().tagged("new"), refilter(12), send(12).keyed().tagged("new").second()), taken(12, n), taken(15)),
			"within a replay":     plain(these(send(1).keyed(), send(2).keyed().second(), replay(11)), taken(12, n), taken(14)),
		},
		history.Replayed: {
			"a delayed one is dropped": plain(these(send(9).lasting(5), replay(11))),
			"a deleted one is skipped": plain(these(send(11), replay(14)), taken(12)),
			"after a purge":            plain(these(send(11), purge(12), replay(13).unfinished())),
		},
		history.Configuration: {"before any replay": plain(these(send(1), replay(20)), taken(12))},
		history.StaysDeleted:  {"another Lite topic returns": plain(these(send(11), replay(14).keyed()), taken(12), taken(15))},
		history.NoExtraCopy: {
			"replayed twice":       plain(these(send(1), replay(11)), taken(12), taken(13)),
			"deleted and redriven": fragile(these(send(11), receive(12, 1, "a"), redrive(30)), taken(30, inDead), taken(31)),
		},
		history.OneHolder:    {"redriven while leased": fragile(these(send(11), receive(12, 1, "a"), redrive(13)), taken(14))},
		history.RedriveOrder: {"swapped": fragile(bothDie, these(redrive(30)), taken(31, n), taken(33))},
		history.StaysPurged: {
			"survives":           plain(these(send(11), purge(12)), taken(13)),
			"its replay goes on": plain(these(send(1), replay(11).unfinished(), purge(12)), taken(13)),
		},
	} {
		for name, o := range cases {
			assert.Contains(t, o.check(), check, name)
		}
	}
}
