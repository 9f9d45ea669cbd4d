package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// maxRaces bounds the tries of one Update. Each lost race means that another writer got through.
const maxRaces = 64

// Expiring is a record that is removed at a time of its own choosing.
type Expiring interface{ Expiry() time.Time }

// Presetting is a record with fields that are not zero when the stored form lacks them.
type Presetting interface{ Preset() }

// Table holds JSON records of one type, by scope and name. Values from Get and All are shared with
// other callers and must not be changed, nor must any that the tables of resources list.
type Table[T any] struct {
	catalog *Catalog
	kind    string
	records *cache[versioned[T]]
	scopes  *cache[[]*T]
	// sharesLists says that List takes the records that have not changed from the cache, and puts the others there.
	sharesLists bool
}

type versioned[T any] struct {
	value   *T
	version uint64
	expires time.Time
}

// NewTable returns the table of a kind of record. The kind is part of the stored format, and a
// process has one Table for it.
func NewTable[T any](c *Catalog, kind string) *Table[T] {
	return &Table[T]{
		catalog: c, kind: kind,
		records: newCache[versioned[T]](c.cacheLife()), scopes: newCache[[]*T](c.cacheLife()),
	}
}

// ofResources suits a new table to records that are listed often, and live long.
func (t *Table[T]) ofResources() *Table[T] {
	t.sharesLists = true
	if !t.catalog.Shared() {
		t.records.life, t.scopes.life = resourceCacheLife, resourceCacheLife
	}
	return t
}

// Get returns a record, or nil. A record may come from the cache; its absence never does.
func (t *Table[T]) Get(ctx context.Context, scope, name string) (*T, error) {
	key := cacheKey{scope, name}
	last, fresh, done := t.records.await(ctx, key)
	defer done()
	if fresh && (last.expires.IsZero() || t.catalog.now().Before(last.expires)) {
		return last.value, nil
	}
	read := t.records.beginRead()
	record, err := t.read(ctx, scope, name)
	if record == nil {
		return nil, err
	}
	return t.remember(scope, record, read)
}

// remember caches a record that has been read, and decodes it unless the cache had that version.
func (t *Table[T]) remember(scope string, record *store.Record, read readStart) (value *T, err error) {
	key := cacheKey{scope, record.Name}
	last, _ := t.records.get(key)
	value = last.value
	if record.Version != last.version {
		if value, err = t.decode(record); err != nil {
			return nil, err
		}
	}
	t.records.put(key, versioned[T]{value, record.Version, record.Expires}, read)
	return value, nil
}

// Latest returns a record as the store has it now, or nil.
func (t *Table[T]) Latest(ctx context.Context, scope, name string) (*T, error) {
	record, err := t.read(ctx, scope, name)
	if record == nil {
		return nil, err
	}
	return t.decode(record)
}

// All returns the records of a small scope, in order of name, possibly from the cache.
func (t *Table[T]) All(ctx context.Context, scope string) ([]*T, error) {
	key := cacheKey{scope: scope}
	known, fresh, done := t.scopes.await(ctx, key)
	defer done()
	if fresh {
		return known, nil
	}
	read := t.scopes.beginRead()
	all, err := t.Every(ctx, scope)
	if err == nil {
		t.scopes.put(key, all, read)
	}
	return all, err
}

// Every is All as the store has them now.
func (t *Table[T]) Every(ctx context.Context, scope string) (all []*T, err error) {
	for page := (Page{}); ; {
		values, next, err := t.List(ctx, scope, page)
		if err != nil {
			return nil, err
		}
		all = append(all, values...)
		if next == "" {
			return all, nil
		}
		page.After = next
	}
}

// Page asks for the records whose names start with Prefix and sort after After.
type Page struct {
	Prefix, After string
	// Limit is at most model.MaxPage, which is also what zero means.
	Limit int
}

