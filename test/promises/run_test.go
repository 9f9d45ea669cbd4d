package promises_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/test/promises/history"
	"github.com/kurir-mq/kurir/test/target"
)

const (
	// patience bounds every wait, generously, so that a loaded machine fails no test.
	patience    = 4 * time.Minute
	callTimeout = time.Minute
	// lostAfter is how long a message may be missing while kurir says that it holds nothing.
	lostAfter = 20 * time.Second

	producers, consumers = 3, 8
)

// The doors.
const (
	viaJSON = "json"
	viaMNS  = "mns"
	viaGRPC = "grpc"
)

// site is where one server listens. On Lambda there is no grpc.
type site struct{ url, grpc string }

// connection holds the doors of one site, for each account.
type connection map[string]map[string]door

// run is one history in the making: clients at work on some sites, and all that they have seen.
type run struct {
	t    *testing.T
	seed uint64
	// random is for the scenario's own goroutine.
	random *rand.Rand
	clocks clocks
	// visibility is the length of most leases, and pace the pause between a client's calls.
	visibility, pace time.Duration
	// streaming, unless nil, reports whether kurir holds work that no backlog shows.
	streaming func() bool

	ctx      context.Context // ends when the clients are to stop
	stop     context.CancelFunc
	clients  sync.WaitGroup
	grpc     bool
	keys     map[string]mnssign.Key
	endpoint *httptest.Server
	// ticking is when the schedule surely existed.
	ticking time.Time

	// faults ends with the scenario. The operators then finish what they have begun.
	faults            context.Context
	endFaults         context.CancelFunc
	operators         sync.WaitGroup
	retentionsChanged atomic.Bool

	connections atomic.Pointer[[]connection]
	// Producers work while stored is below allowance.
	stored, allowance       atomic.Int64
	deleted, failed, serial atomic.Int64
	// receiveTime is a moving average for receives that do not wait, in nanoseconds.
	receiveTime atomic.Int64
	// sending is read-locked by the producers at work.
	sending sync.RWMutex
	// calm has consumers and endpoints take everything.
	calm   atomic.Bool
	onPush atomic.Pointer[func(history.Event)]

	mu   sync.Mutex
	seen history.History
	// tally counts the faults, for the report.
	tally map[string]int
}

func newRun(t *testing.T, seed uint64) *run {
	r := &run{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), visibility: 2 * time.Second, pace: 5 * time.Millisecond,
		keys: map[string]mnssign.Key{rootAccount: {ID: target.KeyID, Secret: target.Secret}},
		seen: history.History{Places: map[string]history.Place{}}, tally: map[string]int{},
	}
	r.ctx, r.stop = context.WithCancel(t.Context())
	r.faults, r.endFaults = context.WithCancel(r.ctx)
	r.endpoint = httptest.NewServer(r.pushHandler(rand.New(rand.NewPCG(seed, 1))))
	t.Cleanup(r.endpoint.Close)
	return r
}

// start makes the resources and starts the clients. Producers wait for load.
func (r *run) start(sites ...site) {
	r.grpc = sites[0].grpc != ""
	r.connect(sites...)
	r.addAccount()
	r.connect(sites...)
	r.createResources()
	r.t.Cleanup(r.clients.Wait)
	r.startOperators()
	for i := range 2 + producers + consumers {
		w := &worker{run: r, random: rand.New(rand.NewPCG(r.seed, uint64(2+i)))}
		step := w.consume
		switch {
		case i == 0:
			step = func() { r.ifAllowed(w.reconfigure) }
		case i <= producers:
			step = func() { r.ifAllowed(w.produce) }
		case i > producers+consumers:
			step = w.traceRecent
		}
		r.clients.Go(func() {
			for r.sleep(r.pace + r.latency()) {
				step()
			}
		})
	}
}

// latency lets the clients slow down and take longer leases on a loaded machine, where they would
// otherwise finish nothing.
func (r *run) latency() time.Duration { return time.Duration(r.receiveTime.Load()) }

func (r *run) ifAllowed(send func()) {
	if r.stored.Load() < r.allowance.Load() && r.sending.TryRLock() {
		defer r.sending.RUnlock()
		send()
	}
}

// connect replaces the sites that new calls go to. While there are none, the clients wait.
func (r *run) connect(sites ...site) {
	var connections []connection
	for _, s := range sites {
		doors := connection{}
		web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: producers + consumers}}
		r.t.Cleanup(web.CloseIdleConnections)
		for account, key := range r.keys {
			c, err := client.New(client.Config{Endpoint: s.url, KeyID: key.ID, Secret: key.Secret, HTTPClient: web, MaxTries: 1})
			require.NoError(r.t, err)
			doors[account] = map[string]door{viaJSON: jsonDoor{c}, viaMNS: mnsDoor{s.url, key, web}}
			if s.grpc != "" {
				c, err := rocketmqtest.Dial(s.grpc, rocketmqtest.Identity{KeyID: key.ID, Secret: key.Secret})
				require.NoError(r.t, err)
				r.t.Cleanup(func() { _ = c.Conn.Close() })
				doors[account][viaGRPC] = grpcDoor{c}
			}
		}
		connections = append(connections, doors)
	}
	r.connections.Store(&connections)
}

