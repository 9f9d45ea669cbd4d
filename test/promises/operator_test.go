package promises_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/promises/history"
)

// operatedPrefix starts the name of each queue and topic that an operator makes. Since operators
// have their own, a purge or replay excuses nothing at the other clients' places.
const operatedPrefix = "operated-"

// operator is a client that acts on whole backlogs. It makes new resources for each operation.
type operator struct {
	*worker
	account, name string
}

var operations = []func(*operator){
	(*operator).changeRetentions, (*operator).changeFilter, (*operator).redrive,
	(*operator).replay, (*operator).replayLiteTopic, (*operator).purgeDuringReplay,
}

// startOperators has each operation done once, and in a long run again while the faults go on.
func (r *run) startOperators() {
	r.t.Cleanup(r.operators.Wait)
	for i, operate := range operations {
		w := &worker{run: r, random: rand.New(rand.NewPCG(r.seed, uint64(100+i))), uncounted: true}
		r.operators.Go(func() {
			for left := *rounds / 2; ; left-- {
				operate(&operator{w, w.pickAccount(), fmt.Sprint(operatedPrefix, w.serial.Add(1))})
				if left <= 1 || !w.lasts(400*w.pace) {
					return
				}
			}
		})
	}
}

// lasts waits, and reports whether the faults still go on after that.
func (r *run) lasts(d time.Duration) bool {
	select {
	case <-r.faults.Done():
	case <-time.After(d):
	}
	return r.faults.Err() == nil
}

// changeRetentions raises and lowers that of queues and topics. Their messages wait for the end of
// the faults, by when the shorter retention may be over.
func (o *operator) changeRetentions() {
	for i, change := range [][2]time.Duration{{time.Minute, time.Hour}, {time.Hour, time.Minute}} {
		from, to := new(seconds(change[0])), new(seconds(change[1]))
		queue := resource{queue: fmt.Sprint(o.name, "-queue-", i)}
		o.openQueue(o.account, queue, history.Place{Source: queue.in(o.account), Retention: change[0]}, wire.QueueSettings{RetentionSeconds: from})
		o.sendSome(queue, 2, draft{})
		o.change(queue, history.Event{Kind: history.Retain, For: change[1]}, func(ctx context.Context, c *client.Client) error {
			return put(ctx, c.Queue(queue.queue).Resource, wire.QueueSettings{RetentionSeconds: to})
		})

		group := o.newTopic(fmt.Sprint(o.name, "-topic-", i), wire.TopicSettings{RetentionSeconds: from})
		o.openGroup(o.account, group, history.Place{Retention: change[0]})
		o.sendSome(group, 2, draft{})
		o.change(group, history.Event{Kind: history.Retain, For: change[1]}, func(ctx context.Context, c *client.Client) error {
			return put(ctx, c.Topic(group.topic).Resource, wire.TopicSettings{RetentionSeconds: to})
		})

		later := o.fork()
		o.operators.Go(func() {
			<-o.faults.Done()
			later.empty(o.account, queue)
			later.empty(o.account, group)
		})
	}
	o.retentionsChanged.Store(true)
}

// changeFilter publishes and receives as soon as the new filter shows, while its backfill may still run.
func (o *operator) changeFilter() {
	group := o.newTopic(o.name, wire.TopicSettings{})
	o.openGroup(o.account, group, history.Place{Tags: "both,old"})
	o.sleep(o.clocks.skew)
	publish := func(w *worker, tags ...string) {
		var drafts []draft
		for _, tag := range tags {
			drafts = append(drafts, draft{body: w.newBody(), key: "k", tag: tag})
		}
		w.send(o.account, viaJSON, group.source(), drafts)
	}
	publish(o.worker, "neither", "neither", "new", "old", "both", "new")

	const tags = "both,new"
	consumer := o.fork()
	consumer.batch = 10
	var consuming sync.WaitGroup
	consuming.Go(func() {
		for shown := false; !shown && o.sleep(o.pace); {
			consumer.call(o.account, viaJSON, func(ctx context.Context, d door) {
				got, err := d.(jsonDoor).Topic(group.topic).Group(group.group).Get(ctx)
				shown = err == nil && strings.Contains(got.Filter.Expression, "new")
			})
		}
		publish(consumer, "new", "old")
		consumer.take(o.account, group)
	})
	o.change(group, history.Event{Kind: history.Filter, Wants: tags}, func(ctx context.Context, c *client.Client) error {
		return put(ctx, c.Topic(group.topic).Group(group.group).Resource, wire.GroupSettings{Filter: tagFilter(tags)})
	})
	consuming.Wait()
	publish(o.worker, "old", "new", "both", "neither")
	o.empty(o.account, group)
}

