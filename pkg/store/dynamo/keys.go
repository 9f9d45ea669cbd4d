package dynamo

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// The first byte of a partition key says what the item is.
const (
	kindEntry    = "e" // lanes table
	kindLine     = "k"
	kindPack     = "p"
	kindShape    = "s"
	kindLog      = "l" // logs table
	kindLogLine  = "L" // data table
	kindBody     = "b"
	kindManifest = "m"
	kindCounter  = "c"
	kindOffset   = "o"
	kindLoad     = "w"
	kindBookmark = "K"
	kindRecord   = "r"
	kindFormat   = "f"
)

const (
	idSize       = len(model.ID{})
	positionSize = 8 + idSize
	// only is the sort key of an item that is alone in its partition, and of a line's head.
	only = "\x00"
	// pastAll sorts after every position, ID and row.
	pastAll = "\xff"
)

// key is a primary key: two byte strings.
type key struct{ partition, sort string }

var formatKey = key{kindFormat, only}

func (k key) item() item { return item{attrPartition: blob(k.partition), attrSort: blob(k.sort)} }

func raw(id model.ID) string { return string(id[:]) }

// idAt reads the ID that starts at the given byte, or as much of it as there is.
func idAt(s string, start int) (id model.ID) {
	copy(id[:], s[min(start, len(s)):])
	return id
}

// position orders the entries of a line.
func position(offset int64, id model.ID) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(offset))) + raw(id)
}

func entryKey(lane model.ID, ref store.Ref) key {
	if ref.Key == "" {
		return key{kindEntry + raw(lane) + raw(ref.ID), only}
	}
	return key{headKey(lane, ref.Key).partition, position(ref.Offset, ref.ID)}
}

func headKey(lane model.ID, lineKey string) key { return key{kindLine + raw(lane) + lineKey, only} }

func (k key) inLine() bool { return k.partition[:1] == kindLine }

func (k key) isHead() bool { return k.inLine() && k.sort == only }

// ref is the inverse of entryKey. For a head it gives only the Key.
func (k key) ref() store.Ref {
	if !k.inLine() {
		return store.Ref{ID: idAt(k.partition, 1+idSize)}
	}
	ref := store.Ref{Key: k.partition[1+idSize:]}
	if len(k.sort) == positionSize {
		ref.Offset = int64(binary.BigEndian.Uint64([]byte(k.sort)))
		ref.ID = idAt(k.sort, 8)
	}
	return ref
}

// A lane has two sets of index partitions.
const (
	// claimSide lists the entries that have no key, packs, and the heads of lines.
	claimSide = "c"
	// lineSide lists the entries that are in lines, for Scan and Count.
	lineSide = "k"
)

func shardKey(lane model.ID, side string, shard int) string {
	return raw(lane) + side + string([]byte{byte(shard)})
}

// row is what the index says about an item. It may be out of date.
type row struct {
	key key
	// sort holds the fields below, in their order.
	sort     string
	priority uint8
	due      time.Time
	id       model.ID
	// received is set for a head if it has overrides.
	received bool
	expires  time.Time
	version  string
	// firstDue is the earliest due time that the entry has had. Zero stands for usualFirstDue.
	firstDue time.Time
}

// usualFirstDue is the firstDue of a row that does not end with one.
func (r row) usualFirstDue() time.Time {
	if !r.received {
		return r.due
	}
	return model.Earlier(r.due, r.id.Time())
}

const (
	timeSize = 6
	rowSize  = 1 + timeSize + idSize + 1 + timeSize + nonceSize
)

func (r row) encode() string {
	received := "\x00"
	if r.received {
		received = "\x01"
	}
	sort := rowsFrom(r.priority) + packTime(r.due) + raw(r.id) + received + packTime(r.expires) + r.version
	if r.firstDue.IsZero() || packTime(r.firstDue) == packTime(r.usualFirstDue()) {
		return sort
	}
	return sort + packTime(r.firstDue)
}

func compareRows(a, b row) int { return strings.Compare(a.sort, b.sort) }

// rowsFrom sorts just before the rows of a priority.
func rowsFrom(priority uint8) string { return string([]byte{priority}) }

// parseRow reports false for a row of another kind.
func parseRow(it item) (row, bool) {
	sort := it.string(attrRow)
	if len(sort) < rowSize {
		return row{}, false
	}
	const flag = 1 + timeSize + idSize
	r := row{
		key:      it.key(),
		sort:     sort,
		priority: sort[0],
		due:      idAt(sort, 1).Time(),
		id:       idAt(sort, 1+timeSize),
		received: sort[flag]&1 != 0,
		expires:  idAt(sort, flag+1).Time(),
		version:  sort[rowSize-nonceSize : rowSize],
	}
	r.firstDue = r.usualFirstDue()
	if len(sort) >= rowSize+timeSize {
		r.firstDue = idAt(sort, rowSize).Time()
	}
	return r, true
}

// packTime returns the 48 bits that an ID of that time starts with.
func packTime(t time.Time) string {
	return raw(model.FirstID(model.Earlier(t, store.Never)))[:timeSize]
}
