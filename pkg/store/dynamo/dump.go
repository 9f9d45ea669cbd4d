package dynamo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// ErrChanged says that the tables were written to while they were dumped.
var ErrChanged = errors.New("the tables changed while they were read, so the backup could lack messages: " +
	"stop every server and function that uses them, and try again")

// Dump returns a store's dump. A scan is not of one moment, and would miss a message that moves to
// where it has already been. So a second scan follows, and any difference is ErrChanged.
func Dump(ctx context.Context, now time.Time, s *Store) store.Dump {
	return func(visit func(*store.Piece) error) error {
		started := time.Now()
		d := &dumper{
			Store: s, now: now, shared: map[model.ID]int{}, shapes: map[model.ID]item{}, expired: map[model.ID]int64{},
		}
		first, second := fingerprint{}, fingerprint{}
		err := scanTables(ctx, s, func(_ string, page []item) error {
			first.add(page)
			return d.emit(visit, func() error { return d.readPage(ctx, page) })
		})
		if err != nil {
			return err
		}
		for lane, count := range d.expired {
			if err := visit(&store.Piece{Kind: store.ExpiredCount, Owner: lane, Count: count}); err != nil {
				return err
			}
		}
		for bodies := range slices.Chunk(slices.Collect(maps.Keys(d.shared)), maxParallel) {
			if err := d.emit(visit, func() error { return d.readShared(ctx, bodies) }); err != nil {
				return err
			}
		}
		err = scanTables(ctx, s, func(_ string, page []item) error {
			second.add(page)
			return nil
		})
		if err == nil && !first.equal(second, now.Add(time.Since(started))) {
			return ErrChanged
		}
		return err
	}
}

type dumper struct {
	*Store
	now time.Time
	// shared has the size of each payload that pieces refer to. The data table also has those of
	// deleted messages, until their TTL.
	shared  map[model.ID]int
	shapes  map[model.ID]item
	expired map[model.ID]int64

	// The rest is of the page that is being read. entries lack their payloads.
	pieces  []*store.Piece
	entries []*member
}

// emit shows visit the pieces that read finds, except that it adds up the counts.
func (d *dumper) emit(visit func(*store.Piece) error, read func() error) error {
	err := patiently(func() error {
		d.pieces, d.entries = nil, nil
		return read()
	})
	for i := 0; i < len(d.pieces) && err == nil; i++ {
		if p := d.pieces[i]; p.Kind == store.ExpiredCount {
			d.expired[p.Owner] += p.Count
		} else {
			err = visit(p)
		}
	}
	return err
}

func (d *dumper) add(p store.Piece) { d.pieces = append(d.pieces, &p) }

func (k key) owner() model.ID { return idAt(k.partition, 1) }

func (d *dumper) readPage(ctx context.Context, page []item) error {
	var alone, packs, logged []item
	for _, it := range page {
		switch k := it.key(); k.partition[:1] {
		case kindEntry, kindLine:
			if !k.isHead() {
				alone = append(alone, it)
			}
		case kindPack:
			packs = append(packs, it)
		case kindLog:
			logged = append(logged, it)
		case kindShape:
			if count := it.int(attrNumber); count > 0 {
				d.add(store.Piece{Kind: store.ExpiredCount, Owner: k.owner(), Count: count})
			}
		case kindRecord:
			if !it.expired(d.now) {
				r := it.record()
				d.add(store.Piece{
					Kind: store.CatalogRecord, Space: k.partition[1:], Name: r.Name, Entry: store.Entry{Payload: r.Value, Expires: r.Expires},
				})
			}
		case kindCounter:
			d.add(store.Piece{Kind: store.Counter, Owner: k.owner(), Entry: store.Entry{
				Ref:     store.Ref{Key: k.partition[1+idSize:], Offset: it.int(attrNumber)},
				Expires: model.Earlier(time.Unix(it.int(attrTTL), 0).Add(-grace), store.Never),
			}})
		case kindBody, kindManifest: // read through the entries that have them
		case kindLogLine, kindOffset, kindLoad, kindBookmark, kindFormat: // implied by the rest, or only saves work
		default:
			return fmt.Errorf("the tables hold an item that this kurir cannot back up (%.20x): upgrade kurir", k.partition)
		}
	}
	if err := errors.Join(d.readAlone(ctx, alone), d.readPacks(ctx, packs), d.readLogged(ctx, logged)); err != nil {
		return err
	}
	return d.finishEntries(ctx)
}

func (d *dumper) readAlone(ctx context.Context, items []item) error {
	var headKeys []key
	for _, it := range items {
		if k := it.key(); k.inLine() && it.holds(d.now) {
			headKeys = append(headKeys, key{k.partition, only})
		}
	}
	heads, err := d.getAll(ctx, d.tables.lanes, headKeys, latest)
	for i := 0; i < len(items) && err == nil; i++ {
		it, k := items[i], items[i].key()
		switch e := withOverride(d.now, it, heads[key{k.partition, only}].overrides()[k.sort]); {
		case e != nil && e.deleted:
			d.addGuard(store.LaneGuard, k.owner(), k.ref(), it.time(attrRepeat))
		case e != nil:
			d.entries = append(d.entries, e)
		case !it.has(attrToken):
			d.addGuard(store.LaneGuard, k.owner(), k.ref(), it.time(attrExpires))
		case it.has(attrRow):
			err = d.addExpired(ctx, k.owner(), it.time(attrExpires))
		}
	}
	return err
}

