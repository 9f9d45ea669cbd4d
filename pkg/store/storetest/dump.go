package storetest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Copy returns a new store, made from the dump of another.
type Copy func(t *testing.T, now time.Time, from store.Store) store.Store

// RunCopies checks that a copy answers as its original would have. Each case needs a store of its own
// from open, and may copy a copy.
func RunCopies(t *testing.T, open func(t *testing.T) store.Store, copyOf Copy) {
	t.Helper()
	for name, check := range copyCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, open(t))
			check(r, func() { r.store = copyOf(t, r.now, r.store) })
		})
	}
}

// copyCases call move to go on with a copy.
var copyCases = map[string]func(r *rig, move func()){
	"keeps records": func(r *rig, move func()) {
		records := []store.Record{{Name: "lasting", Value: []byte{0, 0xff}}, {Name: "passing", Value: []byte("v"), Expires: r.now.Add(time.Hour)}}
		for _, record := range records {
			r.put(record)
		}
		r.put(store.Record{Name: "gone", Expires: r.now.Add(tick)})
		r.pass(tick)
		move()
		for i, got := range r.requireNames("", "", 9, "lasting", "passing") {
			require.Equal(r, records[i].Value, got.Value)
			r.requireTime(records[i].Expires, got.Expires)
			r.requireConflict(records[i])
			r.put(got)
		}
	},
	"keeps every field of an entry, even of one that is never due": func(r *rig, move func()) {
		var items []store.Item
		for _, size := range []int{0, 10, 900, 5000, 500_000} {
			for _, due := range []time.Time{r.now, store.Never} {
				item := r.item(sized(size))
				item.Targets[0].State = store.State{Due: due, Priority: 16, Token: 1 << 63, Attempts: 3, Received: r.now, Note: []byte("note")}
				items = append(items, item)
			}
		}
		items[0].Targets[0].Expires = store.Never
		items = slices.Concat(r.append(items...), r.addMany(4), r.addMany(4, sized(3000)))
		move()
		for _, item := range items {
			got := r.get(item.ID)
			require.NotNil(r, got)
			r.requireState(item.Targets[0].State, got.State)
			r.requireTime(item.Targets[0].Expires, got.Expires)
			r.requirePayload(item.Payload, got.Payload)
		}
	},
	"keeps a log, and goes on numbering where nothing is left": func(r *rig, move func()) {
		items := slices.Concat(r.addMany(3, keyed("k"), logOnly), r.addMany(2, sized(20_000), logOnly))
		relayed := r.item(logOnly)
		relayed.Log.Relay = []byte("relay")
		items = append(items, r.append(relayed)...)
		r.delete(r.drain(r.addMany(2, keyed("q"))...)...)
		move()
		for i, got := range r.requireLog(store.LogRead{}, items...) {
			require.Equal(r, refOf(items[i]), got.Ref)
			require.Equal(r, string(items[i].Log.Relay), string(got.Relay))
			r.requireTime(items[i].Log.Expires, got.Expires)
			r.requirePayload(items[i].Payload, got.Payload)
		}
		r.requireLog(store.LogRead{Key: "k", FromOffset: 1}, items[1:3]...)
		r.requireLogSize(6)
		r.requireNextOffset("k", 3)
		require.Equal(r, int64(2), r.add(keyed("q")).Offset)
	},
	"still refuses repeats": func(r *rig, move func()) {
		again := repeatableFor(time.Hour)
		deleted := slices.Concat(r.addMany(1, again), r.addMany(4, again), r.addMany(2, again, keyed("k")))
		r.delete(r.drain(deleted...)...)
		removed := slices.Concat(r.addMany(1, again, logOnly), r.addMany(1, again, logOnly, keyed("k")))
		for _, item := range removed {
			was, err := r.store.RemoveFromLog(r.Context(), r.now, r.log, refOf(item))
			require.NoError(r, err)
			require.True(r, was)
		}
		kept := slices.Concat(r.addMany(4, again), r.addMany(2, again, keyed("k")))
		all := slices.Concat(deleted, removed, kept)
		move()
		require.Equal(r, offsets(all), offsets(r.append(all...)))
		r.requireLog(store.LogRead{})
		r.requireLog(store.LogRead{Key: "k"})
		r.delete(r.drain(kept...)...)
		move()
		r.append(kept...)
		r.drain()
	},
	"keeps a shared payload for its last holder": func(r *rig, move func()) {
		others := []model.ID{r.newID(), r.newID()}
		items := r.addMany(3, sized(50_000), alsoTo(others...), loggedFor(lease))
		move()
		r.pass(lease)
		for _, lane := range append(others, r.lane) {
			entries := r.on(lane).drain(items...)
			for _, got := range entries {
				r.requirePayload(items[slices.Index(itemIDs(items), got.ID.String())].Payload, got.Payload)
			}
			r.on(lane).delete(entries...)
		}
	},
	"keeps the order of a line that is longer than a batch": func(r *rig, move func()) {
		// The offsets run against the IDs, and the lane's other entries spread the line over batches.
		var line []store.Item
		for offset := range int64(8) {
			line = append(line, r.add(keyed("k"), atOffset(7-offset)))
			r.addMany(150, dueIn(time.Hour))
		}
		slices.Reverse(line)
		move()
		r.drainRun(store.Claim{}, line...)
		r.requireCounts(model.Counts{Inactive: 8, Delayed: 8 * 150})
	},
	"goes on with a random history": func(r *rig, move func()) {
		h := newHistory(r)
		for i, s := range rapid.SliceOfN(steps, sharedModelSteps, sharedModelSteps).Example(modelSeeds) {
			s.action(h, s)
			if i%30 == 29 {
				move()
				h.inspect(s)
			}
		}
		h.finish()
	},
}
