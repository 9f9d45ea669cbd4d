package dynamo

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kurir-mq/kurir/pkg/store"
)

// Attribute names are billed, so they are short. Expressions spell them out; none is a reserved word.
const (
	attrPartition = "p"
	attrSort      = "s"
	attrShard     = "q" // the index's partition key
	attrRow       = "d" // the index's sort key
	attrTTL       = "z" // seconds; other times are milliseconds
	attrExpires   = "x"
	attrVersion   = "v" // the nonce of the last write
	attrPrevious  = "u" // the nonces of the writes before it

	attrDue      = "du"
	attrPriority = "pr"
	attrToken    = "t" // absent on a tombstone
	attrAttempts = "c"
	attrReceived = "rc"
	attrNote     = "j"

	attrAppend = "a" // the nonce of the write that appended the entry
	attrRepeat = "r" // RepeatUntil; on a removed log entry, its former expiry
	attrLinger = "l" // seconds that a tombstone needs beyond the usual, to reach RepeatUntil
	attrArmed  = "w" // the lane, on the writes that ArmedFilter selects

	attrBytes = "b" // a payload, a chunk of one, or a record's value
	attrBody  = "o" // where a payload is kept apart
	attrSize  = "y" // and its length

	attrKey     = "k"
	attrRelay   = "e"
	attrRelayed = "re" // attrRelay, once a change of the entry must not reach the relay
	attrNumber  = "n"  // an offset, a counter, a lane's expired entries or the format
	attrCounted = "ct" // the expiry up to which a lane's expired entries are counted

	attrFloor     = "f"
	attrHorizon   = "h"
	attrBump      = "g"
	attrOverrides = "m"
)

type value = types.AttributeValue

// item is a DynamoDB item. A missing attribute reads as its zero value.
type item map[string]value

func number(n int64) value { return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)} }

func unsigned(n uint64) value { return &types.AttributeValueMemberN{Value: strconv.FormatUint(n, 10)} }

func millis(t time.Time) value { return number(clampMillis(t)) }

func clampMillis(t time.Time) int64 { return min(max(t.UnixMilli(), 0), store.Never.UnixMilli()) }

// reached compares in whole milliseconds, as the stored conditions do.
func reached(t, now time.Time) bool { return t.UnixMilli() <= now.UnixMilli() }

// grace keeps an item past its expiry, for late retries and for callers whose clocks are behind.
const grace = 10 * time.Minute

// ttlFor returns the TTL for an item that is needed until t.
func ttlFor(t time.Time) int64 { return t.Add(grace).Unix() + 1 }

func removeAfter(t time.Time) value { return number(ttlFor(t)) }

// blob returns nil, which a write takes as "no such attribute", for no bytes.
func blob[T ~string | ~[]byte](b T) value {
	if len(b) == 0 {
		return nil
	}
	return &types.AttributeValueMemberB{Value: []byte(b)}
}

// optional returns nil for the zero time.
func optional(t time.Time) value {
	if t.IsZero() {
		return nil
	}
	return millis(t)
}

func (it item) has(name string) bool { return it[name] != nil }

func (it item) bytes(name string) []byte {
	if b, ok := it[name].(*types.AttributeValueMemberB); ok {
		return b.Value
	}
	return nil
}

func (it item) string(name string) string { return string(it.bytes(name)) }

func (it item) digits(name string) string {
	if n, ok := it[name].(*types.AttributeValueMemberN); ok {
		return n.Value
	}
	return ""
}

func (it item) int(name string) int64 {
	n, _ := strconv.ParseInt(it.digits(name), 10, 64)
	return n
}

func (it item) time(name string) time.Time {
	if !it.has(name) {
		return time.Time{}
	}
	return time.UnixMilli(it.int(name))
}

func (it item) key() key { return key{it.string(attrPartition), it.string(attrSort)} }

// expired reports whether the item has an expiry that has come.
func (it item) expired(now time.Time) bool {
	return it.has(attrExpires) && reached(it.time(attrExpires), now)
}

// compact drops the attributes that are nil.
func (it item) compact() item {
	for name, v := range it {
		if v == nil {
			delete(it, name)
		}
	}
	return it
}

const nonceSize = 8

// newNonce returns a value that tells one write from all others.
func newNonce() string {
	return string(binary.BigEndian.AppendUint64(nil, rand.Uint64()|1)) //nolint:gosec // needs to be unique, not secret
}

// wroteBy reports whether one of the item's last writes had the nonce.
func (it item) wroteBy(nonce string) bool {
	return strings.Contains(it.string(attrVersion)+it.string(attrPrevious), nonce)
}

func stateItem(state store.State) item {
	return item{
		attrDue:      millis(state.Due),
		attrPriority: number(int64(state.Priority)),
		attrToken:    unsigned(state.Token),
		attrAttempts: number(int64(state.Attempts)),
		attrReceived: optional(state.Received),
		attrNote:     blob(state.Note),
	}
}

func (it item) state() store.State {
	token, _ := strconv.ParseUint(it.digits(attrToken), 10, 64)
	return store.State{
		Due:      it.time(attrDue),
		Priority: uint8(it.int(attrPriority)),
		Token:    token,
		Attempts: int(it.int(attrAttempts)),
		Received: it.time(attrReceived),
		Note:     it.bytes(attrNote),
	}
}

// asStored returns the state as a read would.
func asStored(state store.State) store.State {
	state.Note = append([]byte(nil), state.Note...)
	return stateItem(state).state()
}
