package dynamo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

const (
	// maxTries, with backOff, gives up after about five seconds.
	maxTries   = 13
	tryTimeout = 10 * time.Second
	// maxParallel bounds the requests that one step of a call has in flight.
	maxParallel = 16
)

func busy() error { return model.Errorf(model.Busy, "DynamoDB is at its limit: try again shortly") }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func random(n int) int { return rand.IntN(n) } //nolint:gosec // spreads load

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func backOff(ctx context.Context, try int) error {
	most := 8 << min(try, 7)
	return sleep(ctx, time.Duration(most/2+random(most/2))*time.Millisecond)
}

// each is parallel.Each, but starts no more after an error: every request of an outage takes seconds to fail.
func each(n int, do func(i int) error) error {
	var failed atomic.Bool
	return parallel.AtMost(maxParallel, n, func(i int) error {
		if failed.Load() {
			return nil
		}
		err := do(i)
		failed.CompareAndSwap(false, err != nil)
		return err
	})
}

// groupBy returns the indexes from 0 to n-1, with those of one key together and in order.
func groupBy[K comparable](n int, keyOf func(i int) K) [][]int {
	var groups [][]int
	places := map[K]int{}
	for i := range n {
		k := keyOf(i)
		place, seen := places[k]
		if !seen {
			place, places[k] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], i)
	}
	return groups
}

// pick returns the elements at the given indexes.
func pick[T any](all []T, indexes []int) []T {
	some := make([]T, len(indexes))
	for n, i := range indexes {
		some[n] = all[i]
	}
	return some
}

func throttled(err error) bool {
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
}

// refused reports whether DynamoDB answered that the request was wrong, and so did not apply it.
func refused(err error) bool {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && answer.HTTPStatusCode()/100 == http.StatusBadRequest/100
}

// hotPartition reports whether more shards could cure the throttling. Without reasons, as from a
// compatible store, it assumes so.
func hotPartition(err error, reason string) bool {
	var reasons []types.ThrottlingReason
	if e, ok := errors.AsType[*types.ProvisionedThroughputExceededException](err); ok {
		reasons = e.ThrottlingReasons
	} else if e, ok := errors.AsType[*types.ThrottlingException](err); ok {
		reasons = e.ThrottlingReasons
	} else {
		return false
	}
	return len(reasons) == 0 || slices.ContainsFunc(reasons, func(r types.ThrottlingReason) bool {
		return strings.HasPrefix(aws.ToString(r.Reason), reason)
	})
}

// persist repeats send until DynamoDB answers it. unsure says that an earlier try may have been
// applied. onThrottle may be nil.
func persist(ctx context.Context, send func(context.Context) error, onThrottle func(error)) (unsure bool, err error) {
	for try := 0; ; try++ {
		tryCtx, cancel := context.WithTimeout(ctx, tryTimeout)
		err := send(tryCtx)
		cancel()
		switch last := try == maxTries-1; {
		case err == nil:
			return unsure, nil
		case ctx.Err() != nil:
			return unsure, ctx.Err()
		case throttled(err) && last:
			return unsure, fmt.Errorf("%w: %w", busy(), err)
		case throttled(err):
			if onThrottle != nil {
				onThrottle(err)
			}
		case refused(err) || last:
			return unsure, err
		default:
			unsure = true
		}
		if err := backOff(ctx, try); err != nil {
			return unsure, err
		}
	}
}

// call makes a request that is safe to repeat.
func call[In, Out any](
	ctx context.Context, api func(context.Context, In, ...func(*dynamodb.Options)) (Out, error), in In,
) (out Out, err error) {
	_, err = persist(ctx, func(ctx context.Context) (err error) {
		out, err = api(ctx, in)
		return err
	}, nil)
	return out, err
}
