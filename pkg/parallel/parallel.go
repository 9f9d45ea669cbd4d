// Package parallel makes many store calls at once, so that they share round trips and fsyncs.
package parallel

import (
	"cmp"

	"golang.org/x/sync/errgroup"
)

// Limit is the most calls that Each makes at once.
const Limit = 32

// Each calls do for each index below n, and returns the first error once all have returned.
func Each(n int, do func(i int) error) error { return AtMost(Limit, n, do) }

// AtMost is Each with a limit of the caller's own.
func AtMost(limit, n int, do func(i int) error) (err error) {
	if n == 1 || limit == 1 {
		for i := range n {
			err = cmp.Or(err, do(i))
		}
		return err
	}
	var calls errgroup.Group
	calls.SetLimit(limit)
	for i := range n {
		calls.Go(func() error { return do(i) })
	}
	return calls.Wait()
}
