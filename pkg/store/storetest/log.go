package storetest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
)

// requireLog reads the rig's log, to its end unless told otherwise, and wants these items in order.
func (r *rig) requireLog(read store.LogRead, want ...store.Item) []store.LogEntry {
	r.Helper()
	if read.Log = r.log; read.Key == "" && read.To.IsZero() {
		read.To = store.Never
	}
	size := func(e store.LogEntry) int { return len(e.Payload) }
	got := pages(r, read.Page, size, func(page store.Page) ([]store.LogEntry, string, error) {
		read.Page = page
		return r.store.ReadLog(r.Context(), r.now, read)
	})
	require.Equal(r, itemIDs(want), mapped(got, func(e store.LogEntry) string { return e.ID.String() }))
	return got
}

func (r *rig) requireNextOffset(key string, want int64) {
	r.Helper()
	got, err := r.store.NextOffset(r.Context(), r.now, r.log, key)
	require.NoError(r, err)
	require.Equal(r, want, got)
}

func (r *rig) requireLogSize(want int64) {
	r.Helper()
	counts, err := r.store.CountLog(r.Context(), r.now, r.log)
	require.NoError(r, err)
	require.Equal(r, []int64{want, want}, []int64{counts.Active, counts.Total()})
}

var logCases = cases{
	"is empty until written": func(r *rig) {
		r.requireLog(store.LogRead{})
		r.requireLog(store.LogRead{Key: "k"})
		r.requireNextOffset("k", 0)
		r.requireLogSize(0)
	},
	"keeps every field": func(r *rig) {
		items := []store.Item{r.item(logOnly), r.item(logOnly, keyed("k")), r.item(logOnly, keyed("k"), sized(4<<20))}
		items[1].Log.Relay = []byte{0, 1, 0xff}
		items = r.append(items...)
		for i, entry := range slices.Concat(r.requireLog(store.LogRead{}, items...), r.requireLog(store.LogRead{Key: "k"}, items[1:]...)) {
			item := slices.Concat(items, items[1:])[i]
			require.Equal(r, refOf(item), entry.Ref)
			require.Equal(r, string(item.Log.Relay), string(entry.Relay))
			r.requireTime(item.Log.Expires, entry.Expires)
			r.requirePayload(item.Payload, entry.Payload)
		}
	},
	"reads a range of time in order of ID": func(r *rig) {
		began := r.now
		var items []store.Item
		for range 10 {
			items = append(items, r.item(logOnly, sized(2000)), r.item(logOnly, keyed("k")))
			r.pass(tick)
		}
		r.append(items[10:]...)
		r.append(items[:10]...)
		for _, page := range []store.Page{{}, {Limit: 1}, {Limit: 3}, {MaxBytes: 1}, {MaxBytes: 4100}} {
			r.requireLog(store.LogRead{Page: page}, items...)
			r.requireLog(store.LogRead{From: began.Add(2 * tick), To: began.Add(7 * tick), Page: page}, items[4:14]...)
		}
		r.requireLog(store.LogRead{From: began.Add(tick), To: began.Add(tick)})
		r.requireLog(store.LogRead{From: r.now})
	},
	"reads a key in order of offset": func(r *rig) {
		last := r.item(logOnly, keyed("k"))
		items := slices.Concat(r.addMany(11, logOnly, keyed("k")), r.append(last))
		r.append(r.item(logOnly, keyed("k2")), r.item(logOnly, keyed("k#")), r.item(logOnly))
		for _, page := range []store.Page{{}, {Limit: 1}, {Limit: 5}, {MaxBytes: 100}} {
			r.requireLog(store.LogRead{Key: "k", Page: page}, items...)
			r.requireLog(store.LogRead{Key: "k", FromOffset: 9, Page: page}, items[9:]...)
		}
		r.requireLog(store.LogRead{Key: "k", FromOffset: 12})
		r.requireNextOffset("k", 12)
		r.requireNextOffset("k2", 1)
	},
	"numbers the entries of all its lanes": func(r *rig) {
		other := r.newID()
		r.addMany(3, logOnly, keyed("k"))
		item := r.add(keyed("k"), alsoTo(other), loggedFor(lifetime))
		require.Equal(r, int64(3), item.Offset)
		r.delete(r.drainRun(store.Claim{}, item)...)
		r.on(other).drainRun(store.Claim{}, item)
		r.requireNextOffset("k", 4)
	},
	"a counter outlasts the log for a lane's sake": func(r *rig) {
		r.add(keyed("k"), loggedFor(time.Minute))
		r.pass(lifetime - time.Minute)
		r.requireNextOffset("k", 1)
	},
	"holds a repeat once": func(r *rig) {
		items := r.append(r.item(logOnly, repeatableFor(time.Hour)), r.item(logOnly, keyed("k"), repeatableFor(time.Hour)))
		require.Equal(r, offsets(items), offsets(r.append(items...)))
		r.requireLog(store.LogRead{}, items...)
		r.requireLog(store.LogRead{Key: "k"}, items[1])
		r.requireLogSize(2)
	},
	"removes an entry once, and for good": func(r *rig) {
		for _, key := range []string{"", "k"} {
			r.log = r.newID()
			items := r.addMany(2, keyed(key), sized(20_000), loggedFor(lifetime), repeatableFor(time.Hour))
			removed := make([]bool, 4)
			r.race(len(removed), func(i int) (err error) {
				removed[i], err = r.store.RemoveFromLog(r.Context(), r.now, r.log, refOf(items[0]))
				return err
			})
			require.ElementsMatch(r, []bool{true, false, false, false}, removed)
			require.Equal(r, offsets(items), offsets(r.append(items...)))
			r.requireLog(store.LogRead{}, items[1])
			r.requireLog(store.LogRead{Key: key}, items[1])
			r.requireLogSize(1)
			r.requirePayload(items[0].Payload, r.find(refOf(items[0])).Payload)
		}
	},
	"removes nothing that is absent or has expired": func(r *rig) {
		expired := r.add(loggedFor(time.Minute))
		r.pass(time.Minute)
		for _, ref := range []store.Ref{refOf(expired), {ID: r.newID()}} {
			removed, err := r.store.RemoveFromLog(r.Context(), r.now, r.log, ref)
			require.NoError(r, err)
			require.False(r, removed)
		}
	},
	"leaves out what has expired": func(r *rig) {
		r.addMany(3, keyed("k"), loggedFor(time.Minute))
		kept := r.add(keyed("k"), loggedFor(time.Minute+tick))
		r.requireLogSize(4)
		r.pass(time.Minute)
		r.requireLog(store.LogRead{Page: store.Page{Limit: 1}}, kept)
		r.requireLog(store.LogRead{Key: "k"}, kept)
		r.requireLogSize(1)
	},
}
