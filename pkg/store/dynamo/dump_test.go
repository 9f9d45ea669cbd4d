package dynamo_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
	"github.com/kurir-mq/kurir/pkg/store/storetest"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

func dumpOf(t *testing.T, now time.Time, s store.Store) store.Dump {
	if local, is := s.(*embedded.Store); is {
		return local.Dump(t.Context(), now)
	}
	return dynamo.Dump(t.Context(), now, s.(*dynamo.Store))
}

func TestCopiesBetweenTheStores(t *testing.T) {
	t.Parallel()
	toTheOtherKind := func(t *testing.T, now time.Time, from store.Store) store.Store {
		if from.Shared() {
			return embeddedtest.From(t, now, dumpOf(t, now, from))
		}
		r := newRig(t)
		require.NoError(t, dynamo.Load(t.Context(), now, dumpOf(t, now, from), config(r.db)))
		return r.another().Store
	}
	t.Run("from DynamoDB", func(t *testing.T) {
		t.Parallel()
		storetest.RunCopies(t, func(t *testing.T) store.Store { return newRig(t).Store }, toTheOtherKind)
	})
	t.Run("to DynamoDB", func(t *testing.T) {
		t.Parallel()
		storetest.RunCopies(t, func(t *testing.T) store.Store { return embeddedtest.New(t) }, toTheOtherKind)
	})
}

func (r *rig) dump() store.Dump { return dynamo.Dump(r.t.Context(), r.now, r.Store) }

// beside returns a rig of the same time and lane, on empty tables.
func (r *rig) beside() *rig {
	other := *r
	other.db = dynamotest.New(r.t)
	return other.another()
}

func (r *rig) load(dump store.Dump) error {
	return dynamo.Load(r.t.Context(), r.now, dump, config(r.db))
}

func TestADumpFailsIfTheTablesChangeMeanwhile(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*rig){
		"send":   func(r *rig) { r.add(r.item("", 10)) },
		"claim":  func(r *rig) { r.claimOne() },
		"retain": func(r *rig) { r.retain(false, r.now.Add(model.Day+time.Second)) },
		"record": func(r *rig) {
			_, err := r.PutRecord(r.t.Context(), r.now, "space", store.Record{Name: "name"})
			require.NoError(r.t, err)
		},
	} {
		for _, key := range []string{"", "line"} {
			t.Run(name+" "+key, func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				r.add(r.item(key, 10))
				require.NoError(t, r.dump()(func(*store.Piece) error { return nil }))
				require.ErrorIs(t, r.dump()(func(p *store.Piece) error {
					if p.Kind == store.LaneEntry {
						change(r)
					}
					return nil
				}), dynamo.ErrChanged)
			})
		}
	}
}

func TestADumpPassesOverWhatTimeToLiveRemovesMeanwhile(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add(r.logItem("", 10))
	r.now = r.now.Add(20 * model.Day)
	r.add(r.logItem("", 10))
	require.NoError(t, r.dump()(func(*store.Piece) error {
		require.Equal(t, 1, r.db.RemoveExpired(r.now))
		return nil
	}))
}

func TestADumpHasAnEntryOnceWhereverItsUnpackingStopped(t *testing.T) {
	t.Parallel()
	for writes, died := 1, true; died; writes++ {
		r := newRig(t)
		r.add(r.batch(3, 10)...)
		leased := r.claimOne()
		change := store.Change{Ref: leased.Ref, Token: leased.Token, State: leased.State}
		change.State.Note = []byte("note")
		died = r.dieAfter(writes, func(ctx context.Context, doomed *rig) { _, _ = doomed.Swap(ctx, r.now, r.lane, []store.Change{change}) })
		var notes []string
		require.NoError(t, r.dump()(func(p *store.Piece) error {
			notes = append(notes, string(p.Note))
			return nil
		}))
		require.ElementsMatch(t, []string{"", "", "note"}, notes, "after %d writes", writes)
	}
}

// A kind of item that Dump did not know would fail every backup of tables that hold one.
func TestADumpKnowsEveryKindOfItem(t *testing.T) {
	t.Parallel()
	keys, err := os.ReadFile("keys.go")
	require.NoError(t, err)
	dump, err := os.ReadFile("dump.go")
	require.NoError(t, err)
	kinds := regexp.MustCompile(`(?m)^\t(kind\w+) += "`).FindAllSubmatch(keys, -1)
	require.NotEmpty(t, kinds)
	for _, kind := range kinds {
		assert.True(t, regexp.MustCompile(`case .*\b`+string(kind[1])+`\b`).Match(dump), "readPage must read %s, or pass over it", kind[1])
	}
}

func TestALoadRefusesTablesInUseAndLeavesThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add(r.logItem("", 10))
	before := r.db.Dump(t)
	require.ErrorIs(t, r.load(r.beside().dump()), dynamo.ErrNotEmpty)
	assert.Equal(t, string(before), string(r.db.Dump(t)))
}

func TestALoadOutlastsFaultsAndStartsNoFunction(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	relayed := r.logItem("", 10)
	relayed.Log.Relay = []byte("recipients")
	r.add(relayed)
	items := slices.Concat(r.add(r.batch(60, 100)...), r.add(r.batch(3, 5000)...), r.add(r.item("", 10)), r.fill(5, func(int) store.Item { return r.item("line", 10) }))
	_, err := r.PutRecord(t.Context(), r.now, "space", store.Record{Name: "name"})
	require.NoError(t, err)

	to := r.beside()
	to.db.SetFaults(dynamotest.Faults{Seed: 1, Throttle: 0.2, LostReply: 0.2})
	require.NoError(t, to.load(r.dump()))
	to.db.SetFaults(dynamotest.Faults{})
	assert.NotRegexp(t, `"(w|e)":`, string(to.db.Dump(t)), "the attributes that the streams' filters match")
	var ids []model.ID
	for _, it := range items {
		ids = append(ids, it.ID)
	}
	assert.ElementsMatch(t, ids, to.another().drain())
}

func TestASecondLoadEndsTheFirstAndDeletesWhatItLeft(t *testing.T) {
	t.Parallel()
	first := newRig(t)
	second, to := first.beside(), first.beside()
	first.add(first.batch(1100, 10)...)
	wanted := second.add(second.item("", 10))
	var seen atomic.Int64
	err := to.load(func(visit func(*store.Piece) error) error {
		return first.dump()(func(p *store.Piece) error {
			if seen.Add(1) == 1050 {
				_, err := dynamo.Open(t.Context(), config(to.db))
				require.ErrorIs(t, err, store.ErrHalfRestored)
				require.NoError(t, to.load(second.dump()))
			}
			return visit(p)
		})
	})
	require.ErrorContains(t, err, "another restore")
	assert.Equal(t, []model.ID{wanted[0].ID}, to.another().drain())
}

func TestAFailedLoadLeavesTheTablesClosed(t *testing.T) {
	t.Parallel()
	r, failure := newRig(t), errors.New("the archive ends")
	require.ErrorIs(t, r.load(func(func(*store.Piece) error) error { return failure }), failure)
	_, err := dynamo.Open(t.Context(), config(r.db))
	require.ErrorIs(t, err, store.ErrHalfRestored)
}
