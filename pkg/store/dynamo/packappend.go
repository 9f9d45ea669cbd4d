package dynamo

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// An ID must end up in a lane once, however its repeats are batched. So a pack is announced by its
// manifest before its writer looks for earlier copies, and of two racing writers at least one sees
// the other's. That one makes the other's pack void if it is not written yet, or else leaves out
// what it holds. The writer of a void pack starts again.

// packing is a pack on its way into a lane.
type packing struct {
	*manifest
	placements []placement
}

// mayPack reports whether a pack could hold the ID. What never expires would stay after its delete.
func (p placement) mayPack() bool { return p.item.Key == "" && p.target.Expires.Before(store.Never) }

// planPacks picks out the placements that go into packs.
func planPacks(all []placement) (packs []*packing, alone []placement) {
	type class struct {
		lane     model.ID
		priority uint8
		period   string
	}
	var fitting []placement
	seen := map[key]bool{}
	for _, p := range all {
		switch {
		case seen[p.key()]:
		case p.mayPack() && packable(p.target.State):
			fitting = append(fitting, p)
		default:
			alone = append(alone, p)
		}
		seen[p.key()] = p.item.Key == ""
	}
	for _, group := range groupBy(len(fitting), func(i int) class {
		return class{fitting[i].target.Lane, fitting[i].target.State.Priority, periodOf(fitting[i].item.ID)}
	}) {
		if len(group) < minPack {
			alone = append(alone, pick(fitting, group)...)
			continue
		}
		count := (len(group) + maxPack - 1) / maxPack
		for n := range count {
			packs = append(packs, &packing{placements: pick(fitting, group[n*len(group)/count:(n+1)*len(group)/count])})
		}
	}
	return packs, alone
}

// announcePacks writes the packs' payloads and manifests.
func (s *Store) announcePacks(ctx context.Context, now time.Time, packs []*packing) error {
	if len(packs) == 0 {
		return nil
	}
	if err := s.raiseFormat(ctx); err != nil {
		return err
	}
	var all []placement
	for _, p := range packs {
		all = append(all, p.placements...)
	}
	places, writes := s.bundle(now, all)
	for _, p := range packs {
		p.manifest = &manifest{}
		var until time.Time
		for _, at := range p.placements {
			e := packedEntry{
				id: at.item.ID, state: asStored(at.target.State), place: places[at.item],
				expires: time.UnixMilli(clampMillis(at.target.Expires)), repeatUntil: at.item.RepeatUntil,
			}
			p.entries, until = append(p.entries, e), model.Later(until, model.Later(e.expires, e.repeatUntil))
		}
		lane := p.placements[0].target.Lane
		p.pack, p.ttl = newPackKey(lane, p.entries), s.memos.of(lane).entryTTL(until)
		writes = append(writes, s.manifestWrite(p.manifest))
	}
	return each(len(writes), func(i int) error {
		_, err := s.apply(ctx, writes[i])
		return err
	})
}

func (s *Store) manifestWrite(f *manifest) write {
	return write{table: s.tables.data, key: manifestKey(f.pack), set: item{attrBytes: blob(f.encode()), attrTTL: f.ttl}}
}

// insertPack writes a pack that has been announced.
func (s *Store) insertPack(ctx context.Context, now time.Time, p *packing) error {
	m := s.memos.of(p.lane())
	repeats := slices.ContainsFunc(p.placements, placement.repeatable)
	for try := range maxTries {
		var elsewhere map[model.ID]bool
		var err error
		if repeats || try > 0 {
			if elsewhere, err = s.copiesOf(ctx, now, p); err != nil {
				return err
			}
		}
		if done, err := s.createPack(ctx, now, m, p.manifest, elsewhere); done || err != nil {
			return err
		}
		if err := backOff(ctx, try+2); err != nil {
			return err
		}
		p.manifest = &manifest{pack: newPackKey(m.id, p.entries), entries: p.entries, ttl: p.ttl}
		if _, err := s.apply(ctx, s.manifestWrite(p.manifest)); err != nil {
			return err
		}
	}
	return busy()
}

