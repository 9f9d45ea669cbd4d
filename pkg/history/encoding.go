package history

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

var errDamaged = errors.New("a record of history is damaged, or of a newer format")

// Every stored value starts with one of these, and then the time when its retention starts.
const (
	plainValue    = 1
	deflatedValue = 2
)

// deflateFrom is the size at which a value nears a second write unit on DynamoDB.
const deflateFrom = 800

var deflaters = sync.Pool{New: func() any {
	deflater, _ := flate.NewWriter(nil, flate.DefaultCompression) // the level is valid
	return deflater
}}

// wrap returns a stored value. Only a shared store bills by size; the other compresses by itself.
func (h *History) wrap(last int64, body []byte) []byte {
	if len(body) < deflateFrom || !h.store.Shared() {
		return append(binary.AppendVarint([]byte{plainValue}, last), body...)
	}
	value := bytes.NewBuffer(binary.AppendVarint([]byte{deflatedValue}, last))
	deflater := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(deflater)
	deflater.Reset(value)
	_, _ = deflater.Write(body) // a buffer takes everything
	_ = deflater.Close()
	return value.Bytes()
}

// lastOf returns when a stored value's retention starts.
func lastOf(value []byte) (last int64, err error) {
	d := decoder{rest: value}
	d.take(1)
	return d.number(), d.err
}

// unwrap undoes wrap.
func unwrap(value []byte) (last int64, body *decoder) {
	d := &decoder{rest: value}
	format, last := d.take(1)[0], d.number()
	switch {
	case d.err != nil || format == plainValue:
	case format == deflatedValue:
		d.rest, d.err = io.ReadAll(flate.NewReader(bytes.NewReader(d.rest)))
	default:
		d.err = errDamaged
	}
	return last, d
}

// encoder writes numbers as zigzag varints, and a text or a list after its length.
type encoder []byte

func (e *encoder) number(n int64) { *e = binary.AppendVarint(*e, n) }

func (e *encoder) count(n int) { *e = binary.AppendUvarint(*e, uint64(n)) }

func (e *encoder) raw(b []byte) { *e = append(*e, b...) }

func (e *encoder) subject(s subject) { *e = binary.BigEndian.AppendUint64(*e, uint64(s)) }

func (e *encoder) text(s string) {
	e.count(len(s))
	*e = append(*e, s...)
}

// decoder reads what an encoder wrote. After an error it returns zeros.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail() { d.rest, d.err = nil, errDamaged }

func (d *decoder) number() int64 {
	n := d.unsigned()
	return int64(n>>1) ^ -int64(n&1)
}

func (d *decoder) unsigned() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// count reads the length of something whose elements take at least a byte each.
func (d *decoder) count() int {
	n := d.unsigned()
	if n > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail()
		return make([]byte, n)
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) subject() subject { return subject(binary.BigEndian.Uint64(d.take(8))) }

func (d *decoder) text() string { return string(d.take(d.count())) }

// table numbers the values of a record from 0. An encoder writes a value's number and, if that is
// new, the value after it.
type table[T comparable] map[T]int

func (t table[T]) write(e *encoder, value T, writeValue func()) {
	n, known := t[value]
	if !known {
		n = len(t)
		t[value] = n
	}
	e.count(n)
	if !known {
		writeValue()
	}
}

// readListed undoes table.write. Known holds the values so far.
func readListed[T any](d *decoder, known *[]T, readValue func() T) T {
	n := d.unsigned()
	if n < uint64(len(*known)) {
		return (*known)[n]
	}
	if n > uint64(len(*known)) {
		d.fail()
	}
	value := readValue()
	*known = append(*known, value)
	return value
}
