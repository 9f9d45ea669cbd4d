package status

import (
	"time"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Published shows a message of a topic's history.
func Published(s history.Summary) wire.Published {
	shown := wire.Published{ID: s.ID, SentAt: s.Sent.UTC(), Tag: s.Tag, DeduplicationID: s.DeduplicationID, Held: s.Held, Cancelled: s.Cancelled}
	if s.Due.After(s.Sent) {
		shown.DueAt = s.Due.UTC()
	}
	return shown
}

// Story shows what became of a message.
func Story(s *history.Story) wire.Story {
	shown := wire.Story{Published: Published(s.Summary), Deliveries: make([]wire.Delivery, len(s.Deliveries))}
	if s.Message != nil {
		state := model.Active
		if s.Held {
			state = model.Held
		} else if s.Message.Due.After(time.Now()) {
			state = model.Delayed
		}
		shown.Message = new(translate.Message(model.Delivery{Message: *s.Message, State: state, Visible: s.Message.Due}))
	}
	for i, d := range s.Deliveries {
		shown.Deliveries[i] = Delivery(d)
	}
	return shown
}

// Delivery shows what became of a message for one subscription.
func Delivery(d history.Delivery) wire.Delivery {
	shown := wire.Delivery{
		Subscription: d.Subscription, MessageID: d.Message.ID, SentAt: d.Message.Sent.UTC(), Tag: d.Message.Tag, State: string(d.State),
		Attempts: make([]wire.Attempt, len(d.Attempts)), AttemptCount: d.AttemptCount, NextTry: d.NextTry.UTC(), Reason: d.Reason,
	}
	for i, attempt := range d.Attempts {
		shown.Attempts[i] = Attempt(attempt)
	}
	for _, move := range d.Moves {
		shown.Moves = append(shown.Moves, wire.Move{At: move.At.UTC(), Kind: string(move.Fate)})
	}
	return shown
}