func tagFilter(tags string) *wire.Filter {
	return &wire.Filter{Expression: strings.ReplaceAll(tags, ",", "||")}
}

// redrive moves back a key's dead letters of mixed priorities, and some without a key that a consumer
// of the dead-letter queue reaches for at the same time.
func (o *operator) redrive() {
	queue, letters := resource{queue: o.name}, resource{queue: o.name + "-dead"}
	source := queue.in(o.account)
	o.openQueue(o.account, letters, history.Place{Source: source, DeadLettersOf: source}, wire.QueueSettings{})
	o.openQueue(o.account, queue, history.Place{Source: source}, wire.QueueSettings{DeadLetterQueue: &letters.queue, MaxReceiveCount: new(1)})
	drafts := []draft{{priority: 1}, {priority: 1}, {key: "k", priority: 9}, {key: "k", priority: 5}, {key: "k", priority: 9}, {key: "k", priority: 5}}
	for i := range drafts {
		drafts[i].body = o.newBody()
	}
	o.send(o.account, viaJSON, queue, drafts)
	for left, began := len(drafts), time.Now(); left > 0 && time.Since(began) < 2*o.visibility && o.sleep(o.pace); {
		for _, l := range o.receive(o.account, viaJSON, queue, time.Second) {
			o.extend(l, 0)
			left--
		}
	}
	o.sleep(o.clocks.skew + o.pace)

	rival := o.fork()
	rival.batch = 2
	var consuming sync.WaitGroup
	consuming.Go(func() {
		o.sleep(scanTime / 2)
		rival.take(o.account, letters)
	})
	o.start(queue, history.Event{Kind: history.Redrive}, func(ctx context.Context, c *client.Client) (wire.Progress, error) {
		return c.Queue(queue.queue).Redrive(ctx, wire.Redrive{})
	})
	consuming.Wait()
	o.empty(o.account, queue, letters)
}

// replay covers what was published before the group was made and what it has deleted, and a delayed
// message on either side of its making.
func (o *operator) replay() {
	group := o.newTopic(o.name, wire.TopicSettings{})
	delay := o.visibility + o.clocks.skew
	o.send(o.account, viaJSON, group.source(), []draft{
		{body: o.newBody(), key: "k"}, {body: o.newBody(), key: "k", delay: delay}, {body: o.newBody(), key: "k"},
	})
	o.openGroup(o.account, group, history.Place{})
	o.send(o.account, viaJSON, group.source(), []draft{{body: o.newBody()}, {body: o.newBody(), delay: delay}})
	o.take(o.account, group)
	o.startReplay(group, "")
	o.empty(o.account, group)
}

func (o *operator) replayLiteTopic() {
	group := o.newTopic(o.name, wire.TopicSettings{Type: new("lite")})
	group.liteTopics = "again,once"
	o.openGroup(o.account, group, history.Place{})
	o.send(o.account, viaJSON, group.source(), []draft{{body: o.newBody(), key: "again"}, {body: o.newBody(), key: "once"}, {body: o.newBody(), key: "again"}})
	o.empty(o.account, group)
	o.startReplay(group, "again")
	o.empty(o.account, group)
}

