// Package room bounds the memory that messages take on their way through the broker, and shares it
// among accounts.
package room

import (
	"context"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/share"
)

const (
	// answerBytes is how much of one account's messages may be between the store and their readers.
	answerBytes = 128 << 20
	// fanOutEntries is how many entries its publishes may be making at once. A small request can make thousands.
	fanOutEntries = 100_000
	// leastWait lets a burst through. Once an account's requests have waited for half of it, this is
	// no burst, and those that have no wait of their own are refused at once.
	leastWait = time.Second
)

// Rooms holds what all of a process's requests share.
type Rooms struct {
	// BytesBack is the size at which a receive or a page stops growing.
	BytesBack int

	answers, fanOut *share.Pool
	metrics         metric.Recorder
}

// New returns empty rooms.
func New(bytesBack int, metrics metric.Recorder) *Rooms {
	return &Rooms{
		BytesBack: bytesBack, metrics: metrics,
		answers: share.Of(answerBytes), fanOut: share.Of(fanOutEntries),
	}
}

type answerKey struct{}

// answer is the room that one request keeps, all of it for its caller's account.
type answer struct {
	mu      sync.Mutex
	account string
	bytes   int64
}

// Answering returns a context in which receives and pages take room before they read anything.
// What they return keeps its room until answered is called.
func (r *Rooms) Answering(ctx context.Context) (_ context.Context, answered func()) {
	kept := new(answer)
	return context.WithValue(ctx, answerKey{}, kept), func() {
		kept.mu.Lock()
		defer kept.mu.Unlock()
		r.answers.Give(kept.account, kept.bytes)
		kept.bytes = 0
	}
}

// Reservation is room for messages whose size is not known yet. The zero value holds none.
type Reservation struct {
	rooms   *Rooms
	kept    *answer
	account string
	bytes   int64
}

// Reserve takes room for an answer of so many messages, with bodies of up to maxBytes.
func (r *Rooms) Reserve(ctx context.Context, account string, messages, maxBytes int, until time.Time) (Reservation, error) {
	kept, answering := ctx.Value(answerKey{}).(*answer)
	if !answering {
		return Reservation{}, nil
	}
	bytes := int64(min(messages*maxBytes+model.MaxMetadataBytes, r.BytesBack))
	if !r.enter(ctx, r.answers, bytes, account, until) {
		return Reservation{}, model.Errorf(model.Busy, "too many messages are on their way to other readers; try again")
	}
	return Reservation{r, kept, account, bytes}, nil
}

// Keep gives back the room that the messages did not need.
func (r Reservation) Keep(size int) {
	if r.kept == nil {
		return
	}
	needed := min(int64(size), r.bytes)
	r.rooms.answers.Give(r.account, r.bytes-needed)
	r.kept.mu.Lock()
	defer r.kept.mu.Unlock()
	r.kept.account, r.kept.bytes = r.account, r.kept.bytes+needed
}

// FanOut takes room for the entries of one publish, until leave is called.
func (r *Rooms) FanOut(ctx context.Context, account string, entries int) (leave func(), err error) {
	if !r.enter(ctx, r.fanOut, int64(entries), account, time.Time{}) {
		return nil, model.Errorf(model.Busy, "too many messages are being published at once; try again")
	}
	return func() { r.fanOut.Give(account, int64(entries)) }, nil
}

// enter takes n of a room. It waits until the given time, or for leastWait if that is longer.
func (r *Rooms) enter(ctx context.Context, room *share.Pool, n int64, account string, until time.Time) bool {
	if room.TryTake(account, n) {
		return true
	}
	ownWait := time.Until(until)
	hopeless := ownWait <= 0 && room.Waited(account) > leastWait/2
	ctx, cancel := context.WithTimeout(ctx, max(leastWait, ownWait))
	defer cancel()
	if hopeless || room.Take(ctx, account, n) != nil {
		r.metrics.Add(account, metric.Refused, 1)
		return false
	}
	return true
}
