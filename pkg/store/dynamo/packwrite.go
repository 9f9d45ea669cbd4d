package dynamo

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kurir-mq/kurir/pkg/model"
)

// readPacks returns a pack for each key, or nil if its manifest is gone.
func (s *Store) readPacks(ctx context.Context, m *memo, keys []key, fresh freshness) ([]*pack, error) {
	manifests := make([]*manifest, len(keys))
	var missing []key
	for i, k := range keys {
		if manifests[i] = m.recalledPack(k).manifest; manifests[i] == nil {
			missing = append(missing, manifestKey(k))
		}
	}
	var stored, items map[key]item
	err := each(min(1+len(missing), 2), func(i int) (err error) {
		if i == 0 {
			items, err = s.getAll(ctx, s.tables.lanes, keys, fresh)
		} else {
			stored, err = s.getConstant(ctx, missing)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	packs := make([]*pack, len(keys))
	for i, f := range manifests {
		if f == nil {
			f = parseManifest(stored[manifestKey(keys[i])])
		}
		if f != nil {
			packs[i] = f.with(items[keys[i]])
		}
	}
	return packs, nil
}

func (s *Store) rereadPack(ctx context.Context, p *pack) error {
	it, err := s.get(ctx, s.tables.lanes, p.pack)
	if err == nil {
		*p = *p.with(it)
	}
	return err
}

// writePack stores the changed seats, unless any has changed since it was read, and moves the row
// if it misleads. Either way, p becomes the pack as it then is.
func (s *Store) writePack(ctx context.Context, now time.Time, m *memo, p *pack) (applied bool, err error) {
	changed, relist := p.where(func(st *seat) bool { return st.changed }), p.rowMisleads(now)
	if len(changed) == 0 && !relist {
		return true, nil
	}
	w := write{table: s.tables.lanes, key: p.pack, nonce: newNonce(), set: item{}, values: item{}}
	conditions, short := []string{"attribute_exists(a)"}, w.nonce[:shortNonceSize]
	for _, n := range changed {
		st, name := p.seats[n], seatName(n)
		st.nonces = short + st.nonces[:shortNonceSize]
		w.set[name] = blob(st.encode(&p.entries[n]))
		if p.item.has(name) {
			conditions, w.values[":was"+name] = append(conditions, name+" = :was"+name), p.item[name]
		} else {
			conditions = append(conditions, "attribute_not_exists("+name+")")
		}
	}
	w.recognises = func(it item) bool {
		return slices.ContainsFunc(p.with(it).seats, func(st seat) bool {
			return strings.HasPrefix(st.nonces, short) || strings.HasSuffix(st.nonces, short)
		})
	}
	if relist {
		conditions, w.values[":row"] = append(conditions, "d = :row"), p.item[attrRow]
		w.unlist()
		if r, listed := p.row(); listed {
			if err := s.list(ctx, &w, m, claimSide, r); err != nil {
				return false, err
			}
		}
	}
	w.condition = strings.Join(conditions, " AND ")
	after, applied, err := s.update(ctx, w, types.ReturnValueAllNew)
	switch {
	case err != nil:
		return false, err
	case after == nil:
		return false, s.rereadPack(ctx, p)
	}
	*p = *p.with(after)
	m.rememberPack(p)
	return applied, nil
}

// editPack applies edit to p and writes it, reading it again until no one else gets in between.
func (s *Store) editPack(ctx context.Context, now time.Time, m *memo, p *pack, edit func() error) error {
	for try := range maxEdits {
		if err := edit(); err != nil {
			return err
		}
		if applied, err := s.writePack(ctx, now, m, p); applied || err != nil {
			return err
		}
		if try == 0 {
			continue
		}
		if err := backOff(ctx, min(try/2, 4)); err != nil {
			return err
		}
		if err := s.rereadPack(ctx, p); err != nil {
			return err
		}
	}
	return busy()
}

// tidyPack unpacks those of the given seats that are leaving, empties the seats that have expired,
// and moves the row if it misleads. Other leaving seats are their writers' business.
func (s *Store) tidyPack(ctx context.Context, now time.Time, m *memo, p *pack, seats []int) error {
	var expiries []time.Time
	err := s.editPack(ctx, now, m, p, func() error {
		expiries = nil
		for _, n := range p.where(func(st *seat) bool { return st.kind == seatHeld && !st.holds(now) }) {
			expiries = append(expiries, p.seats[n].expires)
			p.seats[n].become(seatEmpty)
		}
		return s.unpack(ctx, now, m, p, seats)
	})
	if err != nil {
		return err
	}
	s.countExpired(ctx, m.id, expiries)
	// Only now does it show whether the others who were writing left anything.
	return s.editPack(ctx, now, m, p, func() error { return nil })
}

// unpack writes each of the seats that is leaving as an entry of its own, and empties it in p.
func (s *Store) unpack(ctx context.Context, now time.Time, m *memo, p *pack, seats []int) error {
	var leaving []*member
	for n := range p.seats {
		if p.seats[n].kind == seatLeaving && slices.Contains(seats, n) {
			leaving = append(leaving, p.member(n))
		}
	}
	if err := s.unbundle(ctx, leaving); err != nil {
		return err
	}
	return each(len(leaving), func(i int) error {
		e := leaving[i]
		w, err := s.stateWrite(ctx, m, e.stored.key(), e.stored, e.state, e.expires)
		if err != nil {
			return err
		}
		repeatUntil := p.entries[e.seat].repeatUntil
		maps.Copy(w.set, item{
			attrBytes: e.stored[attrBytes], attrBody: e.stored[attrBody], attrSize: e.stored[attrSize],
			attrExpires: millis(e.expires), attrTTL: m.entryTTL(e.expires), attrRepeat: optional(repeatUntil),
			// Everyone who unpacks this seat has the same nonce, and a tombstone outlasts the seat.
			attrAppend: blob(p.seats[e.seat].nonces),
			attrLinger: number(max(model.Later(e.expires, repeatUntil).Unix()-now.Unix(), 0)),
		})
		w.condition = "attribute_not_exists(p) OR a <> :a"
		if _, err := s.apply(ctx, w); err != nil {
			return err
		}
		p.seats[e.seat].become(seatEmpty)
		m.announce(now, e.state.Priority, e.state.Due)
		return nil
	})
}

func (s *Store) warnUntidy(ctx context.Context, m *memo, err error) {
	s.logger.WarnContext(ctx, "left a pack for its next reader to tidy", "lane", m.id, "error", err)
}

const (
	// rememberedPacks bounds the packs of one lane that a process keeps, to save reads.
	rememberedPacks = 16
	// packMemory is how long a process goes on expecting packs in a lane where it has met one.
	packMemory = time.Minute
)

// knownPack is a pack as this process last wrote it.
type knownPack struct {
	manifest *manifest
	item     item
	written  time.Time
}

func (m *memo) rememberPack(p *pack) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.packed = time.Now()
	m.packs[p.pack] = knownPack{p.manifest, p.item, m.packed}
	if !p.item.has(attrRow) {
		delete(m.packs, p.pack)
	}
	if len(m.packs) > rememberedPacks {
		oldest := slices.MinFunc(slices.Collect(maps.Values(m.packs)), func(a, b knownPack) int { return a.written.Compare(b.written) })
		delete(m.packs, oldest.manifest.pack)
	}
}

func (m *memo) recalledPack(k key) knownPack {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.packs[k]
}

// recalledManifests also reports whether the lane has lately been seen to have packs.
func (m *memo) recalledManifests() (manifests []*manifest, lately bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, known := range m.packs {
		manifests = append(manifests, known.manifest)
	}
	return manifests, time.Since(m.packed) < packMemory
}
