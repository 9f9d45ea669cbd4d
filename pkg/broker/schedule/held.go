package schedule

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// heldTask sends a resource's held messages. It has the ID of their lane.
const heldTask = "held"

// indexPause keeps a task from spinning on an index that still lists what it has sent.
const indexPause = 200 * time.Millisecond

// heldRecheck is how often a turn that waits for a message looks for a new one that is due sooner.
const heldRecheck = 400 * time.Millisecond

// firstPage is how many messages a task first asks for. Mostly few are due, and a shared store bills
// for as many as were asked for.
const firstPage = 16

// Arm sees that messages which have been put among a resource's held ones are sent. The first is due then.
func (s *Scheduler) Arm(ctx context.Context, to resource.Destination, first time.Time) error {
	return s.dir.Agenda.Arm(ctx, s.early(first), newTask(heldTask, s.dir.HeldOf(to).ID, addressOf(to)))
}

// ErrNotHeld says that a receipt is that of neither a held nor a half message.
var ErrNotHeld = errors.New("the receipt is not that of a held message")

// Cancel withdraws the held message that a receipt is for and returns it, or rolls a half message back.
func (s *Scheduler) Cancel(ctx context.Context, to resource.Destination, receipt string) (*lane.Entry, error) {
	held := s.dir.HeldOf(to)
	issued, err := held.Issued(ctx, receipt)
	if issued {
		return held.Withdraw(ctx, receipt)
	}
	if err != nil || to.Topic == nil {
		return nil, cmp.Or(err, ErrNotHeld)
	}
	halves := s.dir.Lanes.HalvesOf(to.Topic)
	issued, err = halves.Issued(ctx, receipt)
	if !issued {
		return nil, cmp.Or(err, ErrNotHeld)
	}
	return nil, halves.RollBack(ctx, receipt)
}

func (s *Scheduler) sendHeld(ctx context.Context, turn *agenda.Turn) (outcome agenda.Outcome, err error) {
	var at address
	if err := turn.Spec(&at); err != nil {
		return outcome, err
	}
	for {
		var held lane.Held
		for page, more := (store.Page{Limit: firstPage}), true; more; more = page.Cursor != "" {
			to, err := s.open(ctx, at)
			if to == nil {
				return agenda.Outcome{Finished: true}, err
			}
			held = s.dir.HeldOf(*to)
			var sent int
			if sent, page.Cursor, err = s.sendPage(ctx, *to, held, page); err != nil {
				return outcome, err
			}
			outcome.Worked = outcome.Worked || sent > 0
			page.Limit = min(8*page.Limit, model.MaxPage)
		}
		next, err := held.NextPending(ctx)
		if err != nil {
			return outcome, err
		}
		if s.await(ctx, turn, next, heldRecheck) {
			continue
		}
		outcome.Next = s.early(next)
		if !outcome.Worked && !next.After(s.dir.Now()) {
			outcome.Next = s.dir.Now().Add(indexPause)
		}
		return outcome, nil
	}
}

// duePage returns a page of the entries that are due. It begins no scan unless one is.
func (s *Scheduler) duePage(ctx context.Context, held lane.Held, page store.Page) ([]lane.Entry, string, error) {
	if err := ctx.Err(); err != nil {
		return nil, "", err
	}
	if page.Cursor == "" {
		if next, err := held.NextPending(ctx); err != nil || next.After(s.dir.Now()) {
			return nil, "", err
		}
	}
	page.MaxBytes = model.MaxBytesBack
	return held.Scan(ctx, page, true)
}

func (s *Scheduler) sendPage(ctx context.Context, to resource.Destination, held lane.Held, page store.Page) (sent int, next string, err error) {
	entries, next, err := s.duePage(ctx, held, page)
	if err == nil {
		entries, err = held.Take(ctx, entries)
	}
	if err == nil {
		err = s.sendTaken(ctx, to, held, entries, func(e *lane.Entry) model.ID { return e.ID })
	}
	return len(entries), next, err
}

// sendTaken sends entries under the IDs that idOf gives them, and deletes them.
func (s *Scheduler) sendTaken(ctx context.Context, to resource.Destination, held lane.Held, taken []lane.Entry, idOf func(*lane.Entry) model.ID) error {
	for entries := range slices.Chunk(taken, model.MaxBatch) {
		if err := ctx.Err(); err != nil {
			return err
		}
		messages := make([]Due, len(entries))
		for i := range entries {
			messages[i] = Due{idOf(&entries[i]), entries[i].Message, entries[i].HeldDeduplicationID()}
		}
		// A stop between the two steps would leave a repeat to a restart, which may come too late to be safe.
		finishing := context.WithoutCancel(ctx)
		if err := s.send(finishing, to, messages); err != nil {
			return err
		}
		if _, err := held.Delete(finishing, entries); err != nil {
			return err
		}
	}
	return nil
}
