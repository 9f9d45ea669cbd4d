package app

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/rest"
)

// What a client may take of the server's time and memory.
const (
	// ReadTimeout is for a request's headers and body. A host sets it on its server, and a large
	// body gets longer, at slowestRate.
	ReadTimeout = 15 * time.Second
	// writeTimeout does the same for a large answer. While more than answerBytes wait for their
	// readers, an answer gets only hurriedWriteTimeout.
	writeTimeout        = 15 * time.Second
	hurriedWriteTimeout = 2 * time.Second
	slowestRate         = 64 << 10 // bytes a second

	bodyBytes   = 64 << 20
	answerBytes = 64 << 20
	// smallBytes fit in a connection's own buffers.
	smallBytes = 4 << 10
)

// budget is an amount that requests take from and give back, without ever waiting.
type budget struct {
	used  atomic.Int64
	limit int64
}

func (b *budget) take(n int64) bool {
	if b.used.Add(n) > b.limit {
		b.give(n)
		return false
	}
	return true
}

func (b *budget) give(n int64) { b.used.Add(-n) }

// budgets are the room that one kind of request has.
type budgets struct{ requests, bodies budget }

// admission refuses what the server has no room for. Receives and acknowledgements shrink a
// backlog, so sends must not crowd them out. Each has its own budgets, since receives may wait for long.
type admission struct {
	general, receives, acks budgets
	// answers counts large answers while they are being written.
	answers budget
}

func newAdmission(settings Settings) *admission {
	a, requests := &admission{}, int64(settings.MaxRequests)
	a.general.requests.limit, a.general.bodies.limit = requests, bodyBytes
	a.acks.requests.limit, a.acks.bodies.limit = requests, bodyBytes/2
	a.receives.requests.limit, a.receives.bodies.limit = requests+int64(settings.MaxWaiting), bodyBytes/2
	a.answers.limit = answerBytes
	return a
}

func (a *admission) budgetsFor(r *http.Request) *budgets {
	last := r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:]
	switch r.Method {
	case http.MethodPost:
		switch last {
		case "receive":
			return &a.receives
		case "ack", "extend":
			return &a.acks
		}
	case http.MethodGet:
		if last == "messages" && !within(r.URL.Path, rest.Prefix) {
			return &a.receives
		}
		if r.URL.Path == readyPath {
			return &a.acks
		}
	case http.MethodDelete, http.MethodPut:
		if last == "messages" {
			return &a.acks
		}
	}
	return &a.general
}

// exchange is one request's share of the budgets, and its ResponseWriter.
type exchange struct {
	http.ResponseWriter
	admission *admission
	budgets   *budgets // nil unless admitted
	charged   int64
	answered  bool
	// reads says that the answer may hold messages.
	reads bool
	// overdrawn says that a body of unknown length outgrew the budget. The door's answer is then
	// replaced by a refusal that tells the client to try again.
	overdrawn bool
}

// admit reports whether there is room for the request. If so, release must be called.
func (x *exchange) admit(r *http.Request) bool {
	a := x.admission
	room := a.budgetsFor(r)
	x.reads = room == &a.receives || room == &a.general && r.Method == http.MethodGet
	if x.reads && a.answers.used.Load() > a.answers.limit || !room.requests.take(1) {
		return false
	}
	// No door accepts more than half of a budget. A request that announces more is let through to
	// hear that it is too large, not that it should try again.
	charge := min(max(r.ContentLength, 0), room.bodies.limit/2)
	if !room.bodies.take(charge) {
		room.requests.give(1)
		return false
	}
	x.budgets, x.charged = room, charge
	if charge > slowestRate {
		// Lambda has no connection to set a deadline on, and needs none.
		_ = http.NewResponseController(x.ResponseWriter).SetReadDeadline(deadline(ReadTimeout, charge))
	}
	return true
}

func (x *exchange) release() {
	x.budgets.bodies.give(x.charged)
	x.budgets.requests.give(1)
}

func deadline(grace time.Duration, size int64) time.Time {
	return time.Now().Add(grace + time.Duration(size/slowestRate)*time.Second)
}

// Unwrap is for http.ResponseController.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(status int) {
	if !x.overdrawn {
		x.answered = true
		x.ResponseWriter.WriteHeader(status)
	}
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.overdrawn {
		return len(p), nil
	}
	x.answered = true
	if size, answers := int64(len(p)), &x.admission.answers; size > smallBytes {
		defer answers.give(size)
		limit := deadline(writeTimeout, size)
		if answers.used.Add(size) > answers.limit {
			limit = time.Now().Add(hurriedWriteTimeout)
		}
		_ = http.NewResponseController(x.ResponseWriter).SetWriteDeadline(limit)
	}
	return x.ResponseWriter.Write(p)
}

// meteredBody charges a body of unknown length as it arrives.
type meteredBody struct {
	io.ReadCloser
	exchange *exchange
}

func (b meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if !b.exchange.budgets.bodies.take(int64(n)) {
		b.exchange.overdrawn = !b.exchange.answered
		return 0, errBusy
	}
	b.exchange.charged += int64(n)
	return n, err
}
