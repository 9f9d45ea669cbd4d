package dynamo

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// poolLife is how long candidates from a backlog serve later claims.
	poolLife = time.Second
	// triedLife is about how long a row is remembered as tried.
	triedLife = 5 * time.Second

	// The window grows fourfold when a claim loses a race and shrinks a little when it wins, which
	// comes to rest where a few in a hundred claims are lost.
	minWindow    = 200
	maxWindow    = 1000
	windowShrink = 0.98
)

type selectionKey struct {
	priority uint8
	keys     [sha256.Size]byte
}

func keyOf(from store.Selection) selectionKey {
	k := selectionKey{priority: from.Priority}
	if from.Keys != nil {
		k.keys = from.Keys.Digest()
	}
	return k
}

// pool holds the candidates of one selection, which this process's claimers share out.
type pool struct {
	refilling gate

	// The rest is guarded by the memo's mu.
	rows []row
	// more says that the survey left rows unread.
	more bool
	// dry says that the survey found nothing. The next reads few rows, which may again all be not due.
	dry bool
	// began is when the survey began, and keep whether claims that start later may use it.
	began time.Time
	keep  bool
	took  time.Duration
	// misses is how many more candidates may prove out of date before a new survey is the cheaper way.
	misses int
}

// poolFor begins a claim.
func (m *memo) poolFor(from store.Selection) *pool {
	k := keyOf(from)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unseen = false
	if since := time.Since(m.rotated); since > triedLife {
		m.triedBefore, m.tried, m.rotated = m.tried, map[string]bool{}, time.Now()
		if since > 2*triedLife {
			m.triedBefore, m.window = nil, 0
		}
		maps.DeleteFunc(m.pools, func(_ selectionKey, p *pool) bool { return time.Since(p.began) > triedLife })
		maps.DeleteFunc(m.bookmarks, func(_ selectionKey, b *bookmark) bool { return time.Since(b.used) > recheckGap })
	}
	if m.pools[k] == nil {
		m.pools[k] = &pool{refilling: newGate()}
	}
	return m.pools[k]
}

func (m *memo) hasTried(r row) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.spokenFor(r)
}

// spokenFor reports whether a row has been tried, or is being tried for all that it may hold. It needs mu.
func (m *memo) spokenFor(r row) bool {
	return m.tried[r.sort] || m.triedBefore[r.sort] || m.asked[r.sort] >= r.key.size()
}

// candidate is a reserved row, and how many entries are sought from it if it is a pack's.
type candidate struct {
	row   row
	share int
}

// candidates reserves rows for up to most entries, of which at most lines are heads, surveying if it has to.
// It also returns the expired rows that the survey met.
func (c *claimer) candidates(ctx context.Context, most, lines int) (rows []candidate, expired []row, err error) {
	if err := c.pool.refilling.take(ctx); err != nil {
		return nil, nil, err
	}
	defer c.pool.refilling.end()
	m, p := c.memo, c.pool

	m.mu.Lock()
	current := p.began.After(c.began)
	if (current || p.keep && time.Since(p.began) < poolLife) && (p.misses > 0 || current && !p.more) {
		rows = m.reserve(p, c.now, most, lines)
	}
	// A survey that found nothing to try would find nothing again.
	exhausted := current && (!p.more || !p.keep)
	// A row that serves several claims counts for as many in the window.
	want := max(most, int(m.window)/max(m.entriesPerRow/most, 1), cheapRows)
	if p.dry {
		want = cheapRows
	}
	m.mu.Unlock()
	if len(rows) > 0 || exhausted {
		return rows, nil, nil
	}

	began := time.Now()
	found, err := c.store.survey(ctx, surveyor{Selection: c.Selection, memo: m, now: c.now, want: want})
	if err != nil {
		return nil, nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p.rows, p.more, p.began, p.took = found.rows, found.more, began, time.Since(began)
	p.dry = len(p.rows) == 0
	if !p.dry {
		entries := 0
		for _, r := range p.rows {
			entries += r.key.size()
		}
		m.entriesPerRow = entries / len(p.rows)
	}
	p.keep = len(p.rows) > 0 && (found.more || m.shape.shards > 1)
	p.misses = 2*most + m.shape.shards + len(p.rows)/(2*cheapRows)
	return m.reserve(p, c.now, most, lines), found.expired, nil
}

// reserve takes rows from the front of the pool or, among rivals, from anywhere in the window. A
// pack's row stays for other claims until all of it is sought.
func (m *memo) reserve(p *pool, now time.Time, most, lines int) (rows []candidate) {
	for len(p.rows) > 0 && most > 0 {
		among := 1
		for among < min(len(p.rows), int(m.window)) && p.rows[among].priority == p.rows[0].priority {
			among++
		}
		i := random(among)
		r := p.rows[i]
		if r.key.isHead() && lines == 0 {
			break
		}
		p.rows = slices.Delete(p.rows, i, i+1)
		// The survey may have been another claimer's, with a later now.
		if m.spokenFor(r) || !reached(r.due, now) {
			continue
		}
		if r.key.isHead() {
			lines--
		}
		share := min(most, r.key.size()-m.asked[r.sort])
		m.asked[r.sort] += share
		rows, most = append(rows, candidate{r, share}), most-share
		if !m.spokenFor(r) {
			p.putBack(r)
		}
	}
	slices.SortFunc(rows, func(a, b candidate) int { return compareRows(a.row, b.row) })
	return rows
}

func (p *pool) putBack(r row) {
	if i, found := slices.BinarySearchFunc(p.rows, r, compareRows); !found {
		p.rows = slices.Insert(p.rows, i, r)
	}
}

// outcome is what became of a reserved row.
type outcome int

const (
	unused outcome = iota // it may still be claimable
	won
	outdated // reading the item showed that it had changed
	lost     // it changed between the read and the write
)

// report ends an attempt's reservations.
func (c *claimer) report(a *attempt) {
	m, p, r, result := c.memo, c.pool, a.row, a.outcome
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.bookmarks[keyOf(c.Selection)]; b != nil && result != unused {
		delete(b.rows, r.sort)
	}
	if m.asked[r.sort] -= a.share; m.asked[r.sort] == 0 {
		delete(m.asked, r.sort)
	}
	m.tried[r.sort] = true
	if result == unused || a.again {
		m.untry(r.sort)
		p.putBack(r)
	}
	for n, name := range a.seats {
		if result != won || n >= len(a.run) {
			m.untry(name)
		}
	}
	switch result {
	case unused:
	case won:
		if m.window *= windowShrink; m.window < minWindow/20 {
			m.window = 0
		}
	case outdated:
		// A short queue stays in order: its rows may be out of date only because the index lags.
		if p.misses--; p.more && m.window > 0 {
			m.window = min(m.window/windowShrink, maxWindow)
		}
	case lost:
		p.misses = 0
		m.window = min(max(4*m.window, minWindow), maxWindow)
	}
}

// untry needs mu.
func (m *memo) untry(name string) {
	delete(m.tried, name)
	delete(m.triedBefore, name)
}

func (m *memo) noteTried(r row) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tried[r.sort] = true
}
