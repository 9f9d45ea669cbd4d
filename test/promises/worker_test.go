package promises_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/test/promises/history"
)

// worker is one client. It makes one call at a time, and records each.
type worker struct {
	*run
	random *rand.Rand
	// spent holds leases whose receipts were used, replaced or left to lapse.
	spent         []lease
	subscriptions int
	// batch, unless 0, is how many messages each receive asks for.
	batch int
	// uncounted keeps the worker's sends and acks out of the load that a scenario waits for.
	uncounted bool
}

type lease struct {
	account, via     string
	at               resource
	message, receipt string
}

// fork returns a worker for another goroutine.
func (w *worker) fork() *worker {
	return &worker{run: w.run, random: rand.New(rand.NewPCG(w.random.Uint64(), 0)), uncounted: w.uncounted}
}

func (w *worker) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func pick[T any](w *worker, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *worker) pickAccount() string {
	return pick(w, rootAccount, rootAccount, rootAccount, otherAccount)
}

// call uses a door of any site, once there is one, unless the run ends first.
func (w *worker) call(account, via string, use func(context.Context, door)) {
	for waiting := true; waiting; waiting = w.sleep(5 * time.Millisecond) {
		if connections := *w.connections.Load(); len(connections) > 0 {
			ctx, cancel := context.WithTimeout(w.ctx, callTimeout)
			use(ctx, pick(w, connections...)[account][via])
			cancel()
			return
		}
	}
}

// pickDoor returns one that can send to the resource or, for a group, receive from it.
func (w *worker) pickDoor(at resource) string {
	if at.liteTopics != "" {
		return viaJSON
	}
	doors := []string{viaJSON}
	if at.group == "" {
		doors = append(doors, viaMNS)
	}
	if at.topic != "" && w.grpc {
		doors = append(doors, viaGRPC)
	}
	return pick(w, doors...)
}

// newBody returns a body that starts with its name, and follows from it.
func (w *worker) newBody() string { return bodyOf(int(w.serial.Add(1))) }

// bodyOf makes some bodies large enough for the stores to keep apart from their entries.
func bodyOf(number int) string {
	repeats := 10
	if number%23 == 0 {
		repeats = 3000
	}
	return strings.Repeat(fmt.Sprintf("m%d.", number), repeats)
}

func numberOf(text string) int {
	name, _, _ := strings.Cut(text, ".")
	number, _ := strconv.Atoi(strings.TrimPrefix(name, "m"))
	return number
}

// nameOf gives a damaged body a name that was never sent.
func nameOf(body string) string {
	if number := numberOf(body); body == bodyOf(number) {
		return fmt.Sprint("m", number)
	}
	return fmt.Sprintf("damaged %.40q", body)
}

func (w *worker) produce() {
	if w.oneIn(5) {
		w.hold()
	} else if w.grpc && w.oneIn(5) {
		w.transact()
	}
	account, to := w.pickAccount(), pick(w, sources...)
	via, size := w.pickDoor(to), 1
	if via != viaMNS && w.oneIn(2) {
		size += w.random.IntN(4)
	}
	var key string
	if to.liteTopics != "" {
		key = pick(w, strings.Split(to.liteTopics, ",")...)
	} else if to != fragile && w.oneIn(2) {
		key = fmt.Sprint("k", w.stored.Load()/50, "-", w.random.IntN(2))
	}
	drafts := make([]draft, size)
	for i := range drafts {
		if drafts[i] = (draft{body: w.newBody(), key: key}); w.oneIn(8) {
			drafts[i].delay = pick(w, time.Second, w.visibility)
		}
	}
	if size == 1 && via != viaGRPC && w.oneIn(4) {
		drafts[0].deduplicationID = nameOf(drafts[0].body)
		w.send(account, via, to, drafts)
	}
	w.send(account, via, to, drafts)
}

func (w *worker) send(account, via string, to resource, drafts []draft) {
	w.call(account, via, func(ctx context.Context, d door) {
		began := time.Now()
		ids, err := d.send(ctx, to, drafts)
		sends := make([]history.Event, len(drafts))
		for i, m := range drafts {
			sends[i] = history.Event{Kind: history.Send, Place: to.in(account), Message: nameOf(m.body), Key: m.key, Tag: m.tag, For: m.delay}
			if err == nil {
				sends[i].ID = ids[i]
				w.count(&w.stored)
			}
		}
		w.record(began, via, err, sends...)
	})
}

func (w *worker) count(load *atomic.Int64) {
	if !w.uncounted {
		load.Add(1)
	}
}