func (d *dumper) addGuard(kind store.PieceKind, owner model.ID, ref store.Ref, until time.Time) {
	if !reached(until, d.now) {
		d.add(store.Piece{Kind: kind, Owner: owner, Entry: store.Entry{Ref: ref, Expires: until}})
	}
}

// addExpired counts an entry that has expired, unless its lane's total has it.
func (d *dumper) addExpired(ctx context.Context, lane model.ID, expires time.Time) error {
	if _, known := d.shapes[lane]; !known {
		shapeItem, err := d.get(ctx, d.tables.lanes, shapeKey(lane))
		if err != nil {
			return err
		}
		d.shapes[lane] = shapeItem
	}
	if count := uncounted(d.shapes[lane], []time.Time{expires}); count > 0 {
		d.add(store.Piece{Kind: store.ExpiredCount, Owner: lane, Count: count})
	}
	return nil
}

func (d *dumper) readPacks(ctx context.Context, items []item) error {
	keys := make([]key, len(items))
	for i, it := range items {
		keys[i] = manifestKey(it.key())
	}
	manifests, err := d.getConstant(ctx, keys)
	for i := 0; i < len(items) && err == nil; i++ {
		// TTL may remove a manifest before its pack.
		if f := parseManifest(manifests[keys[i]]); f != nil {
			err = d.readPack(ctx, f.with(items[i]))
		}
	}
	return err
}

func (d *dumper) readPack(ctx context.Context, p *pack) (err error) {
	for n := 0; n < len(p.seats) && err == nil; n++ {
		st, listed := &p.seats[n], &p.entries[n]
		switch {
		case st.kind == seatDeleted:
			d.addGuard(store.LaneGuard, p.lane(), store.Ref{ID: listed.id}, listed.repeatUntil)
		case st.holds(d.now):
			e := p.member(n)
			e.stored[attrRepeat] = optional(listed.repeatUntil)
			var own item
			if st.kind == seatLeaving {
				own, err = d.get(ctx, d.tables.lanes, e.stored.key())
			}
			// A writer may have crashed between unpacking an entry and emptying its seat.
			if own == nil || own.string(attrAppend) != st.nonces {
				d.entries = append(d.entries, e)
			}
		case st.taken() && p.item.has(attrRow):
			err = d.addExpired(ctx, p.lane(), st.expires)
		}
	}
	return err
}

func (d *dumper) readLogged(ctx context.Context, items []item) error {
	var live []item
	for _, it := range items {
		if it.expired(d.now) {
			d.addGuard(store.LogGuard, it.key().owner(), it.logRef(), it.time(attrRepeat))
		} else {
			live = append(live, it)
		}
	}
	return d.addWithPayloads(ctx, live, func(i int) store.Piece {
		e := live[i].logEntry(nil)
		return store.Piece{Kind: store.LoggedEntry, Relay: e.Relay, Entry: store.Entry{Ref: e.Ref, Expires: e.Expires}}
	})
}

func (d *dumper) finishEntries(ctx context.Context) error {
	if err := d.unbundle(ctx, d.entries); err != nil {
		return err
	}
	items := make([]item, len(d.entries))
	for i, e := range d.entries {
		items[i] = e.stored
	}
	return d.addWithPayloads(ctx, items, func(i int) store.Piece {
		e := d.entries[i]
		p := store.Piece{
			Kind: store.LaneEntry, FirstDue: e.state.Due, RepeatUntil: e.stored.time(attrRepeat),
			Entry: store.Entry{Ref: e.stored.key().ref(), State: e.state, Expires: e.expires},
		}
		if r, listed := parseRow(e.stored); listed {
			p.FirstDue = model.Earlier(p.FirstDue, r.firstDue)
		}
		return p
	})
}

// addWithPayloads adds a piece for each item, with the item's owner and its payload or a reference to that.
func (d *dumper) addWithPayloads(ctx context.Context, items []item, pieceOf func(i int) store.Piece) error {
	pieces := make([]*store.Piece, len(items))
	for i, it := range items {
		p := pieceOf(i)
		p.Owner = it.key().owner()
		if it.has(attrBody) && it.payloadSize() > store.MaxCopied {
			p.Shared = store.PayloadRef{ID: idAt(it.string(attrBody), 0), Size: it.payloadSize()}
			d.shared[p.Shared.ID] = p.Shared.Size
		}
		pieces[i] = &p
	}
	d.pieces = append(d.pieces, pieces...)
	return each(len(items), func(i int) (err error) {
		if pieces[i].Shared == (store.PayloadRef{}) {
			pieces[i].Payload, err = d.payloadOrNone(ctx, items[i])
		}
		return err
	})
}

func (d *dumper) readShared(ctx context.Context, bodies []model.ID) error {
	payloads := make([][]byte, len(bodies))
	err := each(len(bodies), func(i int) (err error) {
		payloads[i], err = d.payloadOrNone(ctx, keptApart(raw(bodies[i]), d.shared[bodies[i]]))
		return err
	})
	for i, payload := range payloads {
		if payload != nil {
			d.add(store.Piece{Kind: store.SharedPayload, Entry: store.Entry{Ref: store.Ref{ID: bodies[i]}, Payload: payload}})
		}
	}
	return err
}