// List returns a page of a scope, and the After of the next page, which is empty on the last.
func (t *Table[T]) List(ctx context.Context, scope string, page Page) (values []*T, next string, err error) {
	if page.Limit == 0 {
		page.Limit = model.MaxPage
	}
	if err := model.InRange("the page size", page.Limit, 1, model.MaxPage); err != nil {
		return nil, "", err
	}
	if !storable(page.After) {
		return nil, "", model.ErrBadCursor
	}
	if !storable(page.Prefix) {
		return nil, "", nil
	}
	read := t.records.beginRead()
	records, err := t.catalog.store.ListRecords(ctx, t.catalog.now(), t.space(scope), page.Prefix, page.After, page.Limit+1)
	if err != nil {
		return nil, "", err
	}
	if len(records) > page.Limit {
		records = records[:page.Limit]
		next = records[page.Limit-1].Name
	}
	values = make([]*T, len(records))
	for i := range records {
		if t.sharesLists {
			values[i], err = t.remember(scope, &records[i], read)
		} else {
			values[i], err = t.decode(&records[i])
		}
		if err != nil {
			return nil, "", err
		}
	}
	return values, next, nil
}

// Update replaces a record with what edit returns, and returns that. Edit gets its own copy of the
// record, or nil; it returns nil to delete it, and runs again if another writer got in between.
// Nothing is written if nothing changed. Other instances may not see it before Catalog.Propagate.
func (t *Table[T]) Update(ctx context.Context, scope, name string, edit func(*T) (*T, error)) (*T, error) {
	for range maxRaces {
		value, err := t.tryUpdate(ctx, scope, name, edit)
		if !errors.Is(err, store.ErrConflict) {
			return value, err
		}
	}
	return nil, model.Errorf(model.Busy, "too many changes to this %s at once; try again", t.kind)
}

// Ensure returns a record, storing what create returns if there is none. Racing callers get the same.
func (t *Table[T]) Ensure(ctx context.Context, scope, name string, create func() (*T, error)) (*T, error) {
	if value, err := t.Get(ctx, scope, name); value != nil || err != nil {
		return value, err
	}
	return t.Update(ctx, scope, name, func(value *T) (*T, error) {
		if value != nil {
			return value, nil
		}
		return create()
	})
}

// Delete removes a record, and returns what it was, or nil.
func (t *Table[T]) Delete(ctx context.Context, scope, name string) (deleted *T, err error) {
	_, err = t.Update(ctx, scope, name, func(value *T) (*T, error) {
		deleted = value
		return nil, nil
	})
	return deleted, err
}

func (t *Table[T]) tryUpdate(ctx context.Context, scope, name string, edit func(*T) (*T, error)) (*T, error) {
	var value *T
	old, err := t.read(ctx, scope, name)
	if old != nil {
		value, err = t.decode(old)
	} else {
		old = &store.Record{}
	}
	if err != nil {
		return nil, err
	}
	// Even a write that is refused, fails or is not needed shows that the cache may be behind.
	defer t.records.evict(cacheKey{scope, name})
	defer t.scopes.evict(cacheKey{scope: scope})
	if value, err = edit(value); err != nil {
		return nil, err
	}
	if value == nil {
		if old.Version == 0 {
			return nil, nil
		}
		return nil, t.catalog.store.DeleteRecord(ctx, t.catalog.now(), t.space(scope), name, old.Version)
	}
	record := store.Record{Name: name, Version: old.Version}
	if record.Value, err = json.Marshal(value); err != nil || bytes.Equal(record.Value, old.Value) {
		return value, err
	}
	if expiring, ok := any(value).(Expiring); ok {
		record.Expires = expiring.Expiry()
	}
	if _, err = t.catalog.store.PutRecord(ctx, t.catalog.now(), t.space(scope), record); err != nil {
		return nil, err
	}
	return value, nil
}

func (t *Table[T]) read(ctx context.Context, scope, name string) (*store.Record, error) {
	if name == "" || !storable(name) {
		return nil, nil
	}
	return t.catalog.store.GetRecord(ctx, t.catalog.now(), t.space(scope), name)
}

func (t *Table[T]) space(scope string) string { return t.kind + "/" + scope }

func (t *Table[T]) decode(record *store.Record) (*T, error) {
	value := new(T)
	if presetting, ok := any(value).(Presetting); ok {
		presetting.Preset()
	}
	if err := json.Unmarshal(record.Value, value); err != nil {
		return nil, fmt.Errorf("the stored %s %q is damaged: %w", t.kind, record.Name, err)
	}
	return value, nil
}

// storable reports whether a store could hold a name like this. Callers look up what users typed.
func storable(name string) bool {
	return len(name) <= 2*model.MaxNameLength && utf8.ValidString(name) && !strings.ContainsRune(name, 0)
}
