package storetest

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	modelSeeds = 4
	// A shared store, whose calls are slow, plays only the start of each history.
	modelSteps       = 1500
	sharedModelSteps = 120
)

// step is one random call. Each action uses the fields that it needs.
type step struct {
	action   func(*history, step)
	key      string
	keys     []string
	priority uint8
	delay    time.Duration
	life     time.Duration
	count    int
	pick     int
	flag     bool
}

var steps = rapid.Custom(func(t *rapid.T) step {
	// Repeats weight the choice, as does rapid's liking for early elements.
	actions := []func(*history, step){
		(*history).append, (*history).claim, (*history).delete, (*history).wait, (*history).move, (*history).claim,
		(*history).delete, (*history).append, (*history).repeat, (*history).inspect, (*history).insert, (*history).retain,
	}
	return step{
		action:   rapid.SampledFrom(actions).Draw(t, "action"),
		key:      rapid.SampledFrom([]string{"", "a", "b", "c"}).Draw(t, "key"),
		keys:     rapid.SampledFrom([][]string{nil, nil, {"a"}, {"a", "b"}, {"b", "c"}}).Draw(t, "keys"),
		priority: rapid.SampledFrom([]uint8{normal, 1, 16}).Draw(t, "priority"),
		delay:    rapid.SampledFrom([]time.Duration{0, time.Second, 0, lease / 2, lease, 3 * lease}).Draw(t, "delay"),
		life:     rapid.SampledFrom([]time.Duration{30 * lease, lease / 2, 4 * lease}).Draw(t, "life"),
		count:    rapid.IntRange(1, 4).Draw(t, "count"),
		pick:     rapid.IntRange(0, 1000).Draw(t, "pick"),
		flag:     rapid.Bool().Draw(t, "flag"),
	}
})

func modelCases() cases {
	checks := cases{}
	for seed := range modelSeeds {
		checks[fmt.Sprint("seed ", seed)] = func(r *rig) {
			plan := rapid.SliceOfN(steps, modelSteps, modelSteps).Example(seed)
			if r.store.Shared() {
				plan = plan[:sharedModelSteps]
			}
			h := newHistory(r)
			for _, s := range plan {
				s.action(h, s)
			}
			h.finish()
		}
	}
	return checks
}

// history plays steps on a store and on the reference, which must agree.
type history struct {
	*rig
	want     reference
	appended []store.Item
	// leases are all that were ever given, so that stale tokens are tried too.
	leases    []store.Entry
	shortened map[model.ID]bool
}

func newHistory(r *rig) *history {
	return &history{rig: r, shortened: map[model.ID]bool{}, want: reference{firstDue: map[model.ID]time.Time{}}}
}

// recent picks one of the last few of a list.
func recent[T any](list []T, s step) T { return list[len(list)-1-s.pick%min(len(list), 12)] }

func (h *history) put(s step, extra ...option) {
	options := []option{keyed(s.key), priority(s.priority), dueIn(s.delay), expiringIn(s.life), repeatableFor(s.life)}
	if s.flag {
		options = append(options, sized(2000))
	}
	for _, item := range h.addMany(s.count, append(options, extra...)...) {
		h.want.add(item)
		h.appended = append(h.appended, item)
	}
}

func (h *history) append(s step) { h.put(s) }

func (h *history) insert(s step) {
	if s.key != "" {
		h.put(s, atOffset(int64(s.pick%20)))
	}
}

func (h *history) repeat(s step) {
	if len(h.appended) == 0 {
		return
	}
	// An entry that has expired early makes way for its ID.
	if item := recent(h.appended, s); item.RepeatUntil.After(h.now) && !h.shortened[item.ID] {
		h.rig.append(item)
	}
}

func (h *history) wait(s step) {
	h.pass(s.delay)
	h.want.expire(h.now)
}

