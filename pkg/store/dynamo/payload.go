package dynamo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// maxInLane keeps an entry within one write unit. It is written three times, each billed on its
	// whole size, so anything larger is cheaper kept apart.
	maxInLane = 780
	// maxInLog is higher, since a log entry is written once. It bounds what streams and counts read.
	maxInLog  = 8 << 10
	chunkSize = 384<<10 - 64
)

func chunkKeys(body string, size int) []key {
	var keys []key
	for chunk := 0; chunk*chunkSize < size; chunk++ {
		keys = append(keys, key{fmt.Sprint(kindBody, body, chunk), only})
	}
	return keys
}

func fitsInline(it *store.Item) bool {
	return len(it.Payload) == 0 || len(it.Payload) <= maxInLog && !slices.ContainsFunc(it.Targets, func(t store.Target) bool {
		return len(it.Payload)+len(it.Key)+len(t.State.Note) > maxInLane
	})
}

// lastExpiry returns when the last place that holds the item expires.
func lastExpiry(it *store.Item) (last time.Time) {
	if it.Log != nil {
		last = it.Log.Expires
	}
	for _, target := range it.Targets {
		last = model.Later(last, target.Expires)
	}
	return last
}

// storePayload returns the attributes that hold the payload or point to it. A payload kept apart
// belongs to one Append, so it is never changed and outlives whatever points to it.
func (s *Store) storePayload(ctx context.Context, now time.Time, it *store.Item) (item, error) {
	if fitsInline(it) {
		return item{attrBytes: blob(it.Payload), attrBody: nil, attrSize: nil}, nil
	}
	body := raw(model.NewID(now))
	return keptApart(body, len(it.Payload)), s.writeChunks(ctx, body, it.Payload, lastExpiry(it))
}

// keptApart returns the attributes that point to a payload.
func keptApart(body string, size int) item {
	return item{attrBytes: nil, attrBody: blob(body), attrSize: number(int64(size))}
}

func (s *Store) writeChunks(ctx context.Context, body string, payload []byte, until time.Time) error {
	keys := chunkKeys(body, len(payload))
	return each(len(keys), func(i int) error {
		_, err := s.apply(ctx, s.chunkWrite(keys[i], payload[i*chunkSize:min((i+1)*chunkSize, len(payload))], until))
		return err
	})
}

func (s *Store) chunkWrite(k key, chunk []byte, until time.Time) write {
	return write{table: s.tables.data, key: k, set: item{attrBytes: blob(chunk), attrTTL: removeAfter(until)}}
}

func (it item) payloadSize() int { return len(it.bytes(attrBytes)) + int(it.int(attrSize)) }

// chunks returns the keys of the item's payload, if that is kept apart.
func (it item) chunks() []key {
	if !it.has(attrBody) {
		return nil
	}
	return chunkKeys(it.string(attrBody), it.payloadSize())
}

// payload returns what storePayload stored.
func (s *Store) payload(ctx context.Context, it item) ([]byte, error) {
	if !it.has(attrBody) {
		return it.bytes(attrBytes), nil
	}
	keys := it.chunks()
	chunks, err := s.getConstant(ctx, keys)
	if err != nil {
		return nil, err
	}
	parts := make([][]byte, len(keys))
	for i, k := range keys {
		parts[i] = chunks[k].bytes(attrBytes)
	}
	payload := slices.Concat(parts...)
	if len(payload) != it.payloadSize() {
		return nil, payloadGone(it.string(attrBody))
	}
	return payload, nil
}

// payloadOrNone returns nothing for a payload that is lost for good, so that it holds up no other.
func (s *Store) payloadOrNone(ctx context.Context, it item) ([]byte, error) {
	payload, err := s.payload(ctx, it)
	if errors.Is(err, ErrPayloadGone) {
		s.logLostPayload(ctx, err)
		return nil, nil
	}
	return payload, err
}

func payloadGone(body string) error { return fmt.Errorf("%w: %s", ErrPayloadGone, idAt(body, 0)) }

func (s *Store) logLostPayload(ctx context.Context, err error) {
	s.logger.ErrorContext(ctx, "a stored payload is missing or damaged", "error", err)
}
