package embedded

import (
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
)

// maxInline is the largest payload that is copied into each holder, and again at each lease. Up to
// about this size that is cheaper than another key.
const maxInline = 1024

// holderBytes is roughly what an entry takes on the disk beside its payload.
const holderBytes = 64

// Where a payload is.
const (
	payloadInline byte = iota
	payloadOwned       // in a blob that has one holder
	payloadShared      // in a blob with a count of its holders
)

// payload is an item's bytes as an entry or a log entry holds them.
type payload struct {
	place  byte
	size   int
	inline []byte
	blob   model.ID
}

func (p *payload) encode(out []byte) []byte {
	out = append(out, p.place)
	if p.place == payloadInline {
		return appendText(out, p.inline)
	}
	return append(appendNumbers(out, int64(p.size)), p.blob[:]...)
}

func (d *decoder) payload() payload {
	place := d.byteIn(payloadInline, payloadShared)
	if place == payloadInline {
		inline := d.bytes()
		return payload{size: len(inline), inline: inline}
	}
	return payload{place: place, size: int(d.number()), blob: d.id()}
}

// loadPayload returns nothing for a payload that is lost for good, so that it holds up no other.
func (e *engine) loadPayload(from pebble.Reader, p *payload) ([]byte, error) {
	if p.place == payloadInline {
		return slices.Clip(p.inline), nil
	}
	value, err := read(from, globalKey(spaceBlob, p.blob))
	if pebble.IsCorruptionError(err) || err == nil && len(value) != p.size {
		e.logger.Error("a stored payload is missing or damaged", "payload", p.blob, "error", err)
		return nil, nil
	}
	return value, err
}

func (t *tx) storePayload(data []byte, holders int) payload {
	if len(data) <= maxInline {
		return payload{size: len(data), inline: data}
	}
	p := payload{place: payloadOwned, size: len(data), blob: model.NewID(time.UnixMilli(t.now))}
	t.set(globalKey(spaceBlob, p.blob), data)
	if holders > 1 {
		p.place = payloadShared
		t.set(globalKey(spaceHolders, p.blob), appendNumbers(t.scratch(), int64(holders)))
	}
	return p
}

// releasePayload is called when one of its holders goes.
func (t *tx) releasePayload(p payload) {
	switch p.place {
	case payloadInline:
		t.janitor.freed.Add(int64(p.size + holderBytes))
	case payloadOwned:
		t.deleteBlob(p)
	case payloadShared:
		t.released = append(t.released, p)
	}
}

// deleteBlob tells Pebble the size, so that it knows which compactions free the most.
func (t *tx) deleteBlob(p payload) {
	t.check(t.writer().DeleteSized(globalKey(spaceBlob, p.blob), uint32(p.size), nil))
	t.janitor.freed.Add(int64(p.size))
}

func (t *tx) countDownHolders() error {
	for _, p := range t.released {
		key := globalKey(spaceHolders, p.blob)
		holders, err := readNumber(t.reader(), key)
		if err != nil {
			return err
		}
		if holders > 1 {
			t.set(key, appendNumbers(t.scratch(), holders-1))
			continue
		}
		t.delete(key)
		t.deleteBlob(p)
	}
	return nil
}

// budget applies the limits on count and bytes that claims and pages share.
type budget struct {
	room     int // how many more fit
	maxBytes int
	bytes    int
	started  bool
}

// take reports whether a payload fits, and counts it if so. Once one does not, none does.
func (b *budget) take(size int) bool {
	if b.room == 0 || b.started && b.maxBytes > 0 && b.bytes+size > b.maxBytes {
		b.room = 0
		return false
	}
	b.room, b.bytes, b.started = b.room-1, b.bytes+size, true
	return true
}
