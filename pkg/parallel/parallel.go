// Package parallel makes many store calls at once, so that they share round trips and fsyncs.
package parallel

import "golang.org/x/sync/errgroup"

// Limit is the most calls that Each makes at once.
const Limit = 32

// Each calls do for each index below n, and returns the first error once all have returned.
func Each(n int, do func(i int) error) error {
	if n == 1 {
		return do(0)
	}
	var calls errgroup.Group
	calls.SetLimit(Limit)
	for i := range n {
		calls.Go(func() error { return do(i) })
	}
	return calls.Wait()
}
