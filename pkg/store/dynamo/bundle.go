package dynamo

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A bundle is a payload kept apart that is made of the small payloads of one Append, for all the
// packs that hold them.

// bundleSize is what one read unit fetches.
const bundleSize = 4<<10 - 64

// bundle returns where each item's payload is, and the writes of the bundles that this calls for.
func (s *Store) bundle(now time.Time, placements []placement) (places map[*store.Item]payloadPlace, writes []write) {
	places = map[*store.Item]payloadPlace{}
	body := raw(model.NewID(now))
	var bytes []byte
	var until time.Time
	finish := func() {
		if len(bytes) > 0 {
			writes = append(writes, s.chunkWrite(chunkKeys(body, 1)[0], bytes, until))
		}
		body, bytes, until = raw(model.NewID(now)), nil, time.Time{}
	}
	for _, p := range placements {
		size := len(p.item.Payload)
		if _, placed := places[p.item]; placed {
			continue
		}
		if p.payload.has(attrBody) {
			places[p.item] = payloadPlace{body: p.payload.string(attrBody), size: p.payload.payloadSize()}
			continue
		}
		if len(bytes)+size > bundleSize {
			finish()
		}
		places[p.item] = payloadPlace{body: body, bundled: true, start: len(bytes), size: size}
		bytes, until = append(bytes, p.item.Payload...), model.Later(until, lastExpiry(p.item))
	}
	finish()
	return places, writes
}

// unbundle puts the payloads that are in bundles into their members' items, reading each bundle once.
func (s *Store) unbundle(ctx context.Context, members []*member) error {
	var keys []key
	members = slices.DeleteFunc(slices.Clone(members), func(e *member) bool { return e.pack == nil || !e.place().bundled })
	for _, e := range members {
		keys = append(keys, chunkKeys(e.place().body, e.place().size)...)
	}
	bundles, err := s.getConstant(ctx, keys)
	if err != nil {
		return err
	}
	for _, e := range members {
		place := e.place()
		delete(e.stored, attrSize)
		if bytes := bundles[chunkKeys(place.body, 1)[0]].bytes(attrBytes); place.start+place.size <= len(bytes) {
			e.stored[attrBytes] = blob(slices.Clone(bytes[place.start : place.start+place.size]))
		} else if place.size > 0 {
			s.logLostPayload(ctx, payloadGone(place.body))
		}
	}
	return nil
}

func (e *member) place() payloadPlace { return e.pack.entries[e.seat].place }
