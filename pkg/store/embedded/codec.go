package embedded

import (
	"encoding/binary"
	"fmt"

	"github.com/kurir-mq/kurir/pkg/model"
)

// A stored value is a run of fields: bytes, varints, IDs and length-prefixed strings. A reader
// ignores what follows the fields that it knows, so a later version can add some at the end.

var errBadValue = fmt.Errorf("%w: a stored value cannot be read", ErrDamaged)

func appendNumbers(out []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		out = binary.AppendVarint(out, n)
	}
	return out
}

func appendText[T string | []byte](out []byte, text T) []byte {
	return append(binary.AppendVarint(out, int64(len(text))), text...)
}

func appendFlag(out []byte, set bool) []byte {
	if set {
		return append(out, 1)
	}
	return append(out, 0)
}

// decoder reads fields. Once one is missing or out of range, err is set and the rest are zero.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) require(ok bool) bool {
	if !ok {
		d.rest, d.err = nil, errBadValue
	}
	return ok
}

// take returns the next n bytes, without copying them.
func (d *decoder) take(n int64) []byte {
	if !d.require(n >= 0 && n <= int64(len(d.rest))) || n == 0 {
		return nil
	}
	field := d.rest[:n:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if !d.require(size > 0) {
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// addedNumber reads a number that older values lack, which then is 0.
func (d *decoder) addedNumber() int64 {
	if len(d.rest) == 0 {
		return 0
	}
	return d.number()
}

// byteIn reads a byte that must be from low to high.
func (d *decoder) byteIn(low, high byte) byte {
	field := d.take(1)
	if !d.require(field != nil && field[0] >= low && field[0] <= high) {
		return low
	}
	return field[0]
}

func (d *decoder) flag() bool { return d.byteIn(0, 1) == 1 }

func (d *decoder) bytes() []byte { return d.take(d.number()) }

func (d *decoder) id() (id model.ID) {
	copy(id[:], d.take(int64(idSize)))
	return id
}

func (d *decoder) uint64() uint64 {
	if field := d.take(8); field != nil {
		return binary.BigEndian.Uint64(field)
	}
	return 0
}
