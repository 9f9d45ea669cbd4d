package dynamo_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

// ordered makes items of one key that may be repeated, and are numbered by a log or by their lane.
func (r *rig) ordered(n int, logged bool) []store.Item {
	items, log := r.batch(n, 10), &store.LogTarget{Log: model.NewID(r.now), Expires: r.now.Add(model.Day)}
	for i := range items {
		if items[i].Key = "key"; logged {
			items[i].Log = log
		}
	}
	return items
}

func recordsOffset(call dynamotest.Call, it store.Item) bool {
	partition := call.Item["p"].B
	return call.Writes() && bytes.HasPrefix(partition, []byte("o")) && bytes.Contains(partition, it.ID[:])
}

// dieRecording appends items through a store that stops for good when it comes to record the offset
// of one of them. Requests that it has begun may still arrive.
func (r *rig) dieRecording(items []store.Item, fatal store.Item) {
	doomed := r.another()
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	tries := make(chan struct{}, 2)
	r.db.SetHook(func(call dynamotest.Call) dynamotest.Fate {
		if !recordsOffset(call, fatal) {
			return dynamotest.Serve
		}
		select {
		case tries <- struct{}{}:
		default:
			cancel()
		}
		return dynamotest.Fail
	})
	defer r.db.SetHook(nil)
	assert.Error(r.t, doomed.Append(ctx, r.now, slices.Clone(items)))
}

func eachCounter(t *testing.T, test func(t *testing.T, r *rig, logged bool)) {
	t.Helper()
	t.Parallel()
	for _, logged := range []bool{false, true} {
		t.Run(fmt.Sprint("logged ", logged), func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t), logged)
		})
	}
}

func TestARepeatKeepsTheOrderOfABatchThatWasPartlyNumbered(t *testing.T) {
	eachCounter(t, func(t *testing.T, r *rig, logged bool) {
		for n := range 3 {
			r.lane = model.NewID(r.now)
			items := r.ordered(3, logged)
			r.dieRecording(items, items[n])
			r.add(items...)
			assert.Equal(t, idsOf(items), r.drain(), "cut off at item %d", n)
		}
	})
}

func TestARepeatThatOvertakesAnAppendKeepsItsOrder(t *testing.T) {
	eachCounter(t, func(t *testing.T, r *rig, logged bool) {
		for n := range 2 {
			r.lane = model.NewID(r.now)
			items := r.ordered(3, logged)
			// The repeat draws later numbers, and is the first to record that of item n.
			repeat := sync.OnceFunc(func() { r.dieRecording(items, items[n+1]) })
			r.db.SetHook(func(call dynamotest.Call) dynamotest.Fate {
				if recordsOffset(call, items[n]) {
					repeat()
				}
				return dynamotest.Serve
			})
			r.add(slices.Clone(items)...)
			assert.Equal(t, idsOf(items), r.drain(), "overtaken at item %d", n)
		}
	})
}
