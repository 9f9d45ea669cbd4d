package app

import (
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/rest"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/share"
)

// What a client may take of the server's time and memory.
const (
	// ReadTimeout is for a request's headers and body. A host sets it on its server, and a large
	// body gets longer, at slowestRate.
	ReadTimeout = 15 * time.Second
	// writeTimeout is the same for a large answer, and hurriedWriteTimeout all that it gets once
	// answerBytes are waiting for their readers.
	writeTimeout        = 15 * time.Second
	hurriedWriteTimeout = 2 * time.Second
	slowestRate         = 64 << 10 // bytes a second

	// bodyBytes and answerBytes are the most that one account may hold.
	bodyBytes   = 64 << 20
	answerBytes = 64 << 20
	// smallBytes fit in a connection's own buffers.
	smallBytes = 4 << 10
)

// budget is the room that one kind of request has.
type budget struct {
	requests, bodies *share.Pool
	// largestBody is more than any door accepts. It is also what one account must leave to the others.
	largestBody int64
}

func newBudget(requests int, bodies int64) budget {
	return budget{requests: share.Of(int64(requests)), bodies: share.New(bodies, bodies/2), largestBody: bodies / 2}
}

// admission refuses what an account has no room for. Receives and deletes are what shrinks a
// backlog, and a receive may wait for long, so neither competes with sends or with the other.
type admission struct {
	general, receives, deletes budget
	// answers holds large answers while they are being written, and hurried counts those that found no room there.
	answers, hurried *share.Pool
	metrics          metric.Recorder
}

func newAdmission(settings Settings, metrics metric.Recorder) *admission {
	return &admission{
		general:  newBudget(settings.MaxRequests, bodyBytes),
		receives: newBudget(settings.MaxRequests+settings.MaxWaiting, bodyBytes/2),
		deletes:  newBudget(settings.MaxRequests, bodyBytes/2),
		answers:  share.Of(answerBytes), hurried: share.Of(math.MaxInt32), metrics: metrics,
	}
}

func (a *admission) budgetFor(r *http.Request) *budget {
	last := r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:]
	switch r.Method {
	case http.MethodPost:
		switch last {
		case "receive":
			return &a.receives
		case "ack", "extend":
			return &a.deletes
		}
	case http.MethodGet:
		if last == "messages" && !within(r.URL.Path, rest.Prefix) {
			return &a.receives
		}
		if r.URL.Path == readyPath {
			return &a.deletes
		}
	case http.MethodDelete, http.MethodPut:
		if last == "messages" {
			return &a.deletes
		}
	}
	return &a.general
}

// exchange is one request's share of the budgets, and its ResponseWriter.
type exchange struct {
	http.ResponseWriter
	admission *admission
	budget    *budget
	body      meteredBody
	account   string
	admitted  bool
	answered  bool
	// reads says that the answer may hold messages.
	reads bool
	// overdrawn says that the body outgrew the budget as it arrived. The door's complaint about the
	// failed read is then dropped, for a refusal that tells the client to try again.
	overdrawn bool
}

// begin returns a request's exchange, which holds nothing before Admit. Its release must be called.
func (a *admission) begin(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{ResponseWriter: w, admission: a, budget: a.budgetFor(r)}
	x.reads = x.budget == &a.receives || x.budget == &a.general && r.Method == http.MethodGet
	x.body.ReadCloser, x.body.exchange, x.body.announced = r.Body, x, r.ContentLength
	return x
}

// Admit implements api.Admitter.
func (x *exchange) Admit(account string) error {
	x.account = account
	if x.reads && x.admission.hurried.Held(account) > 0 || !x.budget.requests.TryTake(account, 1) {
		x.refuse()
		return errBusy
	}
	x.admitted = true
	if !x.body.reserve() {
		x.refuse()
		return errBusy
	}
	return nil
}

// refuse counts a refusal, and sets the headers of its answer.
func (x *exchange) refuse() {
	x.admission.metrics.Add("", metric.Refused, 1)
	x.Header().Set("Retry-After", "1")
	if x.body.announced < 0 || x.body.announced > smallBytes {
		// Otherwise net/http would read the body before it sent the refusal.
		x.Header().Set("Connection", "close")
	}
}

func (x *exchange) release() {
	if x.admitted {
		x.body.release()
		x.budget.requests.Give(x.account, 1)
	}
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
	if size := int64(len(p)); size > smallBytes {
		limit := time.Now().Add(hurriedWriteTimeout)
		if x.admission.answers.TryTake(x.account, size) {
			defer x.admission.answers.Give(x.account, size)
			limit = deadline(writeTimeout, size)
		} else if x.admission.hurried.TryTake(x.account, 1) {
			defer x.admission.hurried.Give(x.account, 1)
		}
		_ = http.NewResponseController(x.ResponseWriter).SetWriteDeadline(limit)
	}
	return x.ResponseWriter.Write(p)
}
