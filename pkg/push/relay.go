package push

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A relay list is stored as relayVersion, then the last recipientSize bytes of each subscription's ID.
const (
	relayVersion  = 1
	recipientSize = 8
)

// Record is a log entry as a store's change stream reports it.
type Record struct {
	Log   model.ID
	Entry store.LogEntry
}

func recipient(sub *model.Subscription) []byte { return sub.ID[len(sub.ID)-recipientSize:] }

func appendRecipient(list []byte, sub *model.Subscription) []byte {
	if len(list) == 0 {
		list = []byte{relayVersion}
	}
	return append(list, recipient(sub)...)
}

// Relay tries those of the records' pushes that it may, and stores in its backlog whatever does not
// arrive at once. It returns the most messages that it stored in one backlog, and for each record nil
// or the store's failure, after which the record must be relayed again.
func (p *Pusher) Relay(ctx context.Context, records []Record) (stored int, failures []error) {
	failures = make([]error, len(records))
	parcels := map[model.ID]*parcel{}
	for i := range records {
		failures[i] = p.sort(ctx, &records[i], i, parcels)
	}
	for _, part := range parcels {
		part.err = p.prepare(ctx, part)
	}
	p.spendLentRates(ctx, slices.Collect(maps.Values(parcels)))
	var tried, untried []*parcel
	for _, part := range parcels {
		if part.via != nil {
			tried = append(tried, part)
		} else if part.err == nil && part.backlog != nil {
			untried = append(untried, part)
		}
	}

	// Equal parts, so that the endpoints that hang leave the others theirs.
	most := min(max(p.scheduler.limits[prompt]/max(len(tried), 1), 1), defaultConcurrency)
	ended := make(chan *parcel, len(tried))
	for _, part := range tried {
		go func() {
			p.tryAtOnce(ctx, part, most)
			ended <- part
		}()
	}
	p.finishParcels(ctx, untried)
	// The parcels that end during one write share the next.
	for left := len(tried); left > 0; {
		together := []*parcel{<-ended}
		for len(ended) > 0 {
			together = append(together, <-ended)
		}
		p.finishParcels(ctx, together)
		left -= len(together)
	}

	for _, part := range parcels {
		stored = max(stored, part.stored)
		for n, i := range part.records {
			if part.err != nil && !part.attempts[n].delivered() {
				failures[i] = cmp.Or(failures[i], part.err)
			}
		}
	}
	return stored, failures
}

// sort adds the record to the parcel of each of its recipients that still exists.
func (p *Pusher) sort(ctx context.Context, record *Record, index int, parcels map[model.ID]*parcel) error {
	list := p.history.Relayed(ctx, record.Log, &record.Entry)
	if len(list) == 0 {
		return nil
	}
	if list[0] != relayVersion || len(list)%recipientSize != 1 {
		return fmt.Errorf("the recipients of the log entry %s are in a format that this version does not know", record.Entry.ID)
	}
	logged := lane.Open(store.Entry{Ref: record.Entry.Ref, Payload: record.Entry.Payload})
	logged.Message.Expires = cmp.Or(record.Entry.Expires, logged.Message.Expires)
	subs, err := p.catalog.Subscriptions.All(ctx, record.Log.String())
	if err != nil {
		return err
	}
	for wanted := range slices.Chunk(list[1:], recipientSize) {
		i := slices.IndexFunc(subs, func(sub *model.Subscription) bool { return slices.Equal(recipient(sub), wanted) })
		if i < 0 {
			continue
		}
		part := parcels[subs[i].ID]
		if part == nil {
			part = &parcel{sub: subs[i]}
			parcels[part.sub.ID] = part
		}
		a := newAttempt(logged)
		a.push.Postponed = true
		part.attempts = append(part.attempts, a)
		part.records = append(part.records, index)
	}
	return nil
}

// finishParcels stores what the parcels have not delivered, and records their outcomes.
func (p *Pusher) finishParcels(ctx context.Context, parcels []*parcel) {
	err := p.storeUndelivered(ctx, parcels)
	_ = parallel.Each(len(parcels), func(i int) error {
		p.finishParcel(ctx, parcels[i], err)
		return nil
	})
}

// storeUndelivered makes one append for all the backlogs. The store then keeps each body once, and
// packs each backlog's entries.
func (p *Pusher) storeUndelivered(ctx context.Context, parcels []*parcel) error {
	var items []store.Item
	var tasks []agenda.Task
	// A stream may give one message twice, so an item belongs to a record and not to an ID.
	itemOf := map[int]int{}
	for _, part := range parcels {
		for n, a := range part.attempts {
			if a.push.Failure != nil {
				a.Token, a.Received = lane.NewToken(), a.note.Last.At
			}
			if a.delivered() || a.dead() {
				continue
			}
			item := part.backlog.Copied(&a.Entry)
			item.Targets[0].State = a.State
			part.stored++
			if i, shared := itemOf[part.records[n]]; shared {
				items[i].Targets = append(items[i].Targets, item.Targets...)
			} else {
				itemOf[part.records[n]], items = len(items), append(items, item)
			}
		}
		if part.stored > 0 {
			tasks = append(tasks, Task(part.sub))
		}
	}
	if len(items) == 0 {
		return nil
	}
	if err := p.lanes.PutOnce(ctx, items); err != nil {
		return err
	}
	return p.agenda.Arm(ctx, p.now(), tasks...)
}
