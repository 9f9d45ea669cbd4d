package model

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// ID identifies a message, an entry, a lane or a resource: 48 bits of Unix milliseconds, a 32-bit
// counter and 48 random bits. The IDs that one process makes sort in the order they were made,
// except where the clock steps back or the counter wraps.
type ID [16]byte

const (
	idTimeBytes = 6
	// StemBytes is the length of the time and the counter, which Derive keeps.
	StemBytes = idTimeBytes + 4
)

var idCounter atomic.Uint32

// Each process counts from a number of its own, which makes up for the random bits that a stamp takes.
func init() { idCounter.Store(rand.Uint32() >> 1) } //nolint:gosec // needs to be unique, not secret

// NewID returns a unique ID that has the time now. IDs are not secrets.
func NewID(now time.Time) ID {
	id := FirstID(now)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64()) //nolint:gosec // needs to be unique, not secret
	binary.BigEndian.PutUint32(id[idTimeBytes:], idCounter.Add(1))
	return id
}

// FirstID returns the lowest ID of t's millisecond. Times before 1970 give the zero ID.
func FirstID(t time.Time) ID {
	var id ID
	binary.BigEndian.PutUint64(id[:], uint64(max(t.UnixMilli(), 0))<<16)
	return id
}

// Derive returns an ID that depends only on id and salt, so that a repeated step makes the same
// copy. It keeps id's time and counter, and so its place among other IDs.
func (id ID) Derive(salt ID) ID {
	sum := sha256.Sum256(append(id[:], salt[:]...))
	copy(id[StemBytes:], sum[:])
	return id
}

// Stem returns what all the IDs that are derived from id have in common with it, followed by zeros.
func (id ID) Stem() ID {
	clear(id[StemBytes:])
	return id
}

// Stamp returns the last 16 bits. A published message's ID has those of its topic's, which lets it be
// found without knowing the topic.
func (id ID) Stamp() uint16 { return binary.BigEndian.Uint16(id[14:]) }

// Counter returns the number that id drew in the process that made it.
func (id ID) Counter() uint32 { return binary.BigEndian.Uint32(id[idTimeBytes:]) }

// Time returns the millisecond that id was made in.
func (id ID) Time() time.Time {
	return time.UnixMilli(int64(binary.BigEndian.Uint64(id[:]) >> 16))
}

// At returns id with another time.
func (id ID) At(t time.Time) ID {
	first := FirstID(t)
	copy(id[:idTimeBytes], first[:])
	return id
}

// Compare orders IDs as their bytes are ordered.
func (id ID) Compare(other ID) int { return bytes.Compare(id[:], other[:]) }

// IsZero reports whether id is unset.
func (id ID) IsZero() bool { return id == ID{} }

// String returns 32 upper-case hex digits.
func (id ID) String() string { return string(AppendUpperHex(make([]byte, 0, 2*len(id)), id[:])) }

// AppendUpperHex is hex.AppendEncode in upper case, as ids and MNS's digests are written.
func AppendUpperHex(to, data []byte) []byte {
	const digits = "0123456789ABCDEF"
	for _, b := range data {
		to = append(to, digits[b>>4], digits[b&0xF])
	}
	return to
}

// ParseID reads what String wrote, in either letter case.
func ParseID(text string) (ID, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(ID{}) {
		return ID{}, Errorf(InvalidArgument, "%.64q is not an id: an id is 32 hex digits", text)
	}
	return ID(raw), nil
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}