// disconnect is for servers that are about to die: nothing dials their ports again.
func (r *run) disconnect(kill func()) {
	old := r.connections.Swap(new([]connection))
	kill()
	for _, accounts := range *old {
		for _, doors := range accounts {
			if d, served := doors[viaGRPC].(grpcDoor); served {
				_ = d.Conn.Close()
			}
		}
	}
}

func (r *run) sleep(d time.Duration) bool {
	select {
	case <-r.ctx.Done():
	case <-time.After(d):
	}
	return r.ctx.Err() == nil
}

func (r *run) await(what string, done func() bool) {
	r.t.Helper()
	for began := time.Now(); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > patience {
			r.judge()
			require.FailNow(r.t, "timed out waiting for "+what)
		}
	}
}

// load returns once n more messages are acknowledged and some deleted, with the producers still at work.
func (r *run) load(n int64) {
	r.t.Helper()
	stored, deleted := r.stored.Load()+n, r.deleted.Load()+n/4
	began := time.Now()
	r.await("sends and acks to succeed", func() bool {
		// The trickle is in case none of the n is for a consumer to delete.
		r.allowance.Store(stored + n/2 + seconds(time.Since(began))/4)
		return r.stored.Load() >= stored && r.deleted.Load() >= deleted
	})
	r.allowance.Store(r.stored.Load() + n/2)
}

// awaitFailures keeps the producers at work until n more calls have failed.
func (r *run) awaitFailures(n int64) {
	r.t.Helper()
	failed := r.failed.Load() + n
	r.await("calls to fail", func() bool {
		r.allowance.Store(r.stored.Load() + 1)
		return r.failed.Load() >= failed
	})
}

// drain stops the producers, and returns once all that is owed has been delivered and no queue or
// group holds anything, such as a deleted message that is to come back.
func (r *run) drain() {
	r.t.Helper()
	r.allowance.Store(0)
	r.await("the last sends", r.sending.TryLock)
	defer r.sending.Unlock()
	r.calm.Store(true)
	defer r.calm.Store(false)
	w := &worker{run: r, random: r.random}
	held := time.Now()
	r.await("the backlogs to drain", func() bool {
		time.Sleep(500 * time.Millisecond)
		if w.holdsMessages() {
			held = time.Now()
			return false
		}
		if len(r.historyOf(func(place string) bool { return !isOperated(place) }).Missing()) == 0 {
			return true
		}
		if w.holdsPushes() || w.holdsForLater() {
			held = time.Now()
		}
		return time.Since(held) > lostAfter
	})
}

// finish drains and stops the clients, and judges what they saw.
func (r *run) finish() {
	r.t.Helper()
	r.endFaults()
	r.publishAfterFaults()
	r.drain()
	r.operators.Wait()
	r.recordTicks()
	r.traceAll()
	r.stop()
	r.clients.Wait()
	r.judge()
}

func (r *run) judge() {
	r.t.Helper()
	counts := map[string]int{}
	for _, violation := range r.history().Check() {
		if counts[violation.Check]++; counts[violation.Check] <= 2 {
			r.t.Error(violation)
		}
	}
	if len(counts) > 0 {
		r.t.Errorf("violations: %v", counts)
	}
}

func (r *run) history() history.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.seen
	h.Places, h.Late = maps.Clone(h.Places), r.clocks.since(time.Now()).Late
	return h
}

// historyOf returns what was seen at some places.
func (r *run) historyOf(wanted func(place string) bool) history.History {
	h := r.history()
	maps.DeleteFunc(h.Places, func(place string, _ history.Place) bool { return !wanted(place) })
	h.Events = slices.DeleteFunc(slices.Clone(h.Events), func(e history.Event) bool { return !wanted(e.Place) })
	return h
}

// record adds the events of a call that has just ended.
func (r *run) record(began time.Time, via string, err error, events ...history.Event) {
	span, call, outcome := r.clocks.since(began), int(r.serial.Add(1)), history.OK
	if errors.Is(err, errRefused) {
		outcome = history.Refused
	} else if err != nil {
		outcome, via = history.Unknown, via+": "+err.Error()
		r.failed.Add(1)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range events {
		e.Span, e.Call, e.Outcome, e.Note = span, call, outcome, via
		r.seen.Events = append(r.seen.Events, e)
	}
}
