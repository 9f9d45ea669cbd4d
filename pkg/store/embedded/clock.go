package embedded

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// millis is a time as the store keeps it: Unix milliseconds from 0 to never.
type millis = int64

const (
	never millis = 1<<47 - 1

	// A caller's time that is more than clockSlack ahead of the trusted one is a jump, and is
	// believed only once it has lasted for clockPatience.
	clockSlack    = millis(time.Minute / time.Millisecond)
	clockPatience = 15 * time.Minute
)

func toMillis(t time.Time) millis { return min(max(t.UnixMilli(), 0), never) }

// toExpiry is toMillis for an expiry, which never comes if it is unset.
func toExpiry(t time.Time) millis {
	if t.IsZero() {
		return never
	}
	return toMillis(t)
}

// optionalTime turns 0 back into the zero time.
func optionalTime(m millis) time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMilli(m)
}

// clock decides what may be destroyed. Callers' times say what is visible, but a clock that is
// wrong for a moment must not cost the data that it makes look expired.
type clock struct {
	latest atomic.Int64 // the time last given
	skew   atomic.Int64 // how far that was ahead of the wall clock

	mu       sync.Mutex
	trusted  millis // the time that was believed at anchor
	anchor   time.Time
	jumpedAt time.Time // zero unless a jump is on probation
}

// open resumes from the last trusted time, so that a wrong clock at boot is a jump like any other.
func (c *clock) open(db *pebble.DB) error {
	c.anchor = time.Now()
	saved, err := readNumber(db, clockKey)
	if c.trusted = saved; saved == 0 {
		c.trusted = toMillis(c.anchor)
	}
	return err
}

// horizon returns the time, no later than now, up to which what has expired may be destroyed.
func (c *clock) horizon(now millis) millis {
	c.mu.Lock()
	defer c.mu.Unlock()
	expected := c.trusted + time.Since(c.anchor).Milliseconds()
	switch {
	case now <= expected+clockSlack:
		c.jumpedAt = time.Time{}
		return now
	case c.jumpedAt.IsZero():
		c.jumpedAt = time.Now()
	case time.Since(c.jumpedAt) >= clockPatience:
		c.trusted, c.anchor, c.jumpedAt = now, time.Now(), time.Time{}
		return now
	}
	return expected
}

// runOn stands in for a call: it gives the time that the last caller's clock shows by now.
func (c *clock) runOn() {
	if given := c.latest.Load(); given != 0 {
		c.latest.CompareAndSwap(given, min(toMillis(time.Now())+c.skew.Load(), never-1))
	}
}

// observe takes a caller's time.
func (e *engine) observe(t time.Time) millis {
	now := min(toMillis(t), never-1)
	if e.clock.latest.Load() != now {
		e.clock.skew.Store(now - toMillis(time.Now()))
		e.clock.latest.Store(now)
	}
	e.janitor.noteCall()
	return now
}
