package embedded

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
)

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
	s := d.stamp()
	return s, d.err
}

func (d *decoder) stamp() stamp { return stamp{expires: d.number(), offset: d.number()} }

func (t *tx) setStamp(l *lane, kind perishable, key []byte, s stamp) {
	l.expects(kind, s.expires)
	t.set(key, appendNumbers(t.scratch(), s.expires, s.offset))
}

// guard is a guard's whole value. Only a dump needs more than the stamp, for a store that finds a
// guard by its key. Older values end after the stamp.
type guard struct {
	stamp
	key   string
	ofLog bool
}

func (d *decoder) guard() guard {
	g := guard{stamp: d.stamp()}
	if len(d.rest) > 0 {
		g.key, g.ofLog = string(d.bytes()), d.flag()
	}
	return g
}

func (t *tx) setGuard(l *lane, id model.ID, g guard) {
	l.expects(perishableGuards, g.expires)
	value := appendText(appendNumbers(t.scratch(), g.expires, g.offset), g.key)
	t.set(sectionGuard.idKey(l.id, id), appendFlag(value, g.ofLog))
}
