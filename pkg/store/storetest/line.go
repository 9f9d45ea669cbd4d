package storetest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
)

func among(keys ...string) store.Claim {
	return store.Claim{Selection: store.Selection{Keys: store.NewKeySet(keys)}}
}

// drainRun is drain for one line, whose entries must come in the order given.
func (r *rig) drainRun(claim store.Claim, want ...store.Item) []store.Entry {
	r.Helper()
	entries := r.drainBy(claim, want...)
	require.Equal(r, mapped(want, refOf), mapped(entries, func(e store.Entry) store.Ref { return e.Ref }))
	return entries
}

var lineCases = cases{
	"leaves in order, to one holder": func(r *rig) {
		items := r.addMany(6, keyed("k"))
		first := r.drainRun(store.Claim{MaxPerKey: 1}, items[0])
		r.delete(first...)
		run := r.drainRun(store.Claim{Max: 3}, items[1:4]...)
		r.delete(run[0], run[2])
		r.drain()
		r.delete(run[1])
		r.delete(r.drainRun(store.Claim{}, items[4:]...)...)
		r.drainRun(store.Claim{}, r.add(keyed("k")))
	},
	"goes by offset, then ID": func(r *rig) {
		c, a, b := r.item(keyed("k"), atOffset(1000)), r.item(keyed("k"), atOffset(9)), r.item(keyed("k"), atOffset(9))
		r.append(b, c, a)
		r.drainRun(store.Claim{}, a, b, c)
	},
	"keeps each line's entries together": func(r *rig) {
		var items []store.Item
		for range 3 {
			items = append(items, r.append(r.item(keyed("a")), r.item(), r.item(keyed("b")))...)
		}
		entries := r.drain(items...)
		for _, key := range []string{"a", "b"} {
			at := slices.IndexFunc(entries, func(e store.Entry) bool { return e.Key == key })
			for i, entry := range entries[at : at+3] {
				require.Equal(r, store.Ref{ID: entry.ID, Key: key, Offset: int64(i)}, entry.Ref)
			}
		}
	},
	"tells keys apart that look alike": func(r *rig) {
		var leaders []store.Item
		for _, key := range []string{"a", "a#", "a#0", "a/", "A", "a a", "ключ", strings.Repeat("k", 256)} {
			leaders = append(leaders, r.addMany(2, keyed(key))[0])
		}
		r.drainBy(store.Claim{MaxPerKey: 1}, leaders...)
	},
	"a held line holds up no other": func(r *rig) {
		r.drainRun(store.Claim{MaxPerKey: 1}, r.addMany(40, keyed("busy"))[0])
		r.add(keyed("busy"))
		r.drain(r.add(keyed("other")), r.add())
	},
	"a lapsed run comes again from its start": func(r *rig) {
		items := r.addMany(4, keyed("k"))
		r.drainRun(store.Claim{Max: 2}, items[:2]...)
		r.pass(lease)
		again := r.drainRun(store.Claim{}, items...)
		require.Equal(r, []int{2, 2, 1, 1}, mapped(again, func(e store.Entry) int { return e.Attempts }))
	},
	"waits for every received entry": func(r *rig) {
		items := r.addMany(3, keyed("k"))
		run := r.drainRun(store.Claim{Max: 2}, items[:2]...)
		r.apply(moving(run[0], r.now), moving(run[1], r.now.Add(time.Hour)))
		r.pass(time.Hour - tick)
		r.drain()
		r.pass(tick)
		r.drainRun(store.Claim{}, items...)
	},
	"a delayed entry holds up those behind it only": func(r *rig) {
		first, delayed, last := r.add(keyed("k")), r.add(keyed("k"), dueIn(time.Hour)), r.add(keyed("k"))
		r.delete(r.drainRun(store.Claim{}, first)...)
		r.drain()
		r.pass(time.Hour)
		r.drainRun(store.Claim{}, delayed, last)
	},
	"cancelling a delayed leader frees the rest": func(r *rig) {
		leader, next := r.add(keyed("k"), dueIn(time.Hour)), r.add(keyed("k"))
		r.drain()
		r.apply(cancelling(leader))
		r.drainRun(store.Claim{}, next)
	},
	"an expired entry holds up nothing": func(r *rig) {
		r.drain(r.add(keyed("leased"), expiringIn(time.Second)))
		r.add(keyed("delayed"), dueIn(time.Hour), expiringIn(time.Second))
		r.addMany(5, keyed("due"), expiringIn(time.Second))
		rest := r.append(r.item(keyed("leased")), r.item(keyed("delayed")), r.item(keyed("due")))
		r.pass(time.Second)
		r.drain(rest...)
	},
	"an entry put ahead of a leased run waits for it": func(r *rig) {
		items := r.append(r.item(keyed("k"), atOffset(5)), r.item(keyed("k"), atOffset(6)), r.item(keyed("k"), atOffset(7)))
		run := r.drainRun(store.Claim{Max: 2}, items[:2]...)
		ahead := r.add(keyed("k"), atOffset(1))
		r.drain()
		r.delete(run[0])
		r.drain()
		r.delete(run[1])
		r.drainRun(store.Claim{}, ahead, items[2])
	},
	"has its first entry's priority": func(r *rig) {
		low, high := r.add(keyed("k"), priority(9)), r.add(keyed("k"), priority(2))
		only := func(p uint8) store.Claim { return store.Claim{Selection: store.Selection{Priority: p}, MaxPerKey: 1} }
		r.drainBy(only(2))
		r.delete(r.drainBy(only(9), low)...)
		r.drainBy(only(9))
		r.drainBy(only(2), high)
	},
	"a key set selects only its lines": func(r *rig) {
		a, b, c, plain := r.add(keyed("a")), r.add(keyed("b")), r.add(keyed("c")), r.add()
		r.drainBy(among())
		r.drainBy(among("z"))
		r.drainBy(among("a", "c", "z"), a, c)
		r.drain(b, plain)
	},
	"a key set follows what others do": func(r *rig) {
		mine, overlapping := among("a", "b"), among("b", "c")
		r.drainBy(mine)
		items := r.addMany(3, keyed("b"))
		overlapping.Max = 1
		held := r.drainRun(overlapping, items[0])
		r.drainBy(mine)
		r.delete(held...)
		r.drainRun(store.Claim{Max: 1}, items[1])
		r.drainBy(mine)
		r.pass(lease)
		r.drainRun(among("b", "a"), items[1:]...)
	},
	"a key set reaches all its keys, busy or not": func(r *rig) {
		r.addMany(30, keyed("busy"))
		keys, waiting := []string{"busy"}, map[string]bool{}
		for i := range 60 {
			key := fmt.Sprint("key", i)
			if keys = append(keys, key); i%6 == 0 {
				waiting[r.add(keyed(key)).Key] = true
			}
		}
		claim := among(keys...)
		claim.Max = 1
		for round := 0; len(waiting) > 0; round++ {
			require.Less(r, round, 200, "these keys starve: %v", waiting)
			r.pass(tick)
			entry := r.claimSome(claim)[0]
			r.delete(entry)
			if delete(waiting, entry.Key); entry.Key == "busy" {
				r.add(keyed("busy"))
			}
		}
	},
}
