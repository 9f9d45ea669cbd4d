package dynamo

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// manifest is the part of a pack that never changes: its entries as they were appended. A lane's
// manifests are sorted by the time of their last ID, which is how an entry is found from its ID.
type manifest struct {
	// pack is the key of the pack's own item.
	pack    key
	entries []packedEntry
	ttl     value
}

type packedEntry struct {
	id                   model.ID
	state                store.State
	expires, repeatUntil time.Time
	place                payloadPlace
}

// payloadPlace is a whole payload kept apart or, if bundled, the part of one from start on.
type payloadPlace struct {
	body        string
	bundled     bool
	start, size int
}

// periodLength is the stretch of IDs that one partition of manifests covers. No pack crosses two.
const periodLength = 16 * time.Second

func periodOf(id model.ID) string {
	ms := id.Time().UnixMilli()
	return packTime(time.UnixMilli(ms - ms%periodLength.Milliseconds()))
}

// newPackKey ends in the time of the last ID, a nonce and the number of entries.
func newPackKey(lane model.ID, entries []packedEntry) key {
	last := slices.MaxFunc(entries, func(a, b packedEntry) int { return a.id.Compare(b.id) })
	return key{kindPack + raw(lane) + packTime(last.id.Time()) + newNonce() + string([]byte{byte(len(entries))}), only}
}

func (k key) isPack() bool { return k.partition[:1] == kindPack }

// size returns how many entries an item of the lanes table may hold.
func (k key) size() int {
	if k.isPack() {
		return int(k.partition[len(k.partition)-1])
	}
	return 1
}

func manifestKey(pack key) key {
	lane, name := pack.partition[1:1+idSize], pack.partition[1+idSize:]
	return key{kindManifest + lane + periodOf(idAt(name, 0)), name}
}

func (f *manifest) lane() model.ID { return idAt(f.pack.partition, 1) }

func (f *manifest) priority() uint8 { return f.entries[0].state.Priority }

// seatOf returns the number of the entry with the ID, or -1.
func (f *manifest) seatOf(id model.ID) int {
	return slices.IndexFunc(f.entries, func(e packedEntry) bool { return e.id == id })
}

// The flags of a manifest's entry.
const (
	flagBundled = 1 << iota
	flagNewBody // else the body is that of the entry before
	flagRepeatable
)

func (f *manifest) encode() []byte {
	out := []byte{f.priority()}
	var body string
	for _, e := range f.entries {
		made := e.id.Time()
		flags := flagIf(e.place.bundled, flagBundled) | flagIf(e.place.body != body, flagNewBody) | flagIf(!e.repeatUntil.IsZero(), flagRepeatable)
		out = appendState(append(append(out, flags), e.id[:]...), e.state, made)
		out = appendTime(out, e.expires, made)
		if flags&flagRepeatable != 0 {
			out = appendTime(out, e.repeatUntil, made)
		}
		if flags&flagNewBody != 0 {
			body = e.place.body
			out = append(out, body...)
		}
		out = binary.AppendVarint(binary.AppendVarint(out, int64(e.place.start)), int64(e.place.size))
	}
	return out
}

// parseManifest returns nil for an item that is absent or damaged.
func parseManifest(it item) *manifest {
	k := it.key()
	if len(k.partition) < 1+idSize || len(k.sort) != timeSize+nonceSize+1 {
		return nil
	}
	f := &manifest{pack: key{kindPack + k.partition[1:1+idSize] + k.sort, only}, ttl: it[attrTTL]}
	in := fields{rest: it.bytes(attrBytes)}
	priority, body := in.byte(), ""
	for range f.pack.size() {
		flags, e := in.byte(), packedEntry{id: model.ID(in.fixed(idSize))}
		made := e.id.Time()
		e.state, e.expires = in.state(made), in.time(made)
		e.state.Priority = priority
		if flags&flagRepeatable != 0 {
			e.repeatUntil = in.time(made)
		}
		if flags&flagNewBody != 0 {
			body = string(in.fixed(idSize))
		}
		e.place = payloadPlace{body: body, bundled: flags&flagBundled != 0, start: in.size(), size: in.size()}
		f.entries = append(f.entries, e)
	}
	if in.damaged || len(f.entries) == 0 {
		return nil
	}
	return f
}

// search says how hard to look for manifests.
type search bool

const (
	// thorough finds every manifest that lists an ID.
	thorough search = true
	// quick reads only the few that are most likely to.
	quick search = false

	likelyManifests = 8
)

// findManifests returns the manifests that list any of the IDs.
func (s *Store) findManifests(ctx context.Context, lane model.ID, ids []model.ID, how search) (found []*manifest, err error) {
	var mu sync.Mutex
	periods := groupBy(len(ids), func(i int) string { return periodOf(ids[i]) })
	err = each(len(periods), func(p int) error {
		some, err := s.searchPeriod(ctx, lane, pick(ids, periods[p]), how)
		mu.Lock()
		defer mu.Unlock()
		found = append(found, some...)
		return err
	})
	return found, err
}

func (s *Store) searchPeriod(ctx context.Context, lane model.ID, ids []model.ID, how search) (found []*manifest, err error) {
	wanted := map[model.ID]bool{}
	for _, id := range ids {
		wanted[id] = true
	}
	sp := &span{table: s.tables.data, partition: kindManifest + raw(lane) + periodOf(ids[0]), to: pastAll}
	limit := model.MaxPage
	if how == quick {
		limit = likelyManifests
	}
	for !sp.done && len(wanted) > 0 {
		if how == quick || sp.from == "" {
			sp.seek(packTime(slices.MinFunc(slices.Collect(maps.Keys(wanted)), model.ID.Compare).Time()))
		}
		page, err := s.read(ctx, sp, limit)
		if err != nil {
			return nil, err
		}
		for _, it := range page {
			f := parseManifest(it)
			if f != nil && slices.ContainsFunc(f.entries, func(e packedEntry) bool { return wanted[e.id] }) {
				found = append(found, f)
			}
		}
		if how == quick && len(page) > 0 {
			last := page[len(page)-1].string(attrSort)
			maps.DeleteFunc(wanted, func(id model.ID, _ bool) bool { return packTime(id.Time()) <= last })
		}
	}
	return found, nil
}
