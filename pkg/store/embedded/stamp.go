package embedded

import "github.com/cockroachdb/pebble/v2"

// stamp is an offset that is remembered until a time. As a counter it is the key's next offset. As
// a guard it is that of an entry which was deleted and must not be appended again.
type stamp struct {
	expires millis
	offset  int64
}

// readStamp returns the stamp at key, or the zero stamp.
func readStamp(from pebble.Reader, key []byte) (stamp, error) {
	value, err := read(from, key)
	if value == nil {
		return stamp{}, err
	}
	d := decoder{rest: value}
	s := stamp{expires: d.number(), offset: d.number()}
	return s, d.err
}

func (t *tx) setStamp(l *lane, kind perishable, key []byte, s stamp) {
	l.expects(kind, s.expires)
	t.set(key, appendNumbers(t.scratch(), s.expires, s.offset))
}
