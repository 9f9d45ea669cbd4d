package dynamo

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/kurir-mq/kurir/pkg/model"
)

const maxShards = 64

// shape says where a lane's rows or a log's entries can be, and is stored before a write relies on
// it. A lane's shape is also the first row of its first shard, so that whoever looks for work
// learns it at no cost.
type shape struct {
	// Readers read so many shards, and writers use the first active of them.
	shards, active int
	// lastPriority is the highest number that a row's priority may have.
	lastPriority uint8
	// review is when a lane that has ever grown may next shrink.
	review time.Time
}

// firstShape needs no storing.
var firstShape = shape{shards: 1, active: 1, lastPriority: model.DefaultPriority}

func shapeKey(id model.ID) key { return key{kindShape + raw(id), only} }

func (a shape) row() string {
	sort := string([]byte{0, byte(a.shards), a.lastPriority})
	if a.review.IsZero() {
		return sort
	}
	return sort + string([]byte{byte(a.active)}) + packTime(a.review)
}

// shapeIn returns the shape that an item or index row records, and firstShape for any other.
func shapeIn(it item) shape {
	sort := it.string(attrRow)
	if len(sort) < 3 || sort[0] != 0 {
		return firstShape
	}
	a := shape{shards: max(int(sort[1]), 1), lastPriority: max(sort[2], firstShape.lastPriority)}
	a.active = a.shards
	if len(sort) >= 4+timeSize {
		a.active, a.review = min(max(int(sort[3]), 1), a.shards), idAt(sort, 4).Time()
	}
	return a
}

// shapeTrust is how long a writer may use the active shards that it has read. The first is always safe.
const shapeTrust = time.Minute

// readShape returns the shape's item, and remembers the shape.
func (s *Store) readShape(ctx context.Context, m *memo) (item, error) {
	began := time.Now()
	it, err := s.get(ctx, s.tables.lanes, shapeKey(m.id))
	if err == nil {
		m.trust(shapeIn(it), began)
	}
	return it, err
}

// loadShape returns the stored shape.
func (s *Store) loadShape(ctx context.Context, m *memo) (shape, error) {
	it, err := s.readShape(ctx, m)
	return shapeIn(it), err
}

// reshape stores what edit makes of the stored shape.
func (s *Store) reshape(ctx context.Context, m *memo, edit func(*shape)) error {
	for range maxTries {
		began := time.Now()
		it, err := s.readShape(ctx, m)
		if err != nil {
			return err
		}
		next := shapeIn(it)
		edit(&next)
		if next.row() == shapeIn(it).row() {
			return nil
		}
		w := write{table: s.tables.lanes, key: shapeKey(m.id), nonce: newNonce(), set: item{
			attrShard: blob(shardKey(m.id, claimSide, 0)), attrRow: blob(next.row()),
		}}
		w.atVersion(it)
		applied, err := s.apply(ctx, w)
		if applied {
			m.trust(next, began)
		}
		if applied || err != nil {
			return err
		}
	}
	return busy()
}

// learn takes a shape from the index, which may be out of date.
func (m *memo) learn(seen shape) {
	m.mu.Lock()
	defer m.mu.Unlock()
	seen.lastPriority = max(seen.lastPriority, m.shape.lastPriority)
	m.shape = seen
}

// trust takes a shape that was the stored one at some time after asOf.
func (m *memo) trust(stored shape, asOf time.Time) {
	m.learn(stored)
	m.mu.Lock()
	defer m.mu.Unlock()
	// The wall clock also runs while Lambda has the process frozen.
	m.trusted, m.trustedUntil = stored.active, asOf.Round(0).Add(shapeTrust)
}

func (m *memo) knownShape() shape {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.shape
}

// usableShards returns how many shards a write may choose from, and whether reading the shape could raise that.
func (m *memo) usableShards() (shards int, outdated bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().Before(m.trustedUntil) {
		return m.trusted, m.trusted < m.shape.active
	}
	return 1, m.shape.active > 1
}

// readyShape must precede a write that gives a row the priority.
func (s *Store) readyShape(ctx context.Context, m *memo, priority uint8) error {
	ready := func() bool {
		_, outdated := m.usableShards()
		return !outdated && priority <= m.knownShape().lastPriority
	}
	if ready() {
		return nil
	}
	m.reshaping.Lock()
	defer m.reshaping.Unlock()
	if ready() {
		return nil
	}
	return s.reshape(ctx, m, func(a *shape) { a.lastPriority = max(a.lastPriority, priority) })
}

// list makes w put its item in the index as r, in any shard.
func (s *Store) list(ctx context.Context, w *write, m *memo, side string, r row) error {
	r.version = w.nonce
	w.set[attrRow] = blob(r.encode())
	s.spread(ctx, w, m, hotIndex, func(w *write) int {
		shards, _ := m.usableShards()
		w.set[attrShard] = blob(shardKey(m.id, side, random(shards)))
		return shards
	})
	return s.readyShape(ctx, m, r.priority)
}

// unlist makes w take its item out of the index.
func (w *write) unlist() { w.set[attrShard], w.set[attrRow] = nil, nil }

// Drop implements store.Lanes. Everything but the shape is left to expire, which is free.
func (s *Store) Drop(ctx context.Context, id model.ID) error {
	s.memos.forget(id)
	_, err := call(ctx, s.client.DeleteItem, &dynamodb.DeleteItemInput{TableName: &s.tables.lanes, Key: shapeKey(id).item()})
	return err
}
