package embedded

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// stepSize bounds the expired things that one hold of a lane's lock clears away.
const stepSize = 512

// claiming is one try at a claim.
type claiming struct {
	*tx
	lane    *lane
	claim   *store.Claim
	budget  budget
	entries []store.Entry
	retired int
}

// Claim implements store.Lanes.
func (s *Store) Claim(ctx context.Context, now time.Time, claim store.Claim) ([]store.Entry, error) {
	if claim.Max < 1 {
		return nil, model.Errorf(model.InvalidArgument, "a claim must ask for at least one entry")
	}
	for {
		c := claiming{claim: &claim, budget: budget{room: claim.Max, maxBytes: claim.MaxBytes}}
		err := do(ctx, s, func(e *engine) error { return e.withLane(e.observe(now), claim.Lane, c.run) })
		if err != nil {
			return nil, err
		}
		if len(c.entries) > 0 || c.retired < stepSize {
			return c.entries, nil
		}
	}
}

func (c *claiming) run(t *tx, l *lane) error {
	c.tx, c.lane = t, l
	v, err := l.view(c.claim.Selection)
	if err != nil {
		return err
	}
	l.claimed(v)
	for c.budget.room > 0 && c.retired < stepSize {
		s, err := c.best(v)
		switch {
		case err != nil || !s.exists():
			return err
		case s.key == "":
			err = c.takeEntry(s)
		default:
			err = c.takeLine(s.key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// best returns the slot to claim next, or zero.
func (c *claiming) best(v *view) (slot, error) {
	for _, w := range v.selected(c.claim.Priority) {
		if s, ok, err := c.firstSlot(c.lane, w, c.now); ok || err != nil {
			return s, err
		}
	}
	return slot{}, nil
}

func (c *claiming) takeEntry(s slot) error {
	e, err := c.lane.entry(c.db, s.id)
	if err != nil {
		return err
	}
	if e == nil || e.parked || e.key != "" || e.due != s.due || e.priority != s.priority {
		// Only an Append that wrongly promised to be the first leaves such a slot.
		c.removeSlot(c.lane, s)
		c.retired++
		return nil
	}
	return c.take(e)
}

// takeLine leases a run from the leader of a line. If the leader has expired it only retires that, as
// the next leader may have another due time or priority.
func (c *claiming) takeLine(key string) error {
	n, err := c.line(c.lane, key)
	if err != nil {
		return err
	}
	limit := c.budget.room
	if c.claim.MaxPerKey > 0 {
		limit = min(limit, c.claim.MaxPerKey)
	}
	// Members change only by being leased or retired, after which this claim does not meet them.
	leader, err := c.lane.member(c.db, n.leader.id)
	if err != nil {
		return err
	}
	if err := c.take(leader); err != nil {
		return err
	}
	if leader.expires > c.now && c.budget.room > 0 {
		if err := c.takeFollowers(key, n, limit); err != nil {
			return err
		}
	}
	return c.saveLine(c.lane, key, n)
}

func (c *claiming) takeFollowers(key string, n *line, limit int) error {
	run, err := c.members(c.lane, key, n, limit)
	for i := 1; i < len(run) && err == nil && c.budget.room > 0; i++ {
		var e *entry
		if e, err = c.lane.member(c.db, run[i].id); err != nil || e.due > c.now && e.expires > c.now {
			break
		}
		err = c.take(e)
	}
	return err
}

// take leases a due entry if it fits, or retires it if it has expired.
func (c *claiming) take(e *entry) error {
	if e.expires <= c.now {
		c.retired++
		return c.retire(c.lane, e)
	}
	if !c.budget.take(e.payload.size) {
		return nil
	}
	next := c.claim.Lease(e.state())
	if err := checkPriority(next.Priority); err != nil {
		return err
	}
	if toMillis(next.Due) <= c.now {
		// Rounding down must not end a lease as it begins.
		next.Due = time.UnixMilli(c.now + 1)
	}
	if err := c.restate(c.lane, e, next); err != nil {
		return err
	}
	leased, err := c.export(c.db, e)
	if c.entries == nil {
		c.entries = make([]store.Entry, 0, min(c.claim.Max, int(c.lane.totals.entries())))
	}
	c.entries = append(c.entries, leased)
	return err
}
