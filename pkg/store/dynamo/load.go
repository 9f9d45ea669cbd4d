package dynamo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// ErrNotEmpty is why Load refuses tables that are in use.
var ErrNotEmpty = errors.New("they are not empty; restore into new tables, before any server or request has used them")

var errSuperseded = errors.New("another restore into them has begun")

// Load fills tables from a dump. They must be empty, or hold what an earlier Load left unfinished,
// which it deletes first. Open refuses them until it has succeeded. Nothing that it writes passes
// the streams' filters, so it starts no function.
func Load(ctx context.Context, now time.Time, dump store.Dump, config Config) error {
	l := &loader{Store: newStore(config), now: now, nonce: newNonce(), needed: map[model.ID]int64{}}
	if err := l.run(ctx, dump, config); err != nil {
		return fmt.Errorf("restore into the tables %s, %s and %s: %w", l.tables.lanes, l.tables.logs, l.tables.data, err)
	}
	return nil
}

type loader struct {
	*Store
	now time.Time
	// nonce is the format item's version while the tables are this loader's.
	nonce string
	// needed has, for each shared payload that is to come, the last expiry among its holders.
	needed map[model.ID]int64
}

func (l *loader) run(ctx context.Context, dump store.Dump, config Config) error {
	if err := l.begin(ctx, config); err != nil {
		return err
	}
	err := dump.InBatches(func(pieces []*store.Piece) error {
		if err := patiently(func() error { return l.checkHold(ctx) }); err != nil {
			return err
		}
		return l.load(ctx, pieces)
	})
	if err != nil {
		return err
	}
	finish := write{table: l.tables.data, key: formatKey, nonce: newNonce(), set: item{attrNumber: number(FormatVersion)}}
	finish.atVersion(item{attrVersion: blob(l.nonce)})
	return l.changeFormat(ctx, finish)
}

// begin leaves the tables empty and closed to everyone else. Each server writes a record as it
// starts, so none is running on tables that are empty.
func (l *loader) begin(ctx context.Context, config Config) error {
	err := l.open(ctx, config)
	unfinished := errors.Is(err, store.ErrHalfRestored)
	if err != nil && !unfinished {
		return err
	}
	format, err := l.get(ctx, l.tables.data, formatKey)
	if err != nil {
		return err
	}
	if format.int(attrNumber) != restoringFormat {
		if err := l.eachStored(ctx, func(string, key) error { return ErrNotEmpty }); err != nil {
			return err
		}
	}
	hold := write{
		table: l.tables.data, key: formatKey, nonce: l.nonce, set: item{attrNumber: number(restoringFormat)},
		condition: "attribute_not_exists(v)",
	}
	if format.has(attrVersion) {
		hold.atVersion(format)
	}
	if err := l.changeFormat(ctx, hold); err != nil || format.int(attrNumber) != restoringFormat {
		return err
	}
	return l.eachStored(ctx, func(table string, k key) error {
		_, err := call(ctx, l.client.DeleteItem, &dynamodb.DeleteItemInput{TableName: &table, Key: k.item()})
		return err
	})
}

func (l *loader) changeFormat(ctx context.Context, w write) error {
	// This keeps the first pack from raising the format, which would open the tables.
	l.current.Store(true)
	return patiently(func() error {
		applied, err := l.apply(ctx, w)
		if err == nil && !applied {
			return errSuperseded
		}
		return err
	})
}

func (l *loader) checkHold(ctx context.Context) error {
	format, err := l.get(ctx, l.tables.data, formatKey)
	if err == nil && format.string(attrVersion) != l.nonce {
		return errSuperseded
	}
	return err
}

// eachStored calls use for every item but the format, many at a time.
func (l *loader) eachStored(ctx context.Context, use func(table string, k key) error) error {
	return scanTables(ctx, l.Store, func(table string, page []item) error {
		page = slices.DeleteFunc(page, func(it item) bool { return it.key() == formatKey })
		return eachPatiently(len(page), func(i int) error { return use(table, page[i].key()) })
	})
}

func eachPatiently(n int, do func(i int) error) error {
	return each(n, func(i int) error { return patiently(func() error { return do(i) }) })
}

// load writes a batch. Each step may be repeated.
func (l *loader) load(ctx context.Context, pieces []*store.Piece) error {
	for _, p := range pieces {
		if p.Shared != (store.PayloadRef{}) {
			l.needed[p.Shared.ID] = max(l.needed[p.Shared.ID], clampMillis(p.Expires))
		}
	}
	placed := make([]placement, len(pieces))
	err := eachPatiently(len(pieces), func(i int) (err error) {
		p := pieces[i]
		if p.Kind == store.LaneEntry || p.Kind == store.LoggedEntry {
			if placed[i], err = l.place(ctx, p); err != nil {
				return err
			}
		}
		return l.loadPiece(ctx, p, placed[i])
	})
	if err != nil {
		return err
	}
	var unchanged, alone []placement
	firstDue := map[*store.Item]time.Time{}
	for i, p := range pieces {
		switch {
		case p.Kind != store.LaneEntry:
		// A manifest stands for its entries as they were appended.
		case p.Received.IsZero() && p.FirstDue.Equal(p.Due):
			unchanged = append(unchanged, placed[i])
		default:
			alone = append(alone, placed[i])
		}
		firstDue[placed[i].item] = p.FirstDue
	}
	packs, rest := planPacks(unchanged)
	if err := l.loadPacks(ctx, packs); err != nil {
		return err
	}
	return l.loadAlone(ctx, append(alone, rest...), firstDue)
}

