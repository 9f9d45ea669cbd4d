package storetest

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

var appendCases = cases{
	"keeps every field, in whole milliseconds": func(r *rig) {
		const almost = tick - 1
		want := store.State{
			Due: r.now.Add(time.Hour), Priority: 16, Token: math.MaxUint64, Attempts: 177,
			Received: r.now.Add(-time.Hour), Note: bytes.Repeat([]byte{0, 0xff}, 2048),
		}
		item := r.item(expiringIn(lifetime + almost))
		item.Targets[0].State = want
		item.Targets[0].State.Due, item.Targets[0].State.Received = want.Due.Add(almost), want.Received.Add(almost)
		r.append(item)
		got := r.get(item.ID)
		require.NotNil(r, got)
		require.Equal(r, store.Ref{ID: item.ID}, got.Ref)
		r.requireState(want, got.State)
		r.requireTime(r.now.Add(lifetime), got.Expires)
		r.requirePayload(item.Payload, got.Payload)
	},
	"takes no items": func(r *rig) {
		r.append()
		r.drain()
	},
	"keeps payloads from empty to 4 MiB": func(r *rig) {
		for _, size := range []int{0, 1, 700, 1024, 1025, 5000, 400 << 10, 4 << 20} {
			item := r.add(sized(size))
			r.requirePayload(item.Payload, r.get(item.ID).Payload)
			entry := r.drain(item)[0]
			r.requirePayload(item.Payload, entry.Payload)
			r.delete(entry)
		}
	},
	"shares no note with the caller": func(r *rig) {
		for _, size := range []int{10, 10_000} {
			item := r.item(sized(size))
			item.Targets[0].State.Note = []byte("note")
			r.append(item)
			clear(item.Targets[0].State.Note)
			for _, read := range []func() store.Entry{
				func() store.Entry { return *r.get(item.ID) },
				func() store.Entry { return r.drain(item)[0] },
				func() store.Entry { return *r.get(item.ID) },
			} {
				got := read()
				r.requirePayload(item.Payload, got.Payload)
				require.Equal(r, "note", string(got.Note))
				clear(got.Note)
			}
		}
	},
	"gives each lane its own entry, and the last holder the payload": func(r *rig) {
		others := []model.ID{r.newID(), r.newID()}
		item := r.add(sized(100_000), alsoTo(others...), loggedFor(lifetime))
		for _, lane := range append(others, r.lane) {
			entry := r.on(lane).drain(item)[0]
			require.Equal(r, 1, entry.Attempts)
			r.requirePayload(item.Payload, entry.Payload)
			r.on(lane).delete(entry)
		}
		r.requirePayload(item.Payload, r.requireLog(store.LogRead{}, item)[0].Payload)
	},
	"keeps a large payload for its longest holder": func(r *rig) {
		item := r.item(sized(100_000), alsoTo(r.newID()), loggedFor(time.Minute), expiringIn(time.Minute))
		r.append(item)
		r.pass(time.Hour)
		r.drain()
		r.requirePayload(item.Payload, r.on(item.Targets[1].Lane).drain(item)[0].Payload)
	},
	"moves an ID to another lane with another payload": func(r *rig) {
		first := r.add(sized(50_000))
		second := r.item(sized(60_000), repeatableFor(time.Minute))
		second.ID, second.Targets[0].Lane = first.ID, r.newID()
		r.append(second)
		entry := r.drain(first)[0]
		r.requirePayload(first.Payload, entry.Payload)
		r.delete(entry)
		r.requirePayload(second.Payload, r.on(second.Targets[0].Lane).drain(second)[0].Payload)
	},
	"a repeat leaves a held entry alone": func(r *rig) {
		item := r.add(repeatableFor(time.Hour))
		leased := r.drain(item)[0]
		r.append(item)
		r.drain()
		r.requireState(leased.State, r.get(item.ID).State)
		r.requireCounts(model.Counts{Inactive: 1})
	},
	"a repeat does not bring back what was deleted": func(r *rig) {
		for _, key := range []string{"", "k"} {
			item := r.add(keyed(key), repeatableFor(time.Hour))
			r.delete(r.drain(item)...)
			r.pass(time.Hour - tick)
			r.append(item)
			r.drain()
			require.Nil(r, r.find(refOf(item)))
		}
		r.requireCounts(model.Counts{})
	},
	"a repeat finds an entry that was not repeatable": func(r *rig) {
		item := r.add()
		r.drain(item)
		item.RepeatUntil = r.now.Add(time.Hour)
		r.append(item)
		r.drain()
		r.requireCounts(model.Counts{Inactive: 1})
	},
	"a repeat reaches the lanes that the first try did not": func(r *rig) {
		other := r.newID()
		whole := r.item(keyed("k"), alsoTo(other), loggedFor(lifetime), repeatableFor(time.Hour), sized(20_000))
		before := r.add(keyed("k"), logOnly)
		part := whole
		part.Targets = whole.Targets[:1]
		require.Equal(r, int64(1), r.append(part)[0].Offset)
		r.delete(r.drain(part)...)

		require.Equal(r, int64(1), r.append(whole)[0].Offset)
		r.drain()
		entry := r.on(other).drain(whole)[0]
		require.Equal(r, int64(1), entry.Offset)
		r.requirePayload(whole.Payload, entry.Payload)
		r.requireLog(store.LogRead{Key: "k"}, before, whole)
	},
	"a repeat keeps its first offset in a lane": func(r *rig) {
		items := r.addMany(3, keyed("k"), repeatableFor(time.Hour))
		again := items[1]
		again.Offset = 0
		require.Equal(r, items[1].Offset, r.append(again)[0].Offset)
		r.drain(items...)
	},
	"racing repeats store one entry": func(r *rig) {
		for _, key := range []string{"", "k"} {
			item := r.item(keyed(key), repeatableFor(time.Hour))
			r.race(6, func(int) error { return r.store.Append(r.Context(), r.now, []store.Item{item}) })
			r.delete(r.drain(item)...)
			r.drain()
		}
	},
	"an ID can come back once its time for repeats is over": func(r *rig) {
		item := r.add(repeatableFor(time.Minute))
		r.delete(r.drain(item)...)
		r.pass(time.Hour)
		item.RepeatUntil = r.now.Add(time.Minute)
		r.append(item)
		r.drain(item)
	},
	"an expired entry makes way for its ID": func(r *rig) {
		old := r.add(expiringIn(time.Minute), repeatableFor(time.Second))
		r.pass(time.Hour)
		item := r.item(repeatableFor(time.Second))
		item.ID = old.ID
		r.append(item)
		r.requirePayload(item.Payload, r.drain(item)[0].Payload)
		r.requireCounts(model.Counts{Inactive: 1, Expired: anyNumber})
	},
	"draws offsets for each key in the order given": func(r *rig) {
		a, b := keyed("a"), keyed("b")
		require.Equal(r, []int64{0, 0, 1, 2}, offsets(r.append(r.item(a), r.item(b), r.item(a), r.item(a))))
		require.Equal(r, []int64{1, 3, 40}, offsets(r.append(r.item(b), r.item(a), r.item(a, atOffset(40)))))
		require.Zero(r, r.on(r.newID()).add(a).Offset)
	},
	"racing appends draw different offsets": func(r *rig) {
		drawn := make([]int64, 12)
		r.race(len(drawn), func(i int) error {
			items := []store.Item{r.item(keyed("k"))}
			err := r.store.Append(r.Context(), r.now, items)
			drawn[i] = items[0].Offset
			return err
		})
		slices.Sort(drawn)
		require.Len(r, slices.Compact(slices.Clone(drawn)), len(drawn))
		require.Greater(r, r.add(keyed("k")).Offset, slices.Max(drawn))
	},
	"a counter lasts as long as anything that it numbered": func(r *rig) {
		first := r.add(keyed("k"))
		r.add(keyed("k"), expiringIn(time.Minute))
		r.pass(lifetime - time.Minute)
		require.Greater(r, r.add(keyed("k")).Offset, first.Offset)
	},
	"Drop leaves other lanes and their payloads": func(r *rig) {
		other := r.newID()
		item := r.add(sized(100_000), alsoTo(other), loggedFor(lifetime))
		for _, id := range []model.ID{r.lane, r.log, r.lane, r.newID()} {
			require.NoError(r, r.store.Drop(r.Context(), id))
		}
		r.requirePayload(item.Payload, r.on(other).drain(item)[0].Payload)
	},
}
