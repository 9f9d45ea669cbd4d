package promises_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/promises/history"
)

// ticks is the queue of a schedule that ticks every minute. Nobody receives from it.
const ticks = "ticks"

func senderOf(c *client.Client, to resource) client.Sender {
	if to.topic != "" {
		return c.Topic(to.topic).Sender
	}
	return c.Queue(to.queue).Sender
}

// hold sends a message with a deliverAt, and may cancel it at about that time.
func (w *worker) hold() {
	account, to, body := w.pickAccount(), pick(w, work, events), w.newBody()
	send := history.Event{Kind: history.Send, Place: to.in(account), Message: nameOf(body), For: pick(w, 150*time.Millisecond, time.Second, w.visibility)}
	var receipt string
	w.call(account, viaJSON, func(ctx context.Context, d door) {
		began := time.Now()
		sent, err := senderOf(d.(jsonDoor).Client, to).Send(ctx, wire.Draft{Body: body, DeliverAt: w.clocks.now().Add(send.For)})
		if err == nil {
			send.ID, receipt = sent[0].ID, sent[0].Receipt
		}
		w.record(began, viaJSON, err, send)
	})
	if receipt == "" || w.oneIn(2) {
		return
	}
	w.sleep(time.Duration(w.random.IntN(200)) * time.Millisecond)
	w.call(account, viaJSON, func(ctx context.Context, d door) {
		began := time.Now()
		_, err := onlyResult(senderOf(d.(jsonDoor).Client, to).Cancel(ctx, receipt))
		w.record(began, viaJSON, err, history.Event{Kind: history.Cancel, Place: send.Place, Message: send.Message})
	})
}

// transact sends a half message, and commits it, rolls it back, or tries both at once.
func (w *worker) transact() {
	account, body := w.pickAccount(), w.newBody()
	send := history.Event{Kind: history.Send, Place: events.in(account), Message: nameOf(body), ID: nameOf(body), Half: true}
	var id string
	w.call(account, viaGRPC, func(ctx context.Context, d door) {
		began, message := time.Now(), rocketmqtest.Message(events.topic, []byte(body))
		message.SystemProperties.MessageId = send.ID
		var err error
		id, err = d.(grpcDoor).Prepare(ctx, message)
		w.record(began, viaGRPC, err, send)
	})
	if id == "" {
		return
	}
	end := func(w *worker, kind history.Kind, resolution rmqpb.TransactionResolution) {
		w.call(account, viaGRPC, func(ctx context.Context, d door) {
			began := time.Now()
			status, err := d.(grpcDoor).End(ctx, events.topic, id, resolution)
			err = statusError(status, err)
			if status.GetCode() == rmqpb.Code_INVALID_TRANSACTION_ID {
				err = errRefused
			}
			w.record(began, viaGRPC, err, history.Event{Kind: kind, Place: send.Place, Message: send.Message})
		})
	}
	how := w.random.IntN(4)
	if how < 2 {
		rival, done := w.fork(), make(chan struct{})
		go func() {
			defer close(done)
			end(rival, history.Cancel, rmqpb.TransactionResolution_ROLLBACK)
		}()
		defer func() { <-done }()
	}
	if how > 0 {
		end(w, history.Commit, rmqpb.TransactionResolution_COMMIT)
	}
}

// holdsForLater reports whether a message may still be waiting for its deliverAt.
func (w *worker) holdsForLater() (holds bool) {
	for account := range w.keys {
		for _, to := range []resource{work, events} {
			w.call(account, viaJSON, func(ctx context.Context, d door) {
				page, err := senderOf(d.(jsonDoor).Client, to).Held(client.BrowseOptions{PageSize: 1}).Page(ctx, "")
				holds = holds || err != nil || len(page.Items) > 0
			})
		}
	}
	return holds
}

func (w *worker) startTicking() {
	w.insist(rootAccount, func(ctx context.Context, c *client.Client) error {
		return errors.Join(put(ctx, c.Queue(ticks).Resource, wire.QueueSettings{}),
			put(ctx, c.Queue(ticks).Schedule("minutely"), wire.ScheduleSettings{Cron: new("* * * * *"), Message: &wire.Draft{}}))
	})
	w.ticking = w.clocks.since(time.Now()).Late
}

// recordTicks waits for the latest tick, and adds all that were sent to the history.
func (r *run) recordTicks() {
	w, timetable := &worker{run: r, random: r.random}, history.Timetable{Every: time.Minute, From: r.ticking, Outages: r.clocks.forwardJumps()}
	r.await("the latest tick", func() bool {
		timetable.Until, timetable.Ticks = r.clocks.now(), nil
		w.insist(rootAccount, func(ctx context.Context, c *client.Client) error {
			messages, err := c.Queue(ticks).Messages(client.BrowseOptions{}).Collect(ctx)
			for _, m := range messages {
				timetable.Ticks = append(timetable.Ticks, m.SentAt)
			}
			return err
		})
		latest := timetable.Until.Truncate(time.Minute)
		return !latest.After(timetable.From) || slices.ContainsFunc(timetable.Ticks, latest.Equal) || !r.sleep(200*time.Millisecond)
	})
	timetable.Late, r.tally["ticks"] = r.clocks.since(time.Now()).Late, len(timetable.Ticks)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen.Timetables = append(r.seen.Timetables, timetable)
}

func (c *clocks) forwardJumps() (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var offset time.Duration
	for _, j := range c.jumps {
		if j.offset > offset {
			n++
		}
		offset = j.offset
	}
	return n
}
