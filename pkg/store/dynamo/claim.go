package dynamo

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// maxRounds bounds a claim whose candidates keep proving out of date. Once it has something
	// to return, it stops after maxTopUps.
	maxRounds = 64
	maxTopUps = 6
)

// claimer is one call of Claim.
type claimer struct {
	store.Claim
	store *Store
	memo  *memo
	pool  *pool
	now   time.Time
	began time.Time
	room  budget
	// staggered is how long it has paused for rivals.
	staggered time.Duration
}

// attempt is the claim of one candidate: an entry without a key, the front of a line, or part of a pack.
type attempt struct {
	candidate
	line *line
	pack *pack
	// seats names those of the pack that are kept for this attempt; again, that it may have more to give.
	seats []string
	again bool

	run     []*member
	outcome outcome
	entries []store.Entry
}

// Claim implements store.Lanes. It takes at most 64 entries from one line.
func (s *Store) Claim(ctx context.Context, now time.Time, claim store.Claim) ([]store.Entry, error) {
	m := s.memos.of(claim.Lane)
	claim.MaxPerKey = min(cmp.Or(claim.MaxPerKey, claim.Max), maxHeld)
	c := &claimer{
		Claim: claim, store: s, memo: m, pool: m.poolFor(claim.Selection), now: now, began: time.Now(),
		room: budget{entries: claim.Max, maxBytes: claim.MaxBytes},
	}
	var entries []store.Entry
	// Reading a line is dear, so begin with as few as could fill the claim.
	lines := max(claim.Max/max(claim.MaxPerKey, 1), 1)
	for round, topUps := 0, 0; round < maxRounds && topUps < maxTopUps && c.room.left() > 0; round++ {
		claimed, tried, err := c.round(ctx, lines)
		if entries = append(entries, claimed...); err != nil && len(entries) == 0 {
			return nil, err
		}
		if err != nil {
			// Failing now would hide what is already leased until its lease ran out.
			s.logger.WarnContext(ctx, "a claim stopped short", "lane", claim.Lane, "error", err)
			break
		}
		if !tried {
			break
		}
		if len(entries) > 0 {
			topUps++
		}
		lines = min(4*lines, claim.Max)
	}
	return entries, nil
}

// round tries one set of candidates. What it claimed is returned even with an error.
func (c *claimer) round(ctx context.Context, lines int) (entries []store.Entry, tried bool, err error) {
	candidates, expired, err := c.candidates(ctx, c.room.left(), lines)
	if err != nil {
		return nil, false, err
	}
	attempts := make([]attempt, len(candidates))
	for i := range candidates {
		attempts[i].candidate = candidates[i]
	}
	err = c.stagger(ctx, candidates)
	if err == nil {
		err = c.load(ctx, attempts, min(c.MaxPerKey, c.room.left()))
	}
	if err == nil {
		c.shareOut(attempts)
		err = each(len(attempts), func(i int) error { return c.lease(ctx, &attempts[i]) })
	}
	for _, a := range attempts {
		c.report(&a)
		entries = append(entries, a.entries...)
		if a.outcome != won {
			for _, e := range a.run {
				c.room.giveBack(e.stored.payloadSize())
			}
		}
	}
	if err == nil {
		err = c.evict(ctx, expired)
	}
	return entries, len(candidates) > 0, err
}

// load reads the candidates, and finds what each could give.
func (c *claimer) load(ctx context.Context, attempts []attempt, most int) error {
	var plain, packKeys []key
	var heads, packed []*attempt
	for i := range attempts {
		switch a := &attempts[i]; {
		case a.row.key.isHead():
			heads = append(heads, a)
		case a.row.key.isPack():
			packed, packKeys = append(packed, a), append(packKeys, a.row.key)
		default:
			plain = append(plain, a.row.key)
		}
	}
	packs, err := c.store.readPacks(ctx, c.memo, packKeys, latest)
	if err != nil {
		return err
	}
	for i, a := range packed {
		a.pack = packs[i]
	}
	found, err := c.store.getAll(ctx, c.store.tables.lanes, plain, latest)
	if err != nil {
		return err
	}
	err = each(len(heads), func(i int) (err error) {
		heads[i].line, err = c.store.loadLine(ctx, c.now, c.memo, lineLook{key: heads[i].row.key.ref().Key, entries: most})
		return err
	})
	if err != nil {
		return err
	}
	seen := map[key]bool{}
	for i := range attempts {
		a := &attempts[i]
		switch e := withOverride(c.now, found[a.row.key], nil); {
		case a.row.key.isPack():
			c.chooseSeats(a)
		case seen[a.row.key]: // the index had an old row and a new one
			a.line = nil
		case a.line != nil:
			a.run = a.line.run(c.now, c.Priority, most)
		case e != nil && reached(e.state.Due, c.now) && (c.Priority == 0 || c.Priority == e.state.Priority):
			a.run = []*member{e}
		}
		seen[a.row.key] = true
		if len(a.run) == 0 {
			a.outcome = outdated
		}
	}
	return nil
}

// shareOut cuts the runs down to what the claim has room for.
func (c *claimer) shareOut(attempts []attempt) {
	for i := range attempts {
		a := &attempts[i]
		if cut := slices.IndexFunc(a.run, func(e *member) bool { return !c.room.admit(e.stored.payloadSize()) }); cut >= 0 {
			a.run = a.run[:cut]
		}
	}
}

// correct gives a true row to a line or pack whose row is too early, as when an entry has expired.
func (c *claimer) correct(ctx context.Context, a *attempt) (err error) {
	switch {
	case a.outcome != outdated:
	case a.row.key.isPack() && !a.pack.justClaimed(c.now):
		err = c.clearPack(ctx, a.row, a.pack)
	case a.line != nil && a.line.head != nil && !a.line.shows(a.line.outlook(c.now)):
		_, err = c.store.commit(ctx, c.now, c.memo, a.line)
	}
	if err != nil {
		a.outcome = unused
	}
	return err
}

func (c *claimer) lease(ctx context.Context, a *attempt) error {
	if len(a.run) == 0 {
		return c.correct(ctx, a)
	}
	applied, err := c.write(ctx, a)
	if !applied && err == nil && a.pack == nil {
		applied, err = c.writeAgain(ctx, a)
	}
	if err != nil {
		return err
	}
	if !applied {
		a.outcome = lost
		return nil
	}
	a.outcome = won
	entries, err := c.store.entries(ctx, a.run)
	if err == nil {
		a.entries = entries
	}
	return err
}

// writeAgain follows a lost race. The winner may have left the run claimable, as Retain does.
func (c *claimer) writeAgain(ctx context.Context, a *attempt) (bool, error) {
	again := []attempt{{candidate: a.candidate}}
	if err := c.load(ctx, again, len(a.run)); err != nil {
		return false, err
	}
	if !slices.EqualFunc(a.run, again[0].run, func(a, b *member) bool { return a.stored.key() == b.stored.key() }) {
		return false, nil
	}
	*a = again[0]
	return c.write(ctx, a)
}

func (c *claimer) write(ctx context.Context, a *attempt) (bool, error) {
	if a.pack != nil {
		return c.leaseSeats(ctx, a)
	}
	for _, e := range a.run {
		e.state, e.changed = asStored(c.Lease(e.state)), true
	}
	if a.line != nil {
		return c.store.commit(ctx, c.now, c.memo, a.line)
	}
	e := a.run[0]
	w, err := c.store.stateWrite(ctx, c.memo, a.row.key, e.stored, e.state, e.expires)
	if err != nil {
		return false, err
	}
	w.atVersion(e.stored)
	return c.store.apply(ctx, w)
}
