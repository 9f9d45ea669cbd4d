package storetest

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
)

// moment is a stretch of real time that is long enough for a goroutine to start waiting. The cases
// hold whether or not it has.
const moment = 30 * time.Millisecond

// requireNextDue lets a shared store be early, as the port does any store.
func (r *rig) requireNextDue(from store.Selection, want time.Time) {
	r.Helper()
	from.Lane = r.lane
	var got time.Time
	r.eventually(func() bool {
		var err error
		got, err = r.store.NextDue(r.Context(), r.now, from)
		require.NoError(r, err)
		return !got.After(want)
	})
	if !r.store.Shared() || !got.Before(want) {
		r.requireTime(want, got)
	}
}

// receive is a long poll, on a clock that runs on from the rig's. It gives up after patience.
func (r *rig) receive(claim store.Claim) ([]store.Entry, error) {
	began, running := time.Now(), r.on(r.lane)
	claim.Lane, claim.Max = r.lane, 1
	for {
		running.now = r.now.Add(time.Since(began))
		entries, err := running.tryClaim(claim)
		if err != nil || len(entries) > 0 {
			return entries, err
		}
		left := patience - time.Since(began)
		if ready, err := r.store.Wait(r.Context(), running.now, claim.Selection, left, 0); err != nil || !ready || left <= 0 {
			return nil, err
		}
	}
}

// requireWoken checks that each of n long polls gets an entry once change has run.
func (r *rig) requireWoken(n int, claim store.Claim, change func()) {
	r.Helper()
	type result struct {
		entries []store.Entry
		err     error
	}
	results := make(chan result, n)
	for range n {
		go func() {
			entries, err := r.receive(claim)
			results <- result{entries, err}
		}()
	}
	time.Sleep(moment)
	change()
	for range n {
		got := <-results
		require.NoError(r, got.err)
		require.Len(r, got.entries, 1)
	}
}

var waitCases = cases{
	"NextDue is Never for an empty lane": func(r *rig) {
		next, err := r.store.NextDue(r.Context(), r.now, store.Selection{Lane: r.lane})
		require.NoError(r, err)
		r.requireTime(store.Never, next)
	},
	"NextDue follows the selection": func(r *rig) {
		r.append(r.item(dueIn(3*time.Hour), priority(1)), r.item(dueIn(time.Hour)), r.item(dueIn(2*time.Hour), keyed("k")))
		r.requireNextDue(store.Selection{}, r.now.Add(time.Hour))
		r.requireNextDue(store.Selection{Priority: 1}, r.now.Add(3*time.Hour))
		r.requireNextDue(among("k", "z").Selection, r.now.Add(2*time.Hour))
		r.requireNextDue(among("z").Selection, store.Never)
	},
	"NextDue follows leases": func(r *rig) {
		for _, key := range []string{"", "k"} {
			item := r.add(keyed(key), dueIn(-time.Second))
			r.requireNextDue(store.Selection{}, r.now.Add(-time.Second))
			entries := r.drain(item)
			r.requireNextDue(store.Selection{}, r.now.Add(lease))
			r.delete(entries...)
			r.requireNextDue(store.Selection{}, store.Never)
		}
	},
	"times out when nothing selected is claimable": func(r *rig) {
		r.append(r.item(keyed("other")), r.item(keyed("mine"), dueIn(time.Hour), priority(1)))
		for _, from := range []store.Selection{{Lane: r.newID()}, {Lane: r.lane, Priority: 1}, {Lane: r.lane, Keys: among("mine").Keys}} {
			began := time.Now()
			ready, err := r.store.Wait(r.Context(), r.now, from, moment, 0)
			require.NoError(r, err)
			if !ready || !r.store.Shared() {
				require.False(r, ready)
				require.GreaterOrEqual(r, time.Since(began), moment)
			}
		}
	},
	"does not miss what came since the last claim": func(r *rig) {
		r.drain()
		r.add()
		ready, err := r.store.Wait(r.Context(), r.now, store.Selection{Lane: r.lane}, patience, 0)
		require.NoError(r, err)
		require.True(r, ready)
	},
	"wakes a waiter for each entry": func(r *rig) {
		r.requireWoken(5, store.Claim{}, func() { r.addMany(5) })
	},
	"wakes when a due time comes": func(r *rig) {
		r.add(dueIn(time.Hour))
		r.requireWoken(1, store.Claim{}, func() { r.add(dueIn(3 * moment)) })
	},
	"wakes when a lease is given up": func(r *rig) {
		entry := r.drain(r.add())[0]
		r.requireWoken(1, store.Claim{}, func() { r.apply(moving(entry, r.now)) })
	},
	"wakes when a selected line is freed": func(r *rig) {
		leader := r.drainRun(store.Claim{Max: 1}, r.addMany(2, keyed("k"))[0])
		r.requireWoken(1, among("k", "z"), func() { r.delete(leader...) })
	},
	"ends with its context": func(r *rig) {
		ctx, cancel := context.WithTimeout(r.Context(), moment)
		defer cancel()
		for {
			ready, err := r.store.Wait(ctx, r.now, store.Selection{Lane: r.lane}, patience, 0)
			if !ready || !r.store.Shared() {
				require.ErrorIs(r, err, context.DeadlineExceeded)
				return
			}
		}
	},
}