// purgeDuringReplay has enough messages for a replay to go on in the background, where the log is slow.
func (o *operator) purgeDuringReplay() {
	group := o.newTopic(o.name, wire.TopicSettings{})
	o.sendSome(group, 6*shortPage, draft{})
	o.openGroup(o.account, group, history.Place{})
	o.sendSome(group, 1, draft{key: "k"})
	o.startReplay(group, "")
	o.change(group, history.Event{Kind: history.Purge}, func(ctx context.Context, c *client.Client) error {
		return c.Topic(group.topic).Group(group.group).Purge(ctx, wire.Purge{})
	})
	o.sendSome(group, 1, draft{key: "k"})
	o.sleep(3 * logTime)
	o.empty(o.account, group)
}

// newTopic returns a group, which does not exist yet, of a new topic.
func (o *operator) newTopic(name string, settings wire.TopicSettings) resource {
	o.insist(o.account, func(ctx context.Context, c *client.Client) error { return put(ctx, c.Topic(name).Resource, settings) })
	return resource{topic: name, group: "group"}
}

// sendSome sends one batch to a queue, or to a group's topic.
func (o *operator) sendSome(at resource, n int, like draft) {
	drafts := slices.Repeat([]draft{like}, n)
	for i := range drafts {
		drafts[i].body = o.newBody()
	}
	o.send(o.account, viaJSON, at.source(), drafts)
}

// change insists on something that is safe to repeat, and records all its tries as one event.
func (o *operator) change(at resource, e history.Event, call func(context.Context, *client.Client) error) {
	began := time.Now()
	o.insist(o.account, call)
	e.Place = at.in(o.account)
	o.record(began, viaJSON, o.ctx.Err(), e)
}

// start asks once for a job, and reports whether that succeeded.
func (o *operator) start(at resource, e history.Event, call func(context.Context, *client.Client) (wire.Progress, error)) (started bool) {
	o.call(o.account, viaJSON, func(ctx context.Context, d door) {
		began := time.Now()
		progress, err := call(ctx, d.(jsonDoor).Client)
		e.Place, e.Unfinished = at.in(o.account), !progress.Done
		o.record(began, viaJSON, err, e)
		started = err == nil
	})
	return started
}

// startReplay replays a whole topic or one Lite topic, once every clock has passed what was published.
func (o *operator) startReplay(group resource, liteTopic string) {
	replay := func(ctx context.Context, c *client.Client) (wire.Progress, error) {
		return c.Topic(group.topic).Group(group.group).Replay(ctx, wire.Replay{From: time.Unix(1, 0), LiteTopic: liteTopic})
	}
	o.sleep(o.clocks.skew + o.pace)
	// Each try may add a copy, and the last one comes after the faults.
	for last := false; !o.start(group, history.Event{Kind: history.Replay, Key: liteTopic}, replay) && !last; {
		last = !o.lasts(time.Second)
	}
}

// take receives once and deletes what comes, and reports whether anything did.
func (w *worker) take(account string, from resource) bool {
	leases := w.receive(account, viaJSON, from, 0)
	for _, l := range leases {
		w.ack(l)
	}
	return len(leases) > 0
}

// empty takes from a backlog, and from its dead-letter queue if that is given too, until nothing comes
// and nothing is owed. It gives up once the faults are over and every lease and job has had its time.
func (w *worker) empty(account string, from ...resource) {
	source := from[0].source().in(account)
	own := func(place string) bool {
		return strings.HasPrefix(place+"/", source+"/") || place == from[len(from)-1].in(account)
	}
	for hopeful := time.Now(); time.Since(hopeful) < 4*lostAfter && w.ctx.Err() == nil; {
		if w.faults.Err() == nil {
			hopeful = time.Now()
		}
		if slices.ContainsFunc(from, func(at resource) bool { return w.take(account, at) }) {
			hopeful = time.Now()
			continue
		}
		if len(w.historyOf(own).Missing()) == 0 {
			return
		}
		w.sleep(200*time.Millisecond + 5*w.pace)
	}
}

func isOperated(place string) bool {
	_, name, _ := strings.Cut(place, "/")
	return strings.HasPrefix(name, operatedPrefix)
}
