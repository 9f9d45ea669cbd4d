package cli

// FindKey lets a test name another machine without calling it.
func FindKey(c *Connection) error {
	_, err := c.key()
	return err
}

// IdleWait is what a move spends, after its last message, making sure that no other comes.
const IdleWait = idleWait
