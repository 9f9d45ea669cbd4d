package cli

import (
	"testing"
	"time"
)

// FindKey lets a test name another machine without calling it.
func FindKey(c *Connection) error {
	_, err := c.key()
	return err
}

// IdleWait is what a move spends, after its last message, making sure that no other comes.
const IdleWait = idleWait

// SetInterruptLag lasts until the test ends.
func SetInterruptLag(t *testing.T, lag time.Duration) {
	usual := interruptLag
	interruptLag = lag
	t.Cleanup(func() { interruptLag = usual })
}
