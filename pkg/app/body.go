package app

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// reservationTime is how long a large body keeps room for bytes that have not arrived. Reserving
// refuses a request before its body is sent, and spares the server many half-read bodies that all fail.
const reservationTime = time.Second

// meteredBody charges a request's body to its account.
type meteredBody struct {
	io.ReadCloser
	exchange *exchange
	// announced is negative if the length is unknown.
	announced int64
	lapse     *time.Timer

	mu               sync.Mutex
	arrived, charged int64
}

// isSmall reports whether the body is charged whole at the start, so that its reads need no watching.
func (b *meteredBody) isSmall() bool { return b.announced >= 0 && b.announced <= slowestRate }

// reserve takes room for the announced length, and reports whether there was any.
func (b *meteredBody) reserve() bool {
	x := b.exchange
	// A request that announces too much is let through to hear that, not that it should try again.
	size := min(max(b.announced, 0), x.budget.largestBody)
	if !x.budget.bodies.TryTake(x.account, size) {
		return false
	}
	b.charged = size
	if size > slowestRate {
		b.lapse = time.AfterFunc(reservationTime, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.keep(b.arrived)
		})
		// Lambda has no connection to set a deadline on, and needs none.
		_ = http.NewResponseController(x.ResponseWriter).SetReadDeadline(deadline(ReadTimeout, size))
	}
	return true
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	x := b.exchange
	b.arrived += int64(n)
	if !x.admitted || !x.budget.bodies.TryTake(x.account, max(b.arrived-b.charged, 0)) {
		x.overdrawn = !x.answered
		return 0, errBusy
	}
	b.charged = max(b.charged, b.arrived)
	return n, err
}

func (b *meteredBody) release() {
	if b.lapse != nil {
		b.lapse.Stop()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.keep(0)
}

// keep gives back all that is charged beyond size.
func (b *meteredBody) keep(size int64) {
	if b.charged > size {
		b.exchange.budget.bodies.Give(b.exchange.account, b.charged-size)
		b.charged = size
	}
}
