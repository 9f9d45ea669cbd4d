package dynamo

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/kurir-mq/kurir/pkg/store"
)

// Manifests and seats are runs of bytes and varints, since every byte of them is billed many times.

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// appendTime stores a time as its distance from one that the reader knows.
func appendTime(out []byte, t, base time.Time) []byte {
	return binary.AppendVarint(out, clampMillis(t)-clampMillis(base))
}

// The flags of a state.
const (
	flagToken = 1 << iota
	flagReceived
)

// appendState leaves out the priority and the note.
func appendState(out []byte, state store.State, base time.Time) []byte {
	out = append(out, flagIf(state.Token != 0, flagToken)|flagIf(!state.Received.IsZero(), flagReceived))
	out = binary.AppendVarint(appendTime(out, state.Due, base), int64(state.Attempts))
	if state.Token != 0 {
		out = binary.BigEndian.AppendUint64(out, state.Token)
	}
	if !state.Received.IsZero() {
		out = appendTime(out, state.Received, state.Due)
	}
	return out
}

// fields reads such a run. Once a field is missing, damaged is set and the rest are zero.
type fields struct {
	rest    []byte
	damaged bool
}

func (f *fields) fixed(size int) []byte {
	field := make([]byte, size)
	n := copy(field, f.rest)
	f.rest, f.damaged = f.rest[n:], f.damaged || n < size
	return field
}

func (f *fields) byte() byte { return f.fixed(1)[0] }

func (f *fields) number() int64 {
	n, size := binary.Varint(f.rest)
	if size <= 0 {
		f.rest, f.damaged = nil, true
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

func (f *fields) size() int {
	n := f.number()
	if n < 0 || n > math.MaxInt32 {
		f.damaged = true
		return 0
	}
	return int(n)
}

func (f *fields) time(base time.Time) time.Time {
	return time.UnixMilli(clampMillis(base) + f.number())
}

func (f *fields) state(base time.Time) store.State {
	flags := f.byte()
	state := store.State{Due: f.time(base), Attempts: int(f.number())}
	if flags&flagToken != 0 {
		state.Token = binary.BigEndian.Uint64(f.fixed(8))
	}
	if flags&flagReceived != 0 {
		state.Received = f.time(state.Due)
	}
	return state
}
