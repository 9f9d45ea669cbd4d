package embedded

import (
	"context"

	"github.com/cockroachdb/pebble/v2"
)

// DataKeys returns the stored keys, apart from the store's own few.
func (s *Store) DataKeys(ctx context.Context) ([]string, error) {
	return call(ctx, s, func(e *engine) (keys []string, err error) {
		_, err = walk(e.db, []byte{0}, []byte{0xff}, func(key, _ []byte) (bool, error) {
			if key[0] != spaceMeta {
				keys = append(keys, string(key))
			}
			return true, nil
		})
		return keys, err
	})
}

// Metrics returns Pebble's.
func (s *Store) Metrics() *pebble.Metrics { return s.engine.db.Metrics() }

// LosePayloads deletes every payload that is kept apart.
func (s *Store) LosePayloads() error {
	return s.engine.db.DeleteRange([]byte{spaceBlob}, []byte{spaceBlob + 1}, pebble.Sync)
}