// retain gives the entries of one key a life that counts from when they were made.
func (h *history) retain(s step) {
	expiry := func(e store.Entry) time.Time {
		if e.Key != s.key {
			return e.Expires
		}
		expires := e.ID.Time().Add(s.life)
		h.shortened[e.ID] = h.shortened[e.ID] || expires.Before(e.Expires)
		return expires
	}
	h.rig.retain(store.Retain{Page: store.Page{Limit: 10 * s.count}, Expiry: expiry})
	h.want.retain(h.now, expiry)
}

func (h *history) claim(s step) {
	claim := store.Claim{Max: s.count, MaxPerKey: s.pick % 3}
	if s.keys != nil {
		claim.Keys = store.NewKeySet(s.keys)
	}
	leaders := h.want.leaders(h.now, claim.Selection)
	if len(leaders) == 0 {
		h.claimNone(claim)
		return
	}
	got := h.claimSome(claim)
	require.LessOrEqual(h, len(got), claim.Max)
	if i := slices.IndexFunc(got, func(e store.Entry) bool { return e.Key == "" }); i >= 0 && !h.store.Shared() {
		best := leaders[slices.IndexFunc(leaders, func(e store.Entry) bool { return e.Key == "" })]
		require.Equal(h, best.ID, got[i].ID, "another entry should have been preferred")
	}
	for len(got) > 0 {
		got = got[h.checkRun(claim, got):]
	}
}

// checkRun checks the entries of one line at the start of got, and returns how many they are.
func (h *history) checkRun(claim store.Claim, got []store.Entry) int {
	first := h.want.index(got[0].ID)
	require.NotEqual(h, -1, first, "%s is not in the lane", got[0].ID)
	run := h.want.run(h.now, h.want.entries[first], claim.Selection)
	n := 1
	for n < len(got) && got[0].Key != "" && got[n].Key == got[0].Key {
		n++
	}
	require.LessOrEqual(h, n, len(run), "%+v is not claimable", got[n-1].Ref)
	if claim.MaxPerKey > 0 {
		require.LessOrEqual(h, n, claim.MaxPerKey)
	}
	for i, entry := range got[:n] {
		require.Equal(h, run[i].Ref, entry.Ref)
		require.Equal(h, run[i].Attempts+1, entry.Attempts)
		h.requirePayload(run[i].Payload, entry.Payload)
		h.want.swap(store.Change{Ref: entry.Ref, Token: run[i].Token, State: entry.State})
		h.leases = append(h.leases, entry)
	}
	return n
}

func (h *history) change(change store.Change) {
	require.Equal(h, []bool{h.want.swap(change)}, h.swap(change), "%+v", change)
}

func (h *history) delete(s step) {
	if s.count == 4 && len(h.appended) > 0 {
		h.change(cancelling(recent(h.appended, s)))
	} else if len(h.leases) > 0 {
		h.change(deleting(recent(h.leases, s)))
	}
}

func (h *history) move(s step) {
	if len(h.leases) == 0 {
		return
	}
	change := moving(recent(h.leases, s), h.now.Add(s.delay))
	change.State.Priority = s.priority
	h.change(change)
	h.leases = append(h.leases, store.Entry{Ref: change.Ref, State: change.State})
}

func (h *history) inspect(s step) {
	h.requireCounts(h.want.counts(h.now))
	items := mapped(h.want.entries, func(e store.Entry) store.Item { return store.Item{ID: e.ID} })
	for _, entry := range h.requireScan(store.Scan{Page: store.Page{Limit: 10 * s.count}}, items...) {
		want := h.want.entries[h.want.index(entry.ID)]
		h.requireState(want.State, entry.State)
		h.requireTime(want.Expires, entry.Expires)
	}
}

// finish checks that nothing is stalled: whatever is left can be claimed and deleted.
func (h *history) finish() {
	h.wait(step{delay: 3 * lease})
	for len(h.want.entries) > 0 {
		before := len(h.leases)
		h.claim(step{count: 100})
		require.Greater(h, len(h.leases), before)
		for _, entry := range h.leases[before:] {
			h.change(deleting(entry))
		}
	}
	h.inspect(step{count: 1})
}
