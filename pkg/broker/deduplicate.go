package broker

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// firstSend fixes a message's identity and recipients before it is stored. A repeat stores the same
// entries again, which completes a first try that failed half way and otherwise changes nothing.
type firstSend struct {
	Entry     model.ID   `json:"entry"`
	MessageID string     `json:"messageId"`
	OrderKey  string     `json:"orderKey,omitempty"`
	LiteTopic string     `json:"liteTopic,omitempty"`
	Sent      time.Time  `json:"sent"`
	Due       time.Time  `json:"due"`
	Expires   time.Time  `json:"expires"`
	Lanes     []model.ID `json:"lanes"`
	Held      bool       `json:"held,omitempty"`
}

func (f *firstSend) Expiry() time.Time { return f.Sent.Add(model.DeduplicationWindow) }

// reroute gives a publish that stored nothing the recipients that it has now. No backfill can have
// found it for those whose filters have changed since.
func (f *firstSend) reroute(ctx context.Context, log *lane.Log, lanes []model.ID) error {
	if log == nil || f.Held || slices.Equal(f.Lanes, lanes) {
		return nil
	}
	never, err := log.NeverHad(ctx, f.Entry, model.Message{Sent: f.Sent, Due: f.Due, Expires: f.Expires})
	if never {
		f.Lanes = lanes
	}
	return err
}

// deduplicate makes each draft with a deduplication id the message that first had that id. Log is
// nil for a queue.
func (b *Broker) deduplicate(ctx context.Context, to model.ID, log *lane.Log, batch []outgoing, now time.Time) error {
	var firsts []*outgoing
next:
	for i := range batch {
		out := &batch[i]
		if out.draft.DeduplicationID == "" || out.owed {
			continue
		}
		for _, first := range firsts {
			if first.draft.DeduplicationID == out.draft.DeduplicationID {
				out.twin = first
				continue next
			}
		}
		firsts = append(firsts, out)
	}
	if len(firsts) == 0 {
		return nil
	}
	return parallel.Each(len(firsts), func(i int) error {
		out, m := firsts[i], &firsts[i].message
		mine := &firstSend{out.id, m.ID, m.OrderKey, m.LiteTopic, m.Sent.UTC(), m.Due.UTC(), m.Expires.UTC(), out.lanes, out.held}
		first, err := b.firstSends.Update(ctx, to.String()+"/"+out.draft.DeduplicationID, catalog.SoleRecord, func(first *firstSend) (*firstSend, error) {
			if first == nil {
				return mine, nil
			}
			return first, first.reroute(ctx, log, mine.Lanes)
		})
		if err != nil {
			return err
		}
		out.result.Duplicate = first.Entry != out.id
		out.id, out.lanes, out.held = first.Entry, first.Lanes, first.Held
		// The margin covers a repeat that is slow, or comes through an instance whose clock is behind.
		out.repeatUntil = model.Later(now, first.Expiry()).Add(time.Minute)
		m.ID, m.OrderKey, m.LiteTopic = first.MessageID, first.OrderKey, first.LiteTopic
		if m.RetainedFrom.Equal(m.Sent) {
			m.RetainedFrom = first.Sent
		}
		// What this try is the first to store gets a full retention, or it might be stored already expired.
		m.Sent, m.Due, m.Expires = first.Sent, first.Due, model.Later(m.Expires, first.Expires)
		return nil
	})
}