// createPack reports false if the pack has been made void.
func (s *Store) createPack(ctx context.Context, now time.Time, m *memo, f *manifest, elsewhere map[model.ID]bool) (bool, error) {
	w := write{table: s.tables.lanes, key: f.pack, nonce: newNonce(), condition: "attribute_not_exists(p)"}
	w.set = item{attrAppend: blob(w.nonce), attrTTL: f.ttl}
	w.recognises = func(it item) bool { return it.has(attrAppend) }
	for n, e := range f.entries {
		if elsewhere[e.id] {
			w.set[seatName(n)] = blob([]byte{byte(seatEmpty)})
		}
	}
	r, listed := f.with(w.set).row()
	if !listed {
		return true, nil
	}
	if err := s.list(ctx, &w, m, claimSide, r); err != nil {
		return false, err
	}
	applied, err := s.apply(ctx, w)
	if applied {
		m.announce(now, r.priority, r.due)
	}
	return applied, err
}

// copiesOf returns the IDs of a pack that its lane holds already, or has lately deleted.
func (s *Store) copiesOf(ctx context.Context, now time.Time, p *packing) (map[model.ID]bool, error) {
	// Packs come first, since an entry moves from them to an item of its own and never back.
	copies, rivals, err := s.packedCopies(ctx, now, p.placements, p.pack)
	if err != nil {
		return nil, err
	}
	var keys []key
	for _, at := range p.placements {
		keys = append(keys, at.key())
	}
	// These reads are a large part of what a fan-out costs, so it takes the cheaper kind. They can
	// miss only a copy that was written alone a moment ago.
	fresh := latest
	if !rivals && !slices.ContainsFunc(p.placements, func(at placement) bool { return len(at.item.Targets) == 1 || at.item.Log != nil }) {
		fresh = recent
	}
	found, err := s.getAll(ctx, s.tables.lanes, keys, fresh)
	for k, it := range found {
		if !it.expired(now) {
			copies[k.ref().ID] = true
		}
	}
	return copies, err
}

// packedCopies returns the IDs, of placements in one lane, that a pack other than own holds or has
// lately deleted. rivals says whether any such pack was ever announced.
func (s *Store) packedCopies(ctx context.Context, now time.Time, placements []placement, own key) (copies map[model.ID]bool, rivals bool, err error) {
	ids := make([]model.ID, len(placements))
	for i, at := range placements {
		ids[i] = at.item.ID
	}
	manifests, err := s.findManifests(ctx, placements[0].target.Lane, ids, thorough)
	if err != nil {
		return nil, false, err
	}
	manifests = slices.DeleteFunc(manifests, func(f *manifest) bool { return f.pack == own })
	packs := make([]*pack, len(manifests))
	err = each(len(packs), func(i int) error {
		p := manifests[i].with(nil)
		packs[i] = p
		if err := s.readOrVoid(ctx, p); err != nil {
			return err
		}
		// A seat that is leaving does not show whether its entry has been unpacked and deleted since.
		leaving := p.where(func(st *seat) bool { return st.kind == seatLeaving })
		if leaving = slices.DeleteFunc(leaving, func(n int) bool { return !slices.Contains(ids, p.entries[n].id) }); len(leaving) == 0 {
			return nil
		}
		return s.tidyPack(ctx, now, s.memos.of(p.lane()), p, leaving)
	})
	if err != nil {
		return nil, false, err
	}
	copies = map[model.ID]bool{}
	for _, p := range packs {
		for n, e := range p.entries {
			copies[e.id] = copies[e.id] || p.guards(now, n)
		}
	}
	return copies, len(packs) > 0, nil
}

// readOrVoid reads a pack. If it is not written yet, it makes sure that it never will be.
func (s *Store) readOrVoid(ctx context.Context, p *pack) error {
	if err := s.rereadPack(ctx, p); err != nil || p.item != nil {
		return err
	}
	void := write{table: s.tables.lanes, key: p.pack, set: item{attrTTL: p.ttl}, condition: "attribute_not_exists(p)"}
	if applied, err := s.apply(ctx, void); applied || err != nil {
		return err
	}
	return s.rereadPack(ctx, p)
}
