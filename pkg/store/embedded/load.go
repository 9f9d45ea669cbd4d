package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Load makes a store in dir from a dump. The folder must be absent, empty, or hold what an earlier
// Load left unfinished. If it fails it removes what it made, and after a crash Open refuses the folder.
func Load(ctx context.Context, now time.Time, dump store.Dump, dir string, opts Options) error {
	opts.complete()
	f := folder{fs: opts.FS, dir: dir}
	return f.restore(func() error {
		e, err := openEngine(f, true, opts)
		if err != nil {
			return err
		}
		err = dump.InBatches(func(pieces []*store.Piece) error {
			if err := errors.Join(ctx.Err(), e.fuse.cause()); err != nil {
				return err
			}
			return e.load(toMillis(now), pieces)
		})
		if closing := e.close(ErrClosed); err == nil {
			return closing
		}
		return err
	})
}

// restore has fill make the database, and names the folder a store only once that has worked.
func (f folder) restore(fill func() error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("restore into %s: %w", f.dir, err)
		}
	}()
	if err := f.checkRestorable(); err != nil {
		return err
	}
	_, err = f.fs.Stat(f.dir)
	absent := errors.Is(err, fs.ErrNotExist)
	lock, err := f.lock()
	if err != nil {
		return err
	}
	// Another process may have finished a store before this one got the lock.
	if err := f.checkRestorable(); err != nil {
		return errors.Join(err, lock.Close())
	}
	if err = f.refill(fill); err == nil {
		return lock.Close()
	}
	err = errors.Join(err, f.remove(formatFile, databaseDir, restoringFormat), lock.Close(), f.remove(lockFile))
	if absent {
		err = errors.Join(err, f.fs.Remove(f.dir))
	}
	return err
}

func (f folder) checkRestorable() error {
	names, err := f.contents()
	if slices.Contains(names, restoringFormat) {
		names = slices.DeleteFunc(names, func(name string) bool { return name == restoringFormat || name == databaseDir })
	}
	if len(names) > 0 {
		return fmt.Errorf("%w (it holds %q); choose an empty folder", ErrNotEmpty, names[0])
	}
	return err
}

func (f folder) refill(fill func() error) error {
	if err := f.remove(databaseDir); err != nil {
		return err
	}
	if err := f.beginCreate(restoringFormat); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	return f.finishCreate(restoringFormat)
}

// remove stops at the first name that it cannot remove.
func (f folder) remove(names ...string) error {
	for _, name := range names {
		if err := f.fs.RemoveAll(f.path(name)); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) load(now millis, pieces []*store.Piece) error {
	var owners []model.ID
	for _, p := range pieces {
		if p.Kind != store.CatalogRecord && p.Kind != store.SharedPayload {
			owners = append(owners, p.Owner)
		}
	}
	return e.update(now, owners, func(t *tx) error {
		for _, p := range pieces {
			if err := t.loadPiece(p); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *tx) loadPiece(p *store.Piece) error {
	remembered := stamp{expires: toExpiry(p.Expires), offset: p.Offset}
	switch p.Kind {
	case store.CatalogRecord:
		t.set(recordKey(p.Space, p.Name), encodeRecord(store.Record{Value: p.Payload, Expires: p.Expires, Version: t.catalog.version.Add(1)}))
	case store.LaneEntry:
		return t.loadEntry(p)
	case store.LoggedEntry:
		return t.loadLogged(p)
	case store.Counter:
		t.setStamp(t.lane(p.Owner), perishableCounters, sectionCounter.nameKey(p.Owner, p.Key), remembered)
	case store.LaneGuard, store.LogGuard:
		t.setGuard(t.lane(p.Owner), p.ID, guard{stamp: remembered, key: p.Key, ofLog: p.Kind == store.LogGuard})
	case store.ExpiredCount:
		t.lane(p.Owner).totals.expired += p.Count
	case store.SharedPayload:
		holders, err := readNumber(t.reader(), globalKey(spaceHolders, p.ID))
		if holders > 0 {
			t.set(globalKey(spaceBlob, p.ID), p.Payload)
		}
		return err
	default:
		return fmt.Errorf("cannot load a piece of kind %d", p.Kind)
	}
	return nil
}

func (t *tx) loadEntry(p *store.Piece) error {
	if err := checkPriority(p.Priority); err != nil {
		return err
	}
	if earlier, err := readEntry(t.reader(), p.Owner, p.ID); earlier != nil || err != nil {
		return err
	}
	body, err := t.holdPayload(p)
	if err != nil {
		return err
	}
	e := entry{
		position: position{offset: p.Offset, id: p.ID}, key: p.Key, payload: body,
		expires: toExpiry(p.Expires), repeatUntil: toMillis(p.RepeatUntil), firstDue: toMillis(p.FirstDue),
	}
	e.setState(p.State, t.now)
	return t.insert(t.lane(p.Owner), &e)
}

func (t *tx) loadLogged(p *store.Piece) error {
	if earlier, err := readLogged(t.reader(), p.Owner, p.ID); earlier != nil || err != nil {
		return err
	}
	body, err := t.holdPayload(p)
	if err != nil {
		return err
	}
	t.insertLogged(t.lane(p.Owner), &logged{
		position: position{offset: p.Offset, id: p.ID}, key: p.Key, expires: toExpiry(p.Expires), relay: p.Relay, payload: body,
	})
	return nil
}

// holdPayload stores a piece's payload, or counts it among the holders of a shared one that is to come.
func (t *tx) holdPayload(p *store.Piece) (payload, error) {
	if p.Shared == (store.PayloadRef{}) {
		return t.storePayload(p.Payload, 1), nil
	}
	key := globalKey(spaceHolders, p.Shared.ID)
	holders, err := readNumber(t.reader(), key)
	t.set(key, appendNumbers(t.scratch(), holders+1))
	return payload{place: payloadShared, size: p.Shared.Size, blob: p.Shared.ID}, err
}
