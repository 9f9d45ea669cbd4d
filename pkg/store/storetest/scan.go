package storetest

import (
	"net/url"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// pages follows a cursor to the end, checking each page against its limits.
func pages[T any](r *rig, page store.Page, size func(T) int, read func(store.Page) ([]T, string, error)) (all []T) {
	r.Helper()
	if page.Limit == 0 {
		page.Limit = 1000
	}
	for round := 0; round == 0 || page.Cursor != ""; round++ {
		require.Less(r, round, 1000, "the pages do not end")
		got, next, err := read(page)
		require.NoError(r, err)
		require.LessOrEqual(r, len(got), page.Limit)
		require.Equal(r, url.QueryEscape(next), next, "the cursor is not safe in a URL")
		total := 0
		for _, entry := range got {
			total += size(entry)
		}
		if page.MaxBytes > 0 && len(got) > 1 {
			require.LessOrEqual(r, total, page.MaxBytes)
		}
		all, page.Cursor = append(all, got...), next
	}
	return all
}

// scan reads the whole lane, calling between after each page.
func (r *rig) scan(scan store.Scan, between func()) []store.Entry {
	r.Helper()
	size := func(e store.Entry) int { return len(e.Payload) }
	return pages(r, scan.Page, size, func(page store.Page) ([]store.Entry, string, error) {
		defer between()
		return r.store.Scan(r.Context(), r.now, store.Scan{Lane: r.lane, DueOnly: scan.DueOnly, Stems: scan.Stems, Page: page})
	})
}

func (r *rig) requireScan(scan store.Scan, want ...store.Item) (got []store.Entry) {
	r.Helper()
	r.eventually(func() bool {
		got = r.scan(scan, func() {})
		return len(got) == len(want)
	})
	require.ElementsMatch(r, itemIDs(want), entryIDs(got))
	return got
}

// anyNumber as the wanted Expired leaves it unchecked.
const anyNumber = -1

// requireCounts checks the lane's counts, and Oldest only if it is wanted or there are no entries.
func (r *rig) requireCounts(want model.Counts) {
	r.Helper()
	var got model.Counts
	want.Oldest = want.Oldest.UTC()
	r.eventually(func() bool {
		var err error
		got, err = r.store.Count(r.Context(), r.now, r.lane)
		require.NoError(r, err)
		if got.Oldest = got.Oldest.UTC(); want.Oldest.IsZero() && want.Total() > 0 {
			got.Oldest = want.Oldest
		}
		if want.Expired == anyNumber {
			got.Expired = anyNumber
		}
		return got == want
	})
	require.Equal(r, want, got)
}

var scanCases = cases{
	"shows every entry once, and changes nothing": func(r *rig) {
		r.requireScan(store.Scan{})
		leased := slices.Concat(r.addMany(3), r.addMany(2, keyed("a")))
		r.drain(leased...)
		r.add(expiringIn(tick))
		r.add(keyed("b"), expiringIn(tick))
		r.pass(tick)
		free := slices.Concat(r.addMany(4, priority(1)), r.addMany(4, sized(5000)), r.addMany(7, keyed("b")))
		behind := r.addMany(2, keyed("a"))
		delayed := r.append(r.item(dueIn(time.Hour)), r.item(keyed("c"), dueIn(time.Hour)))
		all := slices.Concat(leased, free, behind, delayed)
		for _, page := range []store.Page{{}, {Limit: 1}, {Limit: 4}, {MaxBytes: 1}, {MaxBytes: 10_000}} {
			for _, entry := range r.requireScan(store.Scan{Page: page}, all...) {
				item := all[slices.IndexFunc(all, func(i store.Item) bool { return i.ID == entry.ID })]
				require.Equal(r, refOf(item), entry.Ref)
				r.requirePayload(item.Payload, entry.Payload)
			}
			r.requireScan(store.Scan{DueOnly: true, Page: page}, slices.Concat(free, behind)...)
		}
		r.drain(free...)
	},
	"finds every entry that has a stem": func(r *rig) {
		before, first, between, second, after := r.item(), r.item(), r.item(keyed("a")), r.item(dueIn(time.Hour)), r.item()
		derived, expired := r.item(keyed("a"), sized(5000)), r.item(expiringIn(tick))
		derived.ID, expired.ID = first.ID.Derive(r.lane), second.ID.Derive(r.lane)
		r.append(before, first, between, second, after, derived, expired)
		r.pass(tick)
		want := []store.Item{first, derived, second}
		if r.store.Shared() {
			want = append(want, before, between, after)
		}
		for _, page := range []store.Page{{}, {Limit: 1}} {
			r.requireScan(store.Scan{Stems: []model.ID{second.ID, derived.ID, r.newID(), first.ID}, Page: page}, want...)
		}
	},
	"shows the state": func(r *rig) {
		for _, key := range []string{"", "k"} {
			item := r.add(keyed(key))
			entry := r.drain(item)[0]
			r.requireState(entry.State, r.requireScan(store.Scan{}, item)[0].State)
			r.delete(entry)
		}
	},
	"starts with what a claim would take": func(r *rig) {
		low, late, early := r.add(priority(9)), r.add(priority(2)), r.add(priority(2), dueIn(-time.Second))
		got := r.requireScan(store.Scan{DueOnly: true}, early, late, low)
		if !r.store.Shared() {
			require.Equal(r, itemIDs([]store.Item{early, late, low}), entryIDs(got))
		}
	},
	"shows what stays once, while others change": func(r *rig) {
		var staying, going []store.Item
		for _, key := range []string{"", "a", "", "b", "a", "b", "", "a"} {
			going, staying = append(going, r.add(keyed(key))), append(staying, r.add(keyed(key)))
			r.pass(time.Second)
		}
		r.requireScan(store.Scan{}, slices.Concat(staying, going)...)
		seen := entryIDs(r.scan(store.Scan{Page: store.Page{Limit: 2}}, func() {
			if len(going) > 0 {
				r.apply(cancelling(going[0]))
				going = going[1:]
			}
		}))
		want := itemIDs(staying)
		require.ElementsMatch(r, want, slices.DeleteFunc(seen, func(id string) bool { return !slices.Contains(want, id) }))
	},
	"refuses a bad cursor": func(r *rig) {
		r.add(loggedFor(lifetime))
		for _, cursor := range []string{"!", "AAAA", "not a cursor"} {
			page := store.Page{Cursor: cursor, Limit: 10}
			_, _, err := r.store.Scan(r.Context(), r.now, store.Scan{Lane: r.lane, Page: page})
			require.Equal(r, model.InvalidArgument, model.CodeOf(err), cursor)
			_, _, err = r.store.ReadLog(r.Context(), r.now, store.LogRead{Log: r.log, To: store.Never, Page: page})
			require.Equal(r, model.InvalidArgument, model.CodeOf(err), cursor)
		}
	},
}

var countCases = cases{
	"follows entries through their states": func(r *rig) {
		r.requireCounts(model.Counts{})
		began := r.now
		first := r.add()
		r.requireCounts(model.Counts{Active: 1, Oldest: began})
		leased := r.drain(first)
		r.pass(time.Second)
		r.addMany(2)
		r.addMany(3, dueIn(time.Hour), priority(1))
		r.requireCounts(model.Counts{Active: 2, Inactive: 1, Delayed: 3, Oldest: began})
		r.pass(lease)
		r.requireCounts(model.Counts{Active: 3, Delayed: 3, Oldest: began})
		r.delete(leased...)
		r.pass(time.Hour)
		r.requireCounts(model.Counts{Active: 5, Oldest: began.Add(time.Second)})
	},
	"counts each entry of a line by itself": func(r *rig) {
		r.drainRun(store.Claim{Max: 2}, r.addMany(5, keyed("k"))[:2]...)
		r.add(keyed("k"), dueIn(time.Hour))
		r.requireCounts(model.Counts{Active: 3, Inactive: 2, Delayed: 1, Oldest: r.now})
	},
	"leaves out what has expired": func(r *rig) {
		r.append(r.item(expiringIn(time.Minute)), r.item(keyed("k"), expiringIn(time.Minute)))
		r.pass(time.Second)
		sent := r.now
		r.add()
		r.pass(time.Minute)
		r.requireCounts(model.Counts{Active: 1, Oldest: sent, Expired: 2})
		r.pass(lifetime)
		r.requireCounts(model.Counts{Expired: 3})
	},
	"counts what has expired once, whoever meets it first": func(r *rig) {
		r.delete(r.drain(r.add(expiringIn(time.Minute)))...)
		for round := range int64(2) {
			r.addMany(3, expiringIn(time.Minute))
			r.add(keyed("k"), expiringIn(time.Minute))
			r.pass(time.Minute)
			if round == 0 {
				r.drain()
			}
			r.requireCounts(model.Counts{Expired: 4 * (round + 1)})
			r.drain()
			r.requireCounts(model.Counts{Expired: 4 * (round + 1)})
		}
	},
	"dates an entry from when it was first due": func(r *rig) {
		for _, key := range []string{"", "k"} {
			r := r.on(r.newID())
			item, due := r.add(keyed(key), dueIn(time.Hour)), r.now.Add(time.Hour)
			r.add(dueIn(10 * time.Hour))
			counts, err := r.store.Count(r.Context(), r.now, r.lane)
			require.NoError(r, err)
			require.Zero(r, counts.Oldest)
			r.pass(2 * time.Hour)
			r.requireCounts(model.Counts{Active: 1, Delayed: 1, Oldest: due})
			entry := r.drain(item)[0]
			r.requireCounts(model.Counts{Inactive: 1, Delayed: 1, Oldest: due})
			handBack := moving(entry, r.now)
			handBack.State.Received = time.Time{}
			r.apply(handBack)
			r.requireCounts(model.Counts{Active: 1, Delayed: 1, Oldest: due})
		}
	},
	"dates an entry that was due before its ID was made": func(r *rig) {
		r.add(keyed("k"))
		r.pass(time.Second)
		r.append(r.item(keyed("k")), r.item(keyed("k"), dueIn(-time.Hour)))
		r.requireCounts(model.Counts{Active: 3, Oldest: r.now.Add(-time.Hour)})
	},
	"finds an old ID that comes late": func(r *rig) {
		old, sent := r.item(priority(16)), r.now
		r.pass(time.Hour)
		r.add()
		r.requireCounts(model.Counts{Active: 1, Oldest: r.now})
		r.append(old)
		r.requireCounts(model.Counts{Active: 2, Oldest: sent})
	},
}
