package lane

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Fate is a way in which a subscription's message comes or goes, other than by a publish or a push.
type Fate string

// The fates.
const (
	Died     Fate = "dead-lettered"
	Redriven Fate = "redriven"
	Replayed Fate = "replayed"
	// Discarded is a purge or a cancel.
	Discarded Fate = "discarded"
)

// Moves are messages of one subscription that have met the same fate.
type Moves struct {
	Subscription *model.Meta
	Topic        model.ID
	TopicName    string
	Fate         Fate
	// At is when the move began.
	At    time.Time
	Moves []Move
}

// Move is one of Moves.
type Move struct {
	// Entry is the copy that has left its lane or, after a redrive or replay, the new one.
	Entry model.ID
	// Message must not be changed, nor kept.
	Message *model.Message
	// Reason says why a message died.
	Reason string
}

// Watch makes the Keeper tell watcher of all Moves, once they are stored. It is called before the
// Keeper is used.
func (k *Keeper) Watch(watcher func(context.Context, Moves)) {
	k.watchers = append(k.watchers, watcher)
}

// report tells the watchers of n moves, if the lane is a subscription's.
func (l *Lane) report(ctx context.Context, fate Fate, at time.Time, n int, move func(i int) Move) {
	if l.subscribed.IsZero() || n == 0 {
		return
	}
	moves := Moves{Subscription: l.owner, Topic: l.subscribed, TopicName: l.topicName, Fate: fate, At: at, Moves: make([]Move, n)}
	for i := range n {
		moves.Moves[i] = move(i)
	}
	for _, watcher := range l.keeper.watchers {
		watcher(ctx, moves)
	}
}

// Discard is Delete for entries that are purged or cancelled.
func (l *Lane) Discard(ctx context.Context, entries []Entry) ([]bool, error) {
	deleted, err := l.Delete(ctx, entries)
	if err != nil {
		return nil, err
	}
	var gone []Entry
	for i := range entries {
		if deleted[i] {
			gone = append(gone, entries[i])
		}
	}
	l.ReportDiscarded(ctx, gone, l.keeper.now())
	return deleted, nil
}

// ReportDiscarded tells the watchers of entries that went with their whole lane, at a given time.
func (l *Lane) ReportDiscarded(ctx context.Context, entries []Entry, at time.Time) {
	l.report(ctx, Discarded, at, len(entries), func(i int) Move { return Move{Entry: entries[i].ID, Message: &entries[i].Message} })
}
