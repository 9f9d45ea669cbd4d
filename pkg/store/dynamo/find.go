package dynamo

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Get implements store.Lanes.
func (s *Store) Get(ctx context.Context, now time.Time, lane model.ID, ref store.Ref) (*store.Entry, error) {
	found, err := s.find(ctx, now, lane, []store.Ref{ref})
	if err != nil || found[0] == nil {
		return nil, err
	}
	entries, err := s.entries(ctx, found)
	if err != nil {
		return nil, err
	}
	return &entries[0], nil
}

// Holds implements store.Lanes.
func (s *Store) Holds(ctx context.Context, now time.Time, lane model.ID, refs []store.Ref) ([]bool, error) {
	found, err := s.find(ctx, now, lane, refs)
	if err != nil {
		return nil, err
	}
	held := make([]bool, len(refs))
	var inLines []store.Ref
	for i, ref := range refs {
		if held[i] = found[i] != nil; held[i] && ref.Key != "" {
			inLines = append(inLines, ref)
		}
	}
	return held, s.vouchFor(ctx, now, s.memos.of(lane), inLines)
}

// finder looks for some entries of a lane, and reads each pack once for all that it lists.
type finder struct {
	store *Store
	memo  *memo
	now   time.Time
	refs  []store.Ref
	found []*member
}

// find returns the entry of each ref, or nil.
func (s *Store) find(ctx context.Context, now time.Time, lane model.ID, refs []store.Ref) ([]*member, error) {
	f := &finder{store: s, memo: s.memos.of(lane), now: now, refs: refs, found: make([]*member, len(refs))}
	all := make([]int, len(refs))
	for i := range all {
		all[i] = i
	}
	if len(refs) >= minPack {
		if _, err := f.inPacks(ctx, all, quick); err != nil {
			return nil, err
		}
	}
	if err := f.alone(ctx, all); err != nil {
		return nil, err
	}
	left, err := f.inPacks(ctx, all, thorough)
	if err != nil {
		return nil, err
	}
	return f.found, f.alone(ctx, left)
}

func (f *finder) missing(some []int) []int {
	return slices.DeleteFunc(slices.Clone(some), func(i int) bool { return f.found[i] != nil })
}

// alone looks for entries that have items of their own.
func (f *finder) alone(ctx context.Context, some []int) error {
	some = f.missing(some)
	var keys, headKeys []key
	for _, ref := range pick(f.refs, some) {
		keys = append(keys, entryKey(f.memo.id, ref))
		if ref.Key != "" {
			headKeys = append(headKeys, headKey(f.memo.id, ref.Key))
		}
	}
	// The heads come first: by the time that one drops an override, the entry has the state.
	heads, err := f.store.getAll(ctx, f.store.tables.lanes, headKeys, latest)
	if err != nil {
		return err
	}
	items, err := f.store.getAll(ctx, f.store.tables.lanes, keys, latest)
	if err != nil {
		return err
	}
	var strayed []string
	for n, k := range keys {
		head := heads[key{k.partition, only}]
		if e := withOverride(f.now, items[k], head.overrides()[k.sort]); e != nil && !e.deleted {
			f.found[some[n]] = e
			if lineKey := k.ref().Key; k.inLine() && head.overlooks(k.sort) && !slices.Contains(strayed, lineKey) {
				strayed = append(strayed, lineKey)
			}
		}
	}
	// From the line's start, since earlier entries of the same append must not be overtaken.
	return each(len(strayed), func(i int) error { return f.store.offerLine(ctx, f.now, f.memo, strayed[i], beforeAll) })
}

// inPacks looks for entries in the packs that list them. It returns those that a pack may have unpacked.
func (f *finder) inPacks(ctx context.Context, some []int, how search) (left []int, err error) {
	wanted, ids := map[model.ID][]int{}, []model.ID(nil)
	for _, i := range f.missing(some) {
		if ref := f.refs[i]; ref.Key == "" {
			wanted[ref.ID], ids = append(wanted[ref.ID], i), append(ids, ref.ID)
		}
	}
	manifests, err := f.store.findManifests(ctx, f.memo.id, ids, how)
	if err != nil {
		return nil, err
	}
	keys := make([]key, len(manifests))
	for n := range manifests {
		keys[n] = manifests[n].pack
	}
	items, err := f.store.getAll(ctx, f.store.tables.lanes, keys, latest)
	if err != nil {
		return nil, err
	}
	for _, listing := range manifests {
		p := listing.with(items[listing.pack])
		for n := range p.entries {
			for _, i := range wanted[p.entries[n].id] {
				if p.seats[n].kind == seatLeaving {
					if err := f.store.tidyPack(ctx, f.now, f.memo, p, []int{n}); err != nil {
						return nil, err
					}
				}
				if p.seats[n].open(f.now) {
					f.found[i] = p.member(n)
				} else if p.seats[n].kind == seatEmpty {
					left = append(left, i)
				}
			}
		}
	}
	return left, nil
}
