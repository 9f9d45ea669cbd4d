package mns

import (
	"crypto/md5" //nolint:gosec // the protocol's digest
	"strconv"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
)

// writer builds a response. BenchmarkAnswer shows why it is not encoding/xml, which takes 2 to 4 times as long.
type writer struct {
	buffer []byte
	root   string
}

// begin starts the document over. Finish closes its root.
func (w *writer) begin(root string) {
	w.root = root
	w.buffer = append(append(w.buffer[:0], `<?xml version="1.0" encoding="UTF-8"?>`+"\n<"...), root...)
	w.raw(` xmlns="` + mnssign.Namespace + `">`)
}

func (w *writer) finish() []byte {
	if w.root != "" {
		w.close(w.root)
	}
	return w.buffer
}

func (w *writer) raw(text string) { w.buffer = append(w.buffer, text...) }

func (w *writer) open(name string) { w.buffer = append(append(append(w.buffer, '<'), name...), '>') }

func (w *writer) close(name string) {
	w.buffer = append(append(append(w.buffer, "</"...), name...), '>')
}

func (w *writer) text(name, value string) { w.bytes(name, []byte(value)) }

// optional writes nothing for an empty value.
func (w *writer) optional(name, value string) {
	if value != "" {
		w.text(name, value)
	}
}

// bytes writes an element of text. Characters that XML cannot carry become U+FFFD.
func (w *writer) bytes(name string, value []byte) {
	w.open(name)
	if len(value) == 0 {
		// The Python SDK fails on an element without a child, and reads this one as empty text.
		w.raw("<!---->")
	}
	for len(value) > 0 {
		n := plainPrefix(value)
		w.buffer, value = append(w.buffer, value[:n]...), value[n:]
		if len(value) > 0 {
			char, size := utf8.DecodeRune(value)
			w.char(char)
			value = value[size:]
		}
	}
	w.close(name)
}

func (w *writer) char(char rune) {
	switch {
	case char == '<':
		w.raw("&lt;")
	case char == '>':
		w.raw("&gt;")
	case char == '&':
		w.raw("&amp;")
	case char == '\r':
		w.raw("&#13;") // a parser would turn a bare one into a line feed
	case isXMLChar(char):
		w.buffer = utf8.AppendRune(w.buffer, char)
	default:
		w.buffer = utf8.AppendRune(w.buffer, utf8.RuneError)
	}
}

func (w *writer) number(name string, value int64) {
	w.open(name)
	w.buffer = strconv.AppendInt(w.buffer, value, 10)
	w.close(name)
}

func (w *writer) bodyMD5(text []byte) {
	sum := md5.Sum(text) //nolint:gosec // the protocol's digest
	w.open("MessageBodyMD5")
	w.buffer = model.AppendUpperHex(w.buffer, sum[:])
	w.close("MessageBodyMD5")
}

// isPlain is 1 for each byte that needs no escape. Numbers let eight be tested with one branch.
var isPlain = func() (table [256]byte) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		if c != '<' && c != '>' && c != '&' {
			table[c] = 1
		}
	}
	return table
}()

// plainPrefix counts the bytes of printable ASCII, needing no escape, that text starts with.
// Without the loop that takes eight at a time, BenchmarkAnswer takes a third longer.
func plainPrefix(text []byte) int {
	t := text
	for len(t) >= 8 && isPlain[t[0]]&isPlain[t[1]]&isPlain[t[2]]&isPlain[t[3]]&isPlain[t[4]]&isPlain[t[5]]&isPlain[t[6]]&isPlain[t[7]] == 1 {
		t = t[8:]
	}
	for len(t) > 0 && isPlain[t[0]] == 1 {
		t = t[1:]
	}
	return len(text) - len(t)
}

func isXMLChar(c rune) bool {
	return c >= ' ' && utf8.ValidRune(c) && c != 0xFFFE && c != 0xFFFF || c == '\t' || c == '\n' || c == '\r'
}

// carriable reports whether text is UTF-8 with only characters that XML allows.
func carriable(text []byte) bool {
	for {
		text = text[plainPrefix(text):]
		if len(text) == 0 {
			return true
		}
		char, size := utf8.DecodeRune(text)
		if !isXMLChar(char) || char == utf8.RuneError && size == 1 {
			return false
		}
		text = text[size:]
	}
}
