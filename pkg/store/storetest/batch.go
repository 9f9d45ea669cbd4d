package storetest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// batchCases hold a store that keeps a batch together to what it promises for each entry.
var batchCases = cases{
	"keeps every field of every entry": func(r *rig) {
		other := r.newID()
		var items []store.Item
		for i, size := range []int{0, 1, 700, 700, 5000, 700, 700, 700, 500 << 10, 700, 0} {
			item := r.item(sized(size), dueIn(time.Duration(i-3)*time.Second), expiringIn(lifetime+time.Duration(i)*tick), alsoTo(other))
			state := &item.Targets[0].State
			state.Token, state.Attempts = uint64(i)<<60, i
			if i%2 == 1 {
				state.Received = r.now.Add(-time.Hour)
			}
			items = append(items, item)
			r.pass(tick)
		}
		r.append(items...)
		for _, item := range items {
			got := r.get(item.ID)
			r.requireState(item.Targets[0].State, got.State)
			r.requireTime(item.Targets[0].Expires, got.Expires)
			r.requirePayload(item.Payload, got.Payload)
		}
		r.pass(time.Minute)
		for _, entry := range r.on(other).drain(items...) {
			r.requirePayload(items[slices.Index(itemIDs(items), entry.ID.String())].Payload, entry.Payload)
		}
	},
	"says which of many entries it holds": func(r *rig) {
		never := store.Ref{ID: r.newID()}
		require.Equal(r, []bool{false}, r.holds(never))
		items := slices.Concat(r.addMany(8), []store.Item{r.add()}, r.addMany(3, keyed("k")))
		entries := r.drain(items...)
		refs, want := []store.Ref{never}, []bool{false}
		for i, e := range entries {
			change := moving(e, r.now.Add(2*lease))
			change.State.Note, change.Delete = []byte("why")[:i%2], i%3 == 0
			r.apply(change)
			refs, want = append(refs, e.Ref), append(want, !change.Delete)
		}
		require.Equal(r, want, r.holds(refs...))
		r.pass(lifetime)
		require.NotContains(r, r.holds(refs...), true)
	},
	"lets each entry go its own way": func(r *rig) {
		items := slices.Concat(r.addMany(7, sized(100)), r.addMany(7, sized(2000)))
		entries := r.drain(items...)
		changes := mapped(entries, func(e store.Entry) store.Change { return moving(e, r.now.Add(2*lease)) })
		for i := 0; i < len(changes); i += 7 {
			changes[i] = deleting(entries[i])
			changes[i+1].State.Due = r.now
			changes[i+2].State.Priority = 1
			changes[i+3].State.Note = []byte("why")
			changes[i+4].State.Due = store.Never
			changes[i+5].Token++
		}
		for i, applied := range r.swap(changes...) {
			require.Equal(r, i%7 != 5, applied)
			switch got := r.get(entries[i].ID); i % 7 {
			case 0:
				require.Nil(r, got)
			case 5:
				r.requireState(entries[i].State, got.State)
			default:
				r.requireState(changes[i].State, got.State)
				r.requirePayload(entries[i].Payload, got.Payload)
			}
		}
		only := func(n int) []store.Item { return []store.Item{{ID: entries[n].ID}, {ID: entries[n+7].ID}} }
		r.delete(r.drain(only(1)...)...)
		r.pass(lease)
		r.delete(r.drain(only(5)...)...)
		r.pass(lease)
		r.delete(r.drainBy(store.Claim{Selection: store.Selection{Priority: 1}}, only(2)...)...)
		r.delete(r.drain(slices.Concat(only(3), only(6))...)...)
		r.delete(*r.get(entries[4].ID), *r.get(entries[11].ID))
		r.requireCounts(model.Counts{})
	},
	"takes any state from Lease": func(r *rig) {
		items := r.addMany(4)
		want := store.State{Due: r.now.Add(lease), Priority: 3, Token: 77, Received: r.now, Note: []byte("n")}
		for _, entry := range r.drainBy(store.Claim{Max: 3, Lease: func(store.State) store.State { return want }}, items...) {
			r.requireState(want, entry.State)
			r.requireState(want, r.get(entry.ID).State)
		}
		r.pass(lease)
		r.drainBy(store.Claim{Selection: store.Selection{Priority: 3}}, items...)
	},
	"a repeat finds its entries however it is batched": func(r *rig) {
		other := r.newID()
		var items []store.Item
		for range 12 {
			items = append(items, r.item(repeatableFor(time.Hour), alsoTo(other)))
			r.pass(tick)
		}
		first := slices.Clone(items[:2])
		first[0].RepeatUntil = time.Time{}
		r.append(first...)
		r.append(items[2:8]...)
		entries := r.drain(items[:8]...)
		slices.SortFunc(entries, func(a, b store.Entry) int { return a.ID.Compare(b.ID) })
		r.apply(deleting(entries[1]), deleting(entries[2]), moving(entries[3], r.now.Add(lease/2)), moving(entries[4], r.now.Add(lease/2)))
		r.delete(*r.get(items[4].ID))
		for _, item := range items[:9] {
			r.append(item)
		}
		r.append(items...)
		r.append(slices.Concat(items[1:], items[1:])...)
		r.drain(items[8:]...)
		r.requireCounts(model.Counts{Inactive: 9})
		r.on(other).drain(items...)
	},
	"racing repeats store each entry once, however they are batched": func(r *rig) {
		for range 3 {
			var items []store.Item
			for range 8 {
				items = append(items, r.item(repeatableFor(time.Hour)))
			}
			batches := [][]store.Item{items, items, items[:4], items[2:], items[:1], items[5:7]}
			r.race(len(batches), func(i int) error { return r.store.Append(r.Context(), r.now, slices.Clone(batches[i])) })
			r.delete(r.drain(items...)...)
			r.requireCounts(model.Counts{})
		}
	},
	"IDs can come back once their time for repeats is over": func(r *rig) {
		items := r.addMany(5, repeatableFor(time.Minute))
		r.delete(r.drain(items...)...)
		r.pass(time.Hour)
		r.append(items...)
		entries := r.drain(items...)
		r.requireState(entries[0].State, r.get(entries[0].ID).State)
		r.delete(entries...)
		r.requireCounts(model.Counts{})
	},
	"exactly one racing change of each entry wins": func(r *rig) {
		entries := r.drain(r.addMany(6)...)
		won := make([][]bool, 6)
		r.race(len(won), func(i int) (err error) {
			won[i], err = r.store.Swap(r.Context(), r.now, r.lane, mapped(entries[i/2:], func(e store.Entry) store.Change {
				change := moving(e, r.now.Add(time.Duration(i%2)*time.Hour))
				change.Delete, change.State.Token = i%3 == 0, e.Token+uint64(i)+1
				return change
			}))
			won[i] = append(make([]bool, i/2), won[i]...)
			return err
		})
		for n := range entries {
			winners := slices.DeleteFunc(slices.Clone(won), func(applied []bool) bool { return !applied[n] })
			require.Len(r, winners, 1, "entry %d", n)
		}
	},
	"a scan misses nothing while its pages are removed": func(r *rig) {
		items := slices.Concat(r.addMany(11), r.addMany(5))
		r.requireScan(store.Scan{}, items...)
		var seen []store.Entry
		for page := (store.Page{Limit: 3}); len(seen) == 0 || page.Cursor != ""; {
			entries, next, err := r.store.Scan(r.Context(), r.now, store.Scan{Lane: r.lane, Page: page})
			require.NoError(r, err)
			r.delete(entries...)
			seen, page.Cursor = append(seen, entries...), next
		}
		require.ElementsMatch(r, itemIDs(items), entryIDs(seen))
	},
	"entries expire one by one": func(r *rig) {
		items := r.append(r.item(expiringIn(time.Second)), r.item(expiringIn(time.Second)), r.item(), r.item(dueIn(time.Hour)))
		r.pass(time.Second)
		r.delete(r.drain(items[2])...)
		r.requireCounts(model.Counts{Delayed: 1, Expired: 2})
		r.pass(lifetime)
		r.drain()
		r.requireCounts(model.Counts{Expired: 3})
	},
}