func (w *worker) consume() {
	account, from := w.pickAccount(), pick(w, outlets...)
	if w.oneIn(3) {
		from = pick(w, work, readers)
	}
	if names := strings.Split(from.liteTopics, ","); len(names) > 1 && !w.calm.Load() {
		from.liteTopics = pick(w, names...) + "," + pick(w, names...)
	}
	// Receives that start together reach for the same messages.
	var rivals sync.WaitGroup
	defer rivals.Wait()
	if w.oneIn(4) {
		rival := w.fork()
		rivals.Go(func() { rival.consumeFrom(account, from) })
	}
	w.consumeFrom(account, from)
}

func (w *worker) consumeFrom(account string, from resource) {
	var wait time.Duration
	if w.oneIn(25) {
		wait = time.Second
	}
	leases := w.receive(account, w.pickDoor(from), from, wait)
	for _, l := range leases {
		w.handle(l)
	}
	if len(leases) == 0 {
		w.sleep(4 * w.pace)
	} else if len(w.spent) > 0 && w.oneIn(5) {
		w.ack(pick(w, w.spent...))
	}
}

func (w *worker) receive(account, via string, from resource, wait time.Duration) (leases []lease) {
	visibility := max(w.visibility, (10 * w.latency()).Truncate(time.Second))
	if via == viaMNS && visibility > w.visibility {
		via = viaJSON
	}
	w.call(account, via, func(ctx context.Context, d door) {
		began := time.Now()
		got, err := d.receive(ctx, from, cmp.Or(w.batch, 1+w.random.IntN(6)), wait, visibility)
		if err != nil {
			got = nil
		} else if wait == 0 {
			w.receiveTime.Add(int64(min(time.Since(began), 3*time.Second)-w.latency()) / 16)
		}
		var receives []history.Event
		for _, m := range got {
			leases = append(leases, lease{account, via, from, nameOf(m.body), m.receipt})
			receives = append(receives, history.Event{
				Kind: history.Receive, Place: from.in(account), Message: nameOf(m.body), ID: m.id, For: visibility, Attempt: m.attempt, Issued: m.receipt,
				Wants: from.liteTopics,
			})
		}
		w.record(began, via, err, receives...)
	})
	return leases
}

// handle does with a message all that consumers do, and some of what they must not.
func (w *worker) handle(l lease) {
	w.spent = append(w.spent[max(0, len(w.spent)-20):], l)
	calm := w.calm.Load()
	if numberOf(l.message)%3 == 0 && (l.at == fragile || l.at == perishable && !calm) {
		return // to become a dead letter, or to expire
	}
	if calm {
		w.ack(l)
		return
	}
	switch other := l; w.random.IntN(24) {
	case 0:
		return
	case 1:
		w.extend(l, pick(w, time.Second, 2*w.visibility))
		return
	case 2:
		if l.via != viaMNS { // which cannot hand a message back
			w.extend(l, 0)
			return
		}
	case 3, 4:
		if other.receipt = w.extend(l, w.visibility); other.receipt != "" {
			w.ack(l)
			l = other
		}
	case 5:
		other.account = map[string]string{rootAccount: otherAccount, otherAccount: rootAccount}[l.account]
		w.ack(other)
	case 6:
		if l.at != work && l.via != viaGRPC {
			other.at = work
			w.ack(other)
		}
	case 7:
		i := 1 + w.random.IntN(len(l.receipt)-2)
		if other.receipt = l.receipt[:i] + "A" + l.receipt[i+1:]; other != l {
			w.ack(other)
		}
	}
	w.ack(l)
}

func (w *worker) ack(l lease) {
	w.call(l.account, l.via, func(ctx context.Context, d door) {
		began := time.Now()
		err := d.ack(ctx, l.at, l.receipt)
		if err == nil {
			w.count(&w.deleted)
		}
		w.record(began, l.via, err, history.Event{Kind: history.Ack, Place: l.at.in(l.account), Message: l.message, Used: l.receipt})
	})
}

// extend returns the new receipt, or "".
func (w *worker) extend(l lease, visibility time.Duration) (receipt string) {
	w.call(l.account, l.via, func(ctx context.Context, d door) {
		var err error
		began := time.Now()
		if receipt, err = d.extend(ctx, l.at, l.receipt, visibility); err != nil {
			receipt = ""
		}
		w.record(began, l.via, err, history.Event{
			Kind: history.Extend, Place: l.at.in(l.account), Message: l.message, For: visibility, Used: l.receipt, Issued: receipt,
		})
	})
	return receipt
}
