package dynamo

import (
	"context"
	"slices"
	"time"
)

const (
	// maxStagger bounds how long a claim lets its rivals go first, in all. Its leases count from before that.
	maxStagger = 500 * time.Millisecond
	fewPacks   = 8
)

// stagger pauses a claim, for up to some round trips, if it has rivals and too few packs to choose
// from. Those that read later then see which seats are gone, instead of paying to find out.
func (c *claimer) stagger(ctx context.Context, candidates []candidate) error {
	const roundTrips = 32
	m, p := c.memo, c.pool
	m.mu.Lock()
	most := min(time.Duration(roundTrips*m.window/maxWindow*float64(p.took)), maxStagger-c.staggered)
	scarce := !p.more && len(p.rows) < fewPacks
	m.mu.Unlock()
	if most <= 0 || !scarce || !slices.ContainsFunc(candidates, func(c candidate) bool { return c.row.key.isPack() }) {
		return nil
	}
	pause := time.Duration(random(int(most)))
	c.staggered += pause
	return sleep(ctx, pause)
}

// chooseSeats picks the seats that an attempt will lease, and keeps them from this process's other
// claims. Among rivals it starts anywhere in the pack, so that few pick the same.
func (c *claimer) chooseSeats(a *attempt) {
	if a.pack == nil {
		return
	}
	m, seats := c.memo, a.pack.claimable(c.now)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.window > 0 && len(seats) > a.share {
		first := random(len(seats))
		seats = slices.Concat(seats[first:], seats[:first])
	}
	for _, n := range seats {
		name := a.row.key.partition + seatName(n) + a.pack.seats[n].nonces
		if len(a.run) < a.share && !m.tried[name] && !m.triedBefore[name] {
			m.tried[name] = true
			a.run, a.seats = append(a.run, a.pack.member(n)), append(a.seats, name)
		}
	}
}

// leaseSeats leases an attempt's run from its pack, in one write.
func (c *claimer) leaseSeats(ctx context.Context, a *attempt) (applied bool, err error) {
	var seats []int
	for _, e := range a.run {
		st := &a.pack.seats[e.seat]
		st.restate(c.Lease(st.state))
		e.state, seats = st.state, append(seats, e.seat)
	}
	if applied, err = c.store.writePack(ctx, c.now, c.memo, a.pack); !applied {
		a.again = err != nil || len(a.pack.claimable(c.now)) > 0 || a.pack.rowMisleads(c.now)
		return false, err
	}
	if err := c.store.tidyPack(ctx, c.now, c.memo, a.pack, seats); err != nil {
		c.store.warnUntidy(ctx, c.memo, err)
	}
	r, listed := parseRow(a.pack.item)
	a.again = listed && reached(r.due, c.now)
	return true, nil
}

// justClaimed reports whether a claim that may still be running will do all that the pack needs.
func (p *pack) justClaimed(now time.Time) bool {
	leaving := func(st seat) bool { return st.kind == seatLeaving }
	recent := func(st seat) bool { return st.open(now) && now.Sub(st.state.Received).Abs() < time.Second }
	return p != nil && slices.ContainsFunc(p.seats, recent) && !slices.ContainsFunc(p.seats, leaving)
}

// clearPack deals with a pack whose row has drawn a claim to nothing. p is nil if its manifest is gone.
func (c *claimer) clearPack(ctx context.Context, r row, p *pack) error {
	if p != nil {
		return c.store.tidyPack(ctx, c.now, c.memo, p, p.where((*seat).taken))
	}
	if !reached(r.expires, c.now) {
		c.store.logger.ErrorContext(ctx, "the manifest of a pack is missing or damaged, and its messages are lost", "lane", c.Lane)
	}
	applied, err := c.store.unlistRow(ctx, c.now, r)
	if applied {
		c.store.countExpired(ctx, c.Lane, slices.Repeat([]time.Time{r.expires}, r.key.size()))
	}
	return err
}
