package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// idleWait is how long a source must have nothing for a move to end. It is short for a move that
// follows too, since an interrupt waits for it.
const idleWait = 2 * time.Second

var errSameQueue = errors.New("the source and the target are the same queue")

// source is a queue that messages are moved out of.
type source interface {
	// Receive leases a batch, which is empty if nothing came in time.
	Receive(ctx context.Context, wait time.Duration) ([]wire.Message, error)
	// Delete fails unless every message is deleted.
	Delete(ctx context.Context, receipts []string) error
	// HandBack ends leases early. If it cannot, they run out.
	HandBack(ctx context.Context, receipts []string)
	Status(ctx context.Context) (wire.Status, error)
}

// mover moves messages in the order in which their source gives them, and deletes each only once
// the target has it.
type mover struct {
	from     source
	to       client.Queue
	follow   bool
	progress *progressbar.ProgressBar

	moved int
	// firstID is the target's id of the first message.
	firstID string
}

// run moves until the source has nothing to give or, if it follows, until ctx ends. Each round
// receives one batch, sends the one before and deletes the one before that, all at once.
func (m *mover) run(ctx context.Context) error {
	// An interrupt lets requests finish, so that it duplicates nothing and leaves nothing leased.
	lasting := context.WithoutCancel(ctx)
	var leased, stored []wire.Message
	for {
		idle := len(leased)+len(stored) == 0
		var next []wire.Message
		var receiveErr, deleteErr error
		var round sync.WaitGroup
		round.Go(func() { next, receiveErr = m.receive(lasting, idle) })
		round.Go(func() { deleteErr = m.delete(lasting, stored) })
		sent, sendErr := m.send(lasting, leased)
		round.Wait()
		stored, leased = leased[:sent], slices.Concat(leased[sent:], next)

		err := cmp.Or(sendErr, deleteErr, receiveErr)
		if err == nil && m.cameFromTarget(lasting, next) {
			err = errSameQueue
		}
		if err == nil && ctx.Err() == nil && (m.follow || !idle || len(next) > 0) {
			continue
		}
		err = errors.Join(err, m.delete(lasting, stored))
		if len(leased) > 0 {
			m.from.HandBack(lasting, receiptsOf(leased))
		}
		if m.follow {
			return err // an interrupt is how following ends
		}
		return cmp.Or(err, ctx.Err())
	}
}

// cameFromTarget finds out that two names or addresses lead to one queue, whose order a move would
// upset. Before anything is sent, it hands a message back to the target: only the queue that gave the
// receipt accepts it. A key that may only send cannot ask, and learns when its first message returns.
func (m *mover) cameFromTarget(ctx context.Context, batch []wire.Message) bool {
	if m.firstID != "" || len(batch) == 0 {
		return slices.ContainsFunc(batch, func(message wire.Message) bool { return message.ID == m.firstID })
	}
	results, err := m.to.Extend(ctx, wire.Extend{Receipts: receiptsOf(batch[:1]), Untried: true})
	return err == nil && results[0].Err() == nil
}

// receive waits only if nothing is under way: an order key gives no more until its batch is deleted.
func (m *mover) receive(ctx context.Context, idle bool) ([]wire.Message, error) {
	if !idle {
		return m.from.Receive(ctx, 0)
	}
	began := time.Now()
	batch, err := m.from.Receive(ctx, idleWait)
	if err == nil && len(batch) == 0 {
		time.Sleep(idleWait/2 - time.Since(began)) // MNS answers at once when it has too many long polls
	}
	return batch, err
}

func (m *mover) delete(ctx context.Context, stored []wire.Message) error {
	if len(stored) == 0 {
		return nil
	}
	if err := m.from.Delete(ctx, receiptsOf(stored)); err != nil {
		return fmt.Errorf("up to %s may now be in both queues: %w", messages(len(stored)), err)
	}
	return nil
}

// send returns how many messages, from the first on, the target is known to have.
func (m *mover) send(ctx context.Context, batch []wire.Message) (sent int, err error) {
	for most := len(batch); sent < len(batch); {
		drafts := draftsOf(batch[sent:min(sent+most, len(batch))])
		results, err := m.to.Send(ctx, drafts...)
		answered, _ := errors.AsType[*client.Error](err)
		switch {
		case err == nil:
			sent, m.moved, m.firstID = sent+len(drafts), m.moved+len(drafts), cmp.Or(m.firstID, results[0].ID)
			_ = m.progress.Add(len(drafts))
		case answered == nil || answered.Status >= http.StatusInternalServerError:
			return sent, fmt.Errorf("up to %s may now be in both queues: %w", messages(len(drafts)), err)
		case !refusesInput(err):
			return sent, err
		case len(drafts) == 1:
			return sent, fmt.Errorf("the target refuses the message %s, which stays in the source: %w", batch[sent].ID, err)
		default:
			most = 1 // to find the one that is refused
		}
	}
	return sent, nil
}

// refusesInput reports whether a server objected to what was sent, and not to the caller or the moment.
func refusesInput(err error) bool {
	answered, is := errors.AsType[*client.Error](err)
	return is && slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, answered.Status)
}

// draftsOf returns the drafts of as many messages, from the first on, as fit in one request.
func draftsOf(batch []wire.Message) []wire.Draft {
	drafts, size := make([]wire.Draft, 0, len(batch)), 0
	// The messages are due, so the target's own delay must not apply.
	noDelay := new(int64(0))
	for i := range batch {
		m := &batch[i]
		draft := wire.Draft{
			Body: m.Text(), Tag: m.Tag, Priority: m.Priority, OrderKey: m.OrderKey, DelaySeconds: noDelay,
			Properties: m.Properties, PropertyTypes: m.PropertyTypes, SystemProperties: m.SystemProperties, Attributes: m.Attributes,
		}
		size += len(draft.Body) + sizeOf(m.Properties) + sizeOf(m.SystemProperties) + sizeOf(m.Attributes)
		if i > 0 && size > batchBytes {
			break
		}
		drafts = append(drafts, draft)
	}
	return drafts
}

func sizeOf[V ~string | ~[]byte](pairs map[string]V) (size int) {
	for name, value := range pairs {
		size += len(name) + len(value)
	}
	return size
}

// leftIn names what a source still holds, or returns "".
func leftIn(ctx context.Context, from source) (string, error) {
	status, err := from.Status(context.WithoutCancel(ctx))
	var kinds []string
	for _, left := range []struct {
		count int64
		what  string
	}{
		{status.Backlog.Delayed, "delayed"}, {status.Backlog.Inactive, "leased"},
		{status.Backlog.Active, "new or behind others of their order key"}, {status.DeadLetters.Total, "dead-lettered"},
	} {
		if left.count > 0 {
			kinds = append(kinds, fmt.Sprint(left.count, " ", left.what))
		}
	}
	return english.WordSeries(kinds, "and"), err
}
