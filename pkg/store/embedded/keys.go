package embedded

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/kurir-mq/kurir/pkg/model"
)

// The first byte of a key. These values are part of the stored format.
const (
	spaceBlob    = 'b'
	spaceCatalog = 'c'
	spaceHolders = 'h'
	spaceLane    = 'l'
	spaceMeta    = 'm'
	spaceTotals  = 't'
)

// section is the byte that follows the ID of a lane or log in a key, and part of the format too.
type section byte

const (
	sectionDue      section = 'd'
	sectionEntry    section = 'e'
	sectionLog      section = 'g'
	sectionLogOrder section = 'k'
	sectionGuard    section = 'm'
	sectionLine     section = 'n'
	sectionCounter  section = 'o'
	sectionMember   section = 'q'
)

const (
	idSize       = len(model.ID{})
	prefixSize   = 1 + idSize + 1
	positionSize = 8 + idSize
	dueKeySize   = prefixSize + 1 + 8 + idSize
)

var (
	clockKey = append([]byte{spaceMeta}, "clock"...)
	epochKey = append([]byte{spaceMeta}, "epoch"...)

	lastID = model.ID(bytes.Repeat([]byte{0xff}, idSize))
)

func globalKey(space byte, id model.ID) []byte {
	return append(append(make([]byte, 0, 1+idSize), space), id[:]...)
}

// prefix starts a key, with room for extra more bytes.
func (s section) prefix(owner model.ID, extra int) []byte {
	return s.appendPrefix(make([]byte, 0, prefixSize+extra), owner)
}

func (s section) appendPrefix(key []byte, owner model.ID) []byte {
	return append(append(append(key, spaceLane), owner[:]...), byte(s))
}

// end returns the first key past the section.
func (s section) end(owner model.ID) []byte { return (s + 1).prefix(owner, 0) }

func (s section) idKey(owner, id model.ID) []byte { return append(s.prefix(owner, idSize), id[:]...) }

// nameKey is the key for an order key. Its length goes first, so that none is a prefix of another.
func (s section) nameKey(owner model.ID, name string) []byte {
	return appendText(s.prefix(owner, 2+len(name)+positionSize), name)
}

func (s section) positionKey(owner model.ID, name string, at position) []byte {
	key := binary.BigEndian.AppendUint64(s.nameKey(owner, name), uint64(at.offset)^1<<63)
	return append(key, at.id[:]...)
}

// positionsEnd returns the first key past all the positions of an order key.
func (s section) positionsEnd(owner model.ID, name string) []byte {
	return after(s.positionKey(owner, name, position{offset: math.MaxInt64, id: lastID}))
}

// trailingID returns the ID that ends an entry, log, guard, due or position key.
func trailingID(key []byte) model.ID { return model.ID(key[len(key)-idSize:]) }

func trailingPosition(key []byte) position {
	offset := binary.BigEndian.Uint64(key[len(key)-positionSize:]) ^ 1<<63
	return position{offset: int64(offset), id: trailingID(key)}
}

func dueKey(lane model.ID, s slot) []byte { return appendDueKey(make([]byte, 0, dueKeySize), lane, s) }

func appendDueKey(key []byte, lane model.ID, s slot) []byte {
	key = append(sectionDue.appendPrefix(key, lane), s.priority)
	return append(binary.BigEndian.AppendUint64(key, uint64(s.due)), s.id[:]...)
}

func recordKey(space, name string) []byte {
	return slices.Concat([]byte{spaceCatalog}, []byte(space), []byte{0}, []byte(name))
}

// after returns the key that directly follows key.
func after(key []byte) []byte { return slices.Concat(key, []byte{0}) }
