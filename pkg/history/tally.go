package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// CountStep is the finest step in which pushes are counted.
const CountStep = 5 * time.Minute

const (
	// maxSpans bounds the spans of one subject and kind in a tally.
	maxSpans = 8
	// tagSets is how many subjects all tags share, which bounds a tally however many there are.
	tagSets = 61
	// maxSlots is how many tallies of one hour racing instances may spread over.
	maxSlots      = 64
	maxTallyTries = 12
)

// tally sums up the records that were written for a topic in one hour. It lets a chart and a search
// for something rare do without reading them.
type tally struct {
	last int64
	// counts holds, for delivered and failed, the attempts in each CountStep since 1970.
	counts map[about]map[int64]int64
	// spans covers the times of the messages that each thing happened to.
	spans map[about]spans
}

type about struct {
	subject subject
	kind    kind
}

func aboutTag(tag string) about { return about{subject(hash(tag) % tagSets), tagged} }

// span is the times from one to another, both included.
type span struct{ from, to int64 }

// spans are newest first and apart, once they are tidy.
type spans []span

var always = spans{{0, lastPlace}}

// tidy sorts spans, and joins those whose records would overlap.
func (s spans) tidy() spans {
	slices.SortFunc(s, func(a, b span) int { return cmp.Compare(b.to, a.to) })
	var joined spans
	for _, next := range s {
		joined = joined.addOlder(next)
	}
	return joined
}

func (s spans) addOlder(next span) spans {
	if last := len(s) - 1; last >= 0 && s[last].from-next.to <= maxRecordSpan {
		s[last].from = min(s[last].from, next.from)
		return s
	}
	return append(s, next)
}

// fewer keeps only the widest gaps between tidy spans, so that at most maxSpans are left.
func (s spans) fewer() spans {
	if len(s) <= maxSpans {
		return s
	}
	starts := make([]int, len(s)-1)
	for i := range starts {
		starts[i] = i + 1
	}
	slices.SortFunc(starts, func(a, b int) int { return cmp.Compare(s[b-1].from-s[b].to, s[a-1].from-s[a].to) })
	starts = starts[:maxSpans-1]
	kept := spans{s[0]}
	for i := 1; i < len(s); i++ {
		if slices.Contains(starts, i) {
			kept = append(kept, s[i])
		} else {
			kept[len(kept)-1].from = s[i].from
		}
	}
	return kept
}

func newTally() *tally { return &tally{counts: map[about]map[int64]int64{}, spans: map[about]spans{}} }

func (t *tally) count(what about, step, n int64) {
	if t.counts[what] == nil {
		t.counts[what] = map[int64]int64{}
	}
	t.counts[what][step] += n
}

// tallyOf sums up trails that are newest first.
func tallyOf(trails []*trail) *tally {
	t := newTally()
	for _, tr := range trails {
		at := span{tr.time(), tr.time()}
		cover := func(what about) { t.spans[what] = t.spans[what].addOlder(at) }
		t.last = max(t.last, tr.last())
		if tr.tag != "" {
			cover(aboutTag(tr.tag))
		}
		if tr.routing != nil {
			for _, sub := range tr.routing.filtered {
				cover(about{sub, filtered})
			}
		}
		for i := range tr.events {
			e := &tr.events[i]
			cover(about{e.sub, e.kind})
			if e.kind == delivered || e.kind == failed {
				t.count(about{e.sub, e.kind}, e.at/CountStep.Milliseconds(), 1)
			}
		}
	}
	return t
}

func (t *tally) merge(other *tally) {
	t.last = max(t.last, other.last)
	for what, counts := range other.counts {
		for step, n := range counts {
			t.count(what, step, n)
		}
	}
	for what, more := range other.spans {
		t.spans[what] = append(t.spans[what], more...).tidy().fewer()
	}
}

// encode stores times as whole seconds, each counted back from the one before.
func (t *tally) encode() []byte {
	var e encoder
	e.count(len(t.spans))
	for _, what := range slices.SortedFunc(maps.Keys(t.spans), func(a, b about) int {
		return cmp.Or(cmp.Compare(a.subject, b.subject), cmp.Compare(a.kind, b.kind))
	}) {
		e.subject(what.subject)
		e.count(int(what.kind))
		e.count(len(t.spans[what]))
		second := t.last / 1000
		for _, s := range t.spans[what] {
			e.number(second - s.to/1000)
			second = s.from / 1000
			e.number(s.to/1000 - second)
		}
		e.count(len(t.counts[what]))
		for _, step := range slices.Sorted(maps.Keys(t.counts[what])) {
			e.number(t.last/CountStep.Milliseconds() - step)
			e.number(t.counts[what][step])
		}
	}
	return e
}

