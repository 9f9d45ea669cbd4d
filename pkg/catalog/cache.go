package catalog

import (
	"context"
	"maps"
	"sync"
	"time"
)

type cacheKey struct{ scope, name string }

type cached[V any] struct {
	value V
	read  readStart
}

// readStart is the start of a read. It is on the process's own clock, which does not jump.
type readStart struct {
	at      time.Time
	changes uint64
}

type cache[V any] struct {
	life time.Duration

	mu      sync.RWMutex
	entries map[cacheKey]cached[V]
	// reading has a channel for each key that is being read, which closes when the read ends.
	reading map[cacheKey]chan struct{}
	changes uint64
	swept   time.Time
}

func newCache[V any](life time.Duration) *cache[V] {
	return &cache[V]{life: life, entries: map[cacheKey]cached[V]{}, reading: map[cacheKey]chan struct{}{}, swept: time.Now()}
}

// get returns the last value, if there is one, and whether it can still be trusted.
func (c *cache[V]) get(key cacheKey) (value V, fresh bool) {
	c.mu.RLock()
	entry, found := c.entries[key]
	c.mu.RUnlock()
	return entry.value, found && time.Since(entry.read.at) < c.life
}

// await is get, except that it gives a read that is under way the chance to fill the cache, so that
// callers who miss together pay for one read. Call done once the value is put, or the read has failed.
func (c *cache[V]) await(ctx context.Context, key cacheKey) (value V, fresh bool, done func()) {
	if value, fresh = c.get(key); fresh {
		return value, true, func() {}
	}
	c.mu.Lock()
	ended, underWay := c.reading[key]
	if !underWay {
		ended = make(chan struct{})
		c.reading[key] = ended
	}
	c.mu.Unlock()

	done = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.reading, key)
		close(ended)
	}
	if underWay {
		done = func() {}
		select {
		case <-ended:
		case <-ctx.Done():
		case <-time.After(c.life): // what that read finds will be stale
		}
	}
	value, fresh = c.get(key)
	return value, fresh, done
}

func (c *cache[V]) beginRead() readStart {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return readStart{at: time.Now(), changes: c.changes}
}

// put keeps a value, unless a change since the read began may have outdated it.
func (c *cache[V]) put(key cacheKey, value V, read readStart) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if read.changes == c.changes {
		c.entries[key] = cached[V]{value, read}
	}
	if kept := max(c.life, soleCacheLife); read.at.Sub(c.swept) > kept {
		c.swept = read.at
		maps.DeleteFunc(c.entries, func(_ cacheKey, entry cached[V]) bool {
			return read.at.Sub(entry.read.at) > kept
		})
	}
}

func (c *cache[V]) evict(key cacheKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes++
	delete(c.entries, key)
}