// place returns an entry as Append would be given it, and stores its payload if that is kept apart.
func (l *loader) place(ctx context.Context, p *store.Piece) (at placement, err error) {
	at.item = &store.Item{ID: p.ID, Key: p.Key, Offset: p.Offset, Payload: p.Payload, RepeatUntil: p.RepeatUntil}
	if p.Kind == store.LoggedEntry {
		at.item.Log = &store.LogTarget{Log: p.Owner, Expires: p.Expires}
	} else {
		at.target = store.Target{Lane: p.Owner, Expires: p.Expires, State: p.State}
		at.item.Targets = []store.Target{at.target}
	}
	if p.Shared != (store.PayloadRef{}) {
		at.payload = keptApart(raw(p.Shared.ID), p.Shared.Size)
		return at, nil
	}
	at.payload, err = l.storePayload(ctx, l.now, at.item)
	return at, err
}

// loadPiece writes all of a piece except a lane's entry itself, since those share packs and heads.
func (l *loader) loadPiece(ctx context.Context, p *store.Piece, at placement) error {
	switch p.Kind {
	case store.CatalogRecord:
		_, err := l.PutRecord(ctx, l.now, p.Space, store.Record{Name: p.Name, Value: p.Payload, Expires: p.Expires})
		if errors.Is(err, store.ErrConflict) {
			return errors.New("a server has started on them meanwhile: stop it, and restore again")
		}
		return err
	case store.Counter:
		_, err := l.apply(ctx, write{table: l.tables.data, key: counterKey(p.Owner, p.Key), set: item{
			attrNumber: number(p.Offset), attrTTL: removeAfter(p.Expires),
		}})
		return err
	case store.ExpiredCount:
		l.addExpired(ctx, p.Owner, p.Count)
		return nil
	case store.SharedPayload:
		if until, held := l.needed[p.ID]; held {
			return l.writeChunks(ctx, raw(p.ID), p.Payload, time.UnixMilli(until))
		}
		return nil
	case store.LaneEntry:
		return l.loadOffset(ctx, p)
	case store.LoggedEntry:
		// Under this name the relay list is read back, but passed over by the stream's filter.
		attributes := item{attrRelayed: blob(p.Relay)}
		maps.Copy(attributes, at.payload)
		return errors.Join(l.appendToLog(ctx, l.now, at.item, attributes), l.loadOffset(ctx, p))
	case store.LaneGuard, store.LogGuard:
		return errors.Join(l.loadGuard(ctx, p), l.loadOffset(ctx, p))
	}
	return fmt.Errorf("cannot load a piece of kind %d", p.Kind)
}

// loadOffset lets a repeat of an item that has a key find the offset that it drew.
func (l *loader) loadOffset(ctx context.Context, p *store.Piece) error {
	if p.Key == "" {
		return nil
	}
	until := model.Later(p.Expires, p.RepeatUntil)
	return l.recordOffset(ctx, p.Owner, &store.Item{ID: p.ID, Key: p.Key, Offset: p.Offset, Log: &store.LogTarget{Expires: until}}, nil)
}

func (l *loader) loadGuard(ctx context.Context, p *store.Piece) error {
	w := write{
		table: l.tables.lanes, key: entryKey(p.Owner, p.Ref), nonce: newNonce(), condition: "attribute_not_exists(p)",
		set: item{attrExpires: millis(p.Expires), attrRepeat: millis(p.Expires), attrTTL: removeAfter(p.Expires), attrAppend: blob(l.nonce)},
	}
	if p.Kind == store.LogGuard {
		maps.Copy(w.set, item{attrExpires: number(0), attrAppend: nil, attrKey: blob(p.Key), attrNumber: number(p.Offset)})
		if p.Key != "" {
			w.table, w.key = l.tables.data, logLineKey(p.Owner, p.Ref)
			if _, err := l.apply(ctx, w); err != nil {
				return err
			}
		}
		w.table, w.key = l.tables.logs, logHome(p.Owner, 1, p.ID)
	}
	_, err := l.apply(ctx, w)
	return err
}

func (l *loader) loadPacks(ctx context.Context, packs []*packing) error {
	if err := patiently(func() error { return l.announcePacks(ctx, l.now, packs) }); err != nil {
		return err
	}
	return eachPatiently(len(packs), func(i int) error {
		// Nobody else can have made it void, so false means that an earlier try wrote it.
		_, err := l.createPack(ctx, l.now, l.memos.of(packs[i].lane()), packs[i].manifest, nil)
		return err
	})
}

func (l *loader) loadAlone(ctx context.Context, all []placement, firstDue map[*store.Item]time.Time) error {
	err := eachPatiently(len(all), func(i int) error {
		first := item{attrRow: blob(row{due: firstDue[all[i].item], version: l.nonce}.encode())}
		w, err := l.insertWrite(ctx, l.now, all[i], first)
		if err == nil {
			_, err = l.apply(ctx, w)
		}
		return err
	})
	if err != nil {
		return err
	}
	keyed := slices.DeleteFunc(all, func(p placement) bool { return p.item.Key == "" })
	lines := groupBy(len(keyed), func(i int) string { return keyed[i].key().partition })
	return eachPatiently(len(lines), func(n int) error {
		joined := pick(keyed, lines[n])
		return l.joinLine(ctx, l.now, l.memos.of(joined[0].target.Lane), joined)
	})
}