// decodeTally returns the part of a tally that is wanted.
func decodeTally(value []byte, wanted func(about) bool) (*tally, error) {
	t := newTally()
	last, d := unwrap(value)
	t.last = last
	for range d.count() {
		what := about{d.subject(), kind(d.unsigned())}
		keep, second := wanted(what), last/1000
		for range d.count() {
			to := second - d.number()
			second = to - d.number()
			if keep {
				t.spans[what] = append(t.spans[what], span{second * 1000, to*1000 + 999})
			}
		}
		for range d.count() {
			step, n := last/CountStep.Milliseconds()-d.number(), d.number()
			if keep {
				t.count(what, step, n)
			}
		}
	}
	return t, d.err
}

func everything(about) bool { return true }

// A topic's tallies are catalog records, named by hour and slot.
func tallySpace(topic model.ID) string { return "history-tally/" + topic.String() }

func hourName(at time.Time) string { return at.UTC().Format("2006010215") }

// addToTally adds to one of this hour's tallies. An instance that loses a race tries another, among
// twice as many each time.
func (h *History) addToTally(ctx context.Context, topic *model.Topic, more *tally) error {
	if len(more.spans) == 0 {
		return nil
	}
	now := h.now()
	for try := range maxTallyTries {
		name := fmt.Sprintf("%s.%02d", hourName(now), rand.N(min(1<<try, maxSlots))) //nolint:gosec // spreads load
		stored, err := h.store.GetRecord(ctx, now, tallySpace(topic.ID), name)
		if err != nil {
			return err
		}
		sum, record := newTally(), store.Record{Name: name}
		if stored != nil {
			record.Version = stored.Version
			if sum, err = decodeTally(stored.Value, everything); err != nil {
				continue
			}
		}
		sum.merge(more)
		record.Value, record.Expires = h.wrap(sum.last, sum.encode()), expiry(topic, sum.last)
		if _, err := h.store.PutRecord(ctx, now, tallySpace(topic.ID), record); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return model.Errorf(model.Busy, "too many instances are counting this topic's pushes at once")
}

// eachTally visits the records of a topic's tallies from the hour of a given time on.
func (h *History) eachTally(ctx context.Context, topic model.ID, from time.Time, visit func([]store.Record) error) error {
	for after := hourName(from); ; {
		records, err := h.store.ListRecords(ctx, h.now(), tallySpace(topic), "", after, model.MaxPage)
		if err == nil {
			err = visit(records)
		}
		if err != nil || len(records) < model.MaxPage {
			return err
		}
		after = records[len(records)-1].Name
	}
}

// tallied returns the wanted parts of the tallies that were written since a given time.
func (h *History) tallied(ctx context.Context, topic *model.Topic, since time.Time, wanted func(about) bool) (tallies []*tally, err error) {
	err = h.eachTally(ctx, topic.ID, since, func(records []store.Record) error {
		for _, record := range records {
			if t, damage := decodeTally(record.Value, wanted); damage != nil {
				h.passOver(ctx, topic.Name, damage)
			} else {
				tallies = append(tallies, t)
			}
		}
		return nil
	})
	return tallies, err
}

// spansOf returns where to look for the messages that any of the given things happened to.
func (h *History) spansOf(ctx context.Context, topic *model.Topic, things ...about) (found spans, err error) {
	tallies, err := h.tallied(ctx, topic, time.Time{}, func(what about) bool { return slices.Contains(things, what) })
	for _, t := range tallies {
		for _, some := range t.spans {
			found = append(found, some...)
		}
	}
	return found.tidy(), err
}

// Count is the pushes that began in one step of time.
type Count struct {
	At                time.Time
	Delivered, Failed int64
}

// Period asks for the counts of Steps steps, the last of which holds the present. Step is a multiple
// of CountStep.
type Period struct {
	Step  time.Duration
	Steps int
}

// Counts returns, oldest first, the pushes of some of a topic's subscriptions.
func (h *History) Counts(ctx context.Context, topic *model.Topic, subs []*model.Subscription, period Period) ([]Count, error) {
	if period.Step%CountStep != 0 {
		return nil, model.Errorf(model.InvalidArgument, "the step must be a multiple of %.0f seconds", CountStep.Seconds())
	}
	if err := cmp.Or(
		model.SecondsInRange("the step", period.Step, CountStep, 31*model.Day),
		model.InRange("the number of steps", period.Steps, 1, model.MaxPage), h.open(ctx, topic),
	); err != nil {
		return nil, err
	}
	counts, step := make([]Count, period.Steps), period.Step.Milliseconds()
	first := h.now().UnixMilli()/step - int64(period.Steps-1)
	for i := range counts {
		counts[i].At = time.UnixMilli((first + int64(i)) * step)
	}
	wanted := map[subject]bool{}
	for _, sub := range subs {
		wanted[subjectOf(sub.ID)] = true
	}
	tallies, err := h.tallied(ctx, topic, counts[0].At, func(what about) bool { return wanted[what.subject] })
	for _, t := range tallies {
		for what, steps := range t.counts {
			for at, n := range steps {
				switch i := at*CountStep.Milliseconds()/step - first; {
				case i < 0 || i >= int64(len(counts)):
				case what.kind == delivered:
					counts[i].Delivered += n
				default:
					counts[i].Failed += n
				}
			}
		}
	}
	return counts, err
}
