// Package history remembers what became of a topic's messages, for longer than they are retained.
//
// Outcomes gather in memory and are written in batches, so a crash loses the last of them. A reader
// therefore trusts a record only for how a delivery ended. Whether one is still under way it asks the
// subscription's lanes, and if they do not have the message either, its state is Unknown.
//
// The package does not check who is asking: package inspect does.
package history

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/fnv"
	"log/slog"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// History records and reads the history of a store's topics. A process has one for each store.
type History struct {
	store   store.Store
	catalog *catalog.Catalog
	lanes   *lane.Keeper
	now     func() time.Time
	log     *slog.Logger

	unwritten unwritten
	ring      *catalog.Table[ringPage]
}

// New returns a History that watches the given lanes. It does not touch the store.
func New(s store.Store, c *catalog.Catalog, lanes *lane.Keeper, now func() time.Time, log *slog.Logger) *History {
	h := &History{
		store: s, catalog: c, lanes: lanes, now: now, log: log,
		unwritten: unwritten{batches: map[model.ID]*batch{}, added: make(chan struct{}, 1), writing: make(chan struct{}, 1)},
		ring:      catalog.NewTable[ringPage](c, "push-attempts"),
	}
	lanes.Watch(h.moved)
	return h
}

// History is kept in logs of its own. Their IDs, like the keys below, are the stored format.

func logID(kind string, owner []byte) model.ID {
	sum := sha256.Sum256(append([]byte(kind), owner...))
	return model.ID(sum[:len(model.ID{})])
}

// trailLog holds a topic's records, by the time of their newest message.
func trailLog(topic model.ID) model.ID { return logID("history/trails/", topic[:]) }

// cancelledLog is a trailLog for the held messages that were cancelled. They have the times for which
// they were held, up to a year ahead, and would fill the first pages of every list.
func cancelledLog(topic model.ID) model.ID { return logID("history/cancelled/", topic[:]) }

// failureLog holds a subscription's failed attempts, by the time when they were written.
func failureLog(sub model.ID) model.ID { return logID("history/failures/", sub[:]) }

// nameLog holds the ids that an account's senders gave their messages, by hash.
func nameLog(account string) model.ID { return logID("history/names/", []byte(account)) }

// A log is sorted by the time in its IDs, and is read upwards only. History gives it any number as
// that time, and counts real times backwards so that the newest comes first.
const lastPlace = 1<<47 - 2

func backwards(ms int64) int64 { return lastPlace - min(max(ms, 0), lastPlace) }

// idAt returns a new ID at a place in a log. Of those that a process makes there, the later sorts first.
func idAt(place int64) model.ID {
	id := model.NewID(time.UnixMilli(place))
	binary.BigEndian.PutUint32(id[6:], ^binary.BigEndian.Uint32(id[6:]))
	return id
}

// between reads the places from low to high, both included.
func between(log model.ID, low, high int64) store.LogRead {
	return store.LogRead{
		Log: log, From: time.UnixMilli(low), To: time.UnixMilli(high + 1),
		Page: store.Page{Limit: 100, MaxBytes: 128 << 10},
	}
}

// stemSize is how much of a message's first ID all its copies share: see model.ID.Derive.
const stemSize = model.StemBytes

// tail is the rest of an entry's ID, which tells one copy of a message from another.
type tail [len(model.ID{}) - stemSize]byte

func tailOf(id model.ID) tail { return tail(id[stemSize:]) }

func (t tail) on(id model.ID) model.ID {
	copy(id[stemSize:], t[:])
	return id
}

// keyOf returns what history files a message under, given any copy of it. That is the message's id,
// unless the sender chose it.
func keyOf(entry model.ID, messageID string) (key model.ID, sendersOwn bool) {
	if len(messageID) == 2*len(entry) {
		if id, err := model.ParseID(messageID); err == nil && tailOf(entry).on(id) == entry {
			return id, false
		}
	}
	return tail(binary.BigEndian.AppendUint64(nil, hash(messageID))[2:]).on(entry), true
}

// hash takes no notice of letter case.
func hash(text string) uint64 {
	sum := fnv.New64a()
	sum.Write([]byte(strings.ToUpper(text)))
	return sum.Sum64()
}

// subject stands for a subscription, by the end of its ID, or for a set of tags.
type subject uint64

func subjectOf(sub model.ID) subject { return subject(binary.BigEndian.Uint64(sub[8:])) }
