package storetest

import (
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

var claimCases = cases{
	"stores and returns the state that Lease decides": func(r *rig) {
		item := r.add()
		want := store.State{Due: r.now.Add(lease), Priority: 3, Token: 77, Attempts: 5, Received: r.now, Note: []byte("n")}
		entry := r.drainBy(store.Claim{Lease: func(old store.State) store.State {
			if old.Token != item.Targets[0].State.Token || !old.Received.IsZero() {
				r.Errorf("Lease was given %+v", old)
			}
			return want
		}}, item)[0]
		r.requireState(want, entry.State)
		r.requireState(want, r.get(item.ID).State)
		r.requireTime(item.Targets[0].Expires, entry.Expires)
	},
	"waits for the due time and for a lease to end": func(r *rig) {
		item := r.add(dueIn(lease))
		received := r.now.Add(lease)
		for attempt := 1; attempt <= 3; attempt++ {
			r.pass(lease - 1)
			r.drain()
			r.pass(1)
			entry := r.drain(item)[0]
			require.Equal(r, attempt, entry.Attempts)
			r.requireTime(received, entry.Received)
		}
	},
	"never takes what has expired": func(r *rig) {
		r.addMany(30, expiringIn(time.Minute))
		r.add(dueIn(time.Minute), expiringIn(time.Second))
		last := r.add(expiringIn(time.Minute + tick))
		r.pass(time.Minute)
		r.drainBy(store.Claim{Max: 1}, last)
	},
	"Never does not come": func(r *rig) {
		asleep, lasting := r.item(), r.item()
		asleep.Targets[0].State.Due, asleep.Targets[0].Expires, lasting.Targets[0].Expires = store.Never, store.Never, store.Never
		r.append(asleep, lasting)
		r.pass(100 * 365 * lifetime)
		r.requireTime(store.Never, r.drain(lasting)[0].Expires)
		r.requireTime(store.Never, r.get(asleep.ID).Due)
	},
	"prefers priority, then due time, then ID": func(r *rig) {
		late, low, early := r.item(), r.item(priority(16), dueIn(-time.Hour)), r.item(dueIn(-time.Minute))
		later, high := r.item(), r.item(priority(1))
		r.append(later, low, late, high, early)
		want := []store.Item{high, early, late, later, low}
		got := r.drainBy(store.Claim{Max: 2}, want...)
		if !r.store.Shared() {
			require.Equal(r, itemIDs(want), entryIDs(got))
		}
	},
	"a better priority that is not due hides nothing": func(r *rig) {
		r.addMany(30, priority(1), dueIn(time.Hour))
		r.drainBy(store.Claim{Max: 1}, r.add(priority(16)))
	},
	"selects one priority": func(r *rig) {
		high, middle, low := r.add(priority(1)), r.add(), r.add(priority(16))
		r.drainBy(store.Claim{Selection: store.Selection{Priority: normal}}, middle)
		r.drainBy(store.Claim{Selection: store.Selection{Priority: 2}})
		r.drain(high, low)
	},
	"takes at most Max": func(r *rig) {
		r.addMany(120)
		for _, limit := range []int{1, 7, 100} {
			require.LessOrEqual(r, len(r.claimSome(store.Claim{Max: limit})), limit)
		}
	},
	"stops at MaxBytes, but not before the first": func(r *rig) {
		for _, key := range []string{"", "k"} {
			r := r.on(r.newID())
			r.addMany(6, sized(3000), keyed(key))
			for _, limit := range []struct{ bytes, entries int }{{1, 1}, {5999, 1}, {6000, 2}} {
				entries := r.claimSome(store.Claim{MaxBytes: limit.bytes})
				require.LessOrEqual(r, len(entries), limit.entries)
				if !r.store.Shared() {
					require.Len(r, entries, limit.entries)
				}
				r.delete(entries...)
			}
		}
	},
	"racing claims share nothing": func(r *rig) {
		items := slices.Concat(r.addMany(60), r.addMany(5, keyed("a")), r.addMany(5, keyed("b")))
		var mu sync.Mutex
		var claimed []store.Entry
		r.eventually(func() bool {
			r.race(6, func(int) error {
				for {
					entries, err := r.tryClaim(store.Claim{Max: 4})
					if err != nil || len(entries) == 0 {
						return err
					}
					mu.Lock()
					claimed = append(claimed, entries...)
					mu.Unlock()
					if _, err := r.store.Swap(r.Context(), r.now, r.lane, mapped(entries, deleting)); err != nil {
						return err
					}
				}
			})
			return len(claimed) >= len(items)
		})
		require.ElementsMatch(r, itemIDs(items), entryIDs(claimed))
	},
	"does not undo a change that keeps the token": func(r *rig) {
		for range 10 {
			item := r.add()
			change := store.Change{Ref: refOf(item), Token: 1, State: item.Targets[0].State}
			change.State.Note = []byte("changed")
			var applied []bool
			r.race(2, func(i int) (err error) {
				if i == 0 {
					_, err = r.tryClaim(store.Claim{})
				} else {
					applied, err = r.store.Swap(r.Context(), r.now, r.lane, []store.Change{change})
				}
				return err
			})
			got := r.get(item.ID)
			require.Equal(r, applied[0], string(got.Note) == "changed")
			r.delete(*got)
		}
	},
}

var swapCases = cases{
	"deletes once": func(r *rig) {
		for _, key := range []string{"", "k"} {
			entry := r.drain(r.add(keyed(key)))[0]
			r.delete(entry)
			require.Equal(r, []bool{false}, r.swap(deleting(entry)))
			require.Equal(r, []bool{false}, r.swap(moving(entry, r.now)))
			require.Nil(r, r.find(entry.Ref))
			r.pass(2 * lease)
			r.drain()
		}
	},
	"replaces the whole state": func(r *rig) {
		item := r.add()
		entry := r.drain(item)[0]
		for _, state := range []store.State{
			{Due: r.now.Add(time.Hour), Priority: 2, Token: 5, Attempts: 9, Received: r.now.Add(-tick), Note: []byte("why")},
			{Due: r.now, Priority: 15},
		} {
			r.apply(store.Change{Ref: entry.Ref, Token: entry.Token, State: state})
			entry = *r.get(item.ID)
			r.requireState(state, entry.State)
			r.requirePayload(item.Payload, entry.Payload)
		}
		r.drainBy(store.Claim{Selection: store.Selection{Priority: 15}}, item)
	},
	"extends a lease": func(r *rig) {
		for _, key := range []string{"", "k"} {
			item := r.add(keyed(key))
			entry := r.drain(item)[0]
			r.apply(moving(entry, r.now.Add(time.Hour)))
			require.Equal(r, []bool{false}, r.swap(deleting(entry)))
			r.pass(time.Hour - tick)
			r.drain()
			r.pass(tick)
			r.delete(r.drain(item)...)
		}
	},
	"answers for each change": func(r *rig) {
		entries := r.drain(r.addMany(3)...)
		stale, unknown := deleting(entries[1]), deleting(entries[0])
		stale.Token++
		unknown.ID = r.newID()
		require.Equal(r, []bool{true, false, false, true},
			r.swap(deleting(entries[0]), stale, unknown, moving(entries[2], r.now)))
		require.Equal(r, []bool{false}, r.on(r.newID()).swap(deleting(entries[1])))
		r.requireState(entries[1].State, r.get(entries[1].ID).State)
		require.Empty(r, r.swap())
	},
	"applies one of two equal changes in a call": func(r *rig) {
		for _, key := range []string{"", "k"} {
			entry := r.drain(r.add(keyed(key)))[0]
			require.ElementsMatch(r, []bool{true, false}, r.swap(deleting(entry), deleting(entry)))
		}
	},
	"a token outlasts its lease until the next claim": func(r *rig) {
		for _, key := range []string{"", "k"} {
			item := r.add(keyed(key))
			first := r.drain(item)[0]
			r.pass(lease)
			second := r.drain(item)[0]
			require.Equal(r, []bool{false}, r.swap(deleting(first)))
			r.pass(lease)
			r.delete(second)
		}
	},
	"cancels what was never claimed": func(r *rig) {
		r.apply(cancelling(r.add(dueIn(time.Hour))), cancelling(r.add(keyed("k"), dueIn(time.Hour))))
		r.pass(time.Hour)
		r.drain()
	},
	"finds nothing once it has expired": func(r *rig) {
		entries := r.drain(r.add(expiringIn(time.Second)), r.add(keyed("k"), expiringIn(time.Second)))
		r.pass(time.Second)
		for _, entry := range entries {
			require.Nil(r, r.find(entry.Ref))
			require.Equal(r, []bool{false}, r.swap(moving(entry, r.now)))
			require.Equal(r, []bool{false}, r.swap(deleting(entry)))
		}
	},
	"exactly one racing change wins": func(r *rig) {
		for _, key := range []string{"", "a", "", "b"} {
			entry := r.drain(r.add(keyed(key)))[0]
			won := make([]bool, 6)
			r.race(len(won), func(i int) error {
				change := moving(entry, r.now.Add(time.Hour))
				change.Delete, change.State.Token = i%2 == 0, entry.Token+uint64(i)+1
				applied, err := r.store.Swap(r.Context(), r.now, r.lane, []store.Change{change})
				won[i] = slices.Contains(applied, true)
				return err
			})
			require.ElementsMatch(r, []bool{true, false, false, false, false, false}, won)
		}
	},
	"Get follows an entry in a line": func(r *rig) {
		items := r.addMany(2, keyed("k"), sized(2000))
		r.requireState(items[1].Targets[0].State, r.find(refOf(items[1])).State)
		entry := r.drainRun(store.Claim{Max: 1}, items[0])[0]
		r.requireState(entry.State, r.find(entry.Ref).State)
		r.requirePayload(items[0].Payload, r.find(entry.Ref).Payload)
		change := moving(entry, r.now.Add(time.Hour))
		r.apply(change)
		r.requireState(change.State, r.find(entry.Ref).State)
		require.Nil(r, r.get(entry.ID))
		require.Nil(r, r.find(store.Ref{ID: entry.ID, Key: "k", Offset: 1}))
	},
	"Get knows only its own lane": func(r *rig) {
		item := r.add()
		require.Nil(r, r.get(model.ID{}))
		require.Nil(r, r.on(r.newID()).get(item.ID))
	},
}
