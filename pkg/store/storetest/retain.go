package storetest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// tryRetain walks the rig's lane or log once, and returns the entries that it was asked about. It
// calls between after each page.
func (r *rig) tryRetain(retain store.Retain, between func()) (seen []store.Entry, err error) {
	retain.ID = r.lane
	if retain.Log {
		retain.ID = r.log
	}
	if retain.Limit == 0 {
		retain.Limit = 1000
	}
	expiry := retain.Expiry
	retain.Expiry = func(e store.Entry) time.Time {
		seen = append(seen, e)
		return expiry(e)
	}
	for more := true; more; more = err == nil && retain.Cursor != "" {
		retain.Cursor, err = r.store.Retain(r.Context(), r.now, retain)
		between()
	}
	return seen, err
}

func (r *rig) retain(retain store.Retain) []store.Entry {
	r.Helper()
	seen, err := r.tryRetain(retain, func() {})
	require.NoError(r, err)
	return seen
}

func until(t time.Time) func(store.Entry) time.Time { return func(store.Entry) time.Time { return t } }

var retainCases = cases{
	"a raise saves entries in every state, and changes nothing else": func(r *rig) {
		short := expiringIn(2 * lease)
		leased := r.drain(slices.Concat(r.addMany(3, short), r.addMany(2, short, keyed("a"), sized(3000)))...)
		free := slices.Concat(r.addMany(4, short, priority(16), sized(3000)), r.addMany(2, short, keyed("b")), r.addMany(2, short, keyed("a")))
		delayed := r.append(r.item(short, dueIn(time.Hour)), r.item(short, dueIn(time.Hour), keyed("c")))
		r.add(expiringIn(tick))
		r.pass(tick)
		later := r.now.Add(lifetime)
		seen := r.retain(store.Retain{Page: store.Page{Limit: 2}, Expiry: until(later)})
		waiting := slices.Concat(free, delayed)
		require.ElementsMatch(r, slices.Concat(entryIDs(leased), itemIDs(waiting)), slices.Compact(slices.Sorted(slices.Values(entryIDs(seen)))))

		r.pass(2 * time.Hour)
		for _, entry := range leased {
			r.requireState(entry.State, r.find(entry.Ref).State)
			r.requirePayload(entry.Payload, seen[slices.IndexFunc(seen, func(e store.Entry) bool { return e.ID == entry.ID })].Payload)
		}
		r.delete(leased...)
		for _, entry := range r.drain(waiting...) {
			r.requireTime(later, entry.Expires)
		}
		r.requireCounts(model.Counts{Inactive: int64(len(waiting)), Expired: 1})
	},
	"a cut hides what is too old, and frees its line": func(r *rig) {
		r.drain(r.add(), r.add(keyed("leased")))
		r.addMany(3)
		r.add(keyed("delayed"), dueIn(time.Hour))
		r.pass(time.Second)
		young := r.append(r.item(), r.item(keyed("leased")), r.item(keyed("delayed")))
		r.retain(store.Retain{Expiry: func(e store.Entry) time.Time { return e.ID.Time().Add(time.Second) }})
		r.requireCounts(model.Counts{Active: 3, Expired: 6})
		r.drain(young...)
		r.pass(time.Second)
		r.requireCounts(model.Counts{Expired: 9})
	},
	"zero leaves an entry as it is": func(r *rig) {
		item := r.add()
		require.Len(r, r.retain(store.Retain{Expiry: until(time.Time{})}), 1)
		r.requireTime(item.Targets[0].Expires, r.get(item.ID).Expires)
	},
	"goes oldest first, whatever the priority": func(r *rig) {
		var items []store.Item
		for i := range 9 {
			items = append(items, r.add(priority([]uint8{16, 1, normal}[i%3]), keyed([]string{"", "k"}[i%2])))
			r.pass(time.Second)
		}
		require.Equal(r, itemIDs(items), entryIDs(r.retain(store.Retain{Page: store.Page{Limit: 2}, Expiry: until(time.Time{})})))
	},
	"reaches entries that are leased on the way": func(r *rig) {
		items := r.addMany(12, expiringIn(2*lease))
		_, err := r.tryRetain(store.Retain{Page: store.Page{Limit: 2}, Expiry: until(r.now.Add(lifetime))}, func() {
			_, err := r.tryClaim(store.Claim{Max: 3})
			require.NoError(r, err)
		})
		require.NoError(r, err)
		r.pass(time.Hour)
		r.drain(items...)
	},
	"is not undone by changes that race with it": func(r *rig) {
		short := expiringIn(2 * lease)
		items := slices.Concat(r.addMany(6, short), r.addMany(3, short, keyed("k")), r.append(r.item(short)))
		entries := r.drain(items...)
		r.race(1+len(entries), func(i int) (err error) {
			if i == len(entries) {
				for changed := true; changed && err == nil; {
					var seen []store.Entry
					seen, err = r.tryRetain(store.Retain{Expiry: until(r.now.Add(lifetime))}, func() {})
					changed = slices.ContainsFunc(seen, func(e store.Entry) bool { return e.Expires.Before(r.now.Add(lifetime)) })
				}
				return err
			}
			for entry := entries[i]; entry.Token != entries[i].Token+4 && err == nil; entry.Token++ {
				var applied []bool
				applied, err = r.store.Swap(r.Context(), r.now, r.lane, []store.Change{moving(entry, r.now.Add(lease))})
				if slices.Contains(applied, false) {
					r.Errorf("the holder of %s lost it", entry.ID)
				}
			}
			return err
		})
		r.pass(time.Hour)
		r.requireCounts(model.Counts{Active: int64(len(items))})
		r.drain(items...)
	},
	"raises and cuts a log": func(r *rig) {
		short := loggedFor(time.Minute)
		old := r.append(r.item(logOnly, short), r.item(logOnly, short, keyed("k")))
		r.pass(time.Second)
		young := []store.Item{r.item(logOnly, short, sized(20_000)), r.item(logOnly, short, keyed("k"))}
		young[0].Log.Relay = []byte("relay")
		young = r.append(young...)
		later := r.now.Add(lifetime)
		seen := r.retain(store.Retain{Log: true, Page: store.Page{Limit: 1}, Expiry: func(e store.Entry) time.Time {
			if e.ID.Time().Before(r.now) {
				return r.now
			}
			return later
		}})
		require.Equal(r, itemIDs(slices.Concat(old, young)), entryIDs(seen))
		require.Equal(r, store.Entry{Ref: refOf(young[1]), Expires: seen[3].Expires, Payload: young[1].Payload}, seen[3])
		for range 2 {
			got := r.requireLog(store.LogRead{}, young...)
			r.requireTime(later, got[0].Expires)
			require.Equal(r, "relay", string(got[0].Relay))
			r.requireLog(store.LogRead{Key: "k"}, young[1])
			r.requireLogSize(2)
			r.pass(time.Hour)
		}
	},
	"refuses a bad cursor": func(r *rig) {
		for _, log := range []bool{false, true} {
			_, err := r.tryRetain(store.Retain{Log: log, Page: store.Page{Cursor: "AAAA"}}, func() {})
			require.Equal(r, model.InvalidArgument, model.CodeOf(err))
		}
	},
	"KeepCounters changes no offset": func(r *rig) {
		r.add(keyed("used"))
		require.NoError(r, r.store.KeepCounters(r.Context(), r.now, r.lane, []string{"used", "new", "used"}, r.now.Add(9*lifetime)))
		require.Equal(r, []int64{1, 0}, offsets(r.append(r.item(keyed("used")), r.item(keyed("new")))))
	},
}
