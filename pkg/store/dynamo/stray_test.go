package dynamo_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// eachCutOff cuts off an append of two copies from a log at each of its writes, in lines of each state.
func eachCutOff(t *testing.T, test func(t *testing.T, r *rig, copies []store.Item)) {
	t.Helper()
	t.Parallel()
	at := func(r *rig, offset int64) store.Item {
		it := r.item("key", 10)
		it.Offset, it.KeepOffset, it.RepeatUntil = offset, true, r.now.Add(model.Day)
		return it
	}
	for name, prepare := range map[string]func(*rig){
		"new":                 func(*rig) {},
		"emptied before them": func(r *rig) { r.add(at(r, 0)); r.drain() },
		"emptied beyond them": func(r *rig) { r.add(at(r, 5)); r.drain() },
		"waiting before them": func(r *rig) { r.add(at(r, 0)) },
		"waiting beyond them": func(r *rig) { r.add(at(r, 5)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			for n, died := 0, true; died; n++ {
				r.lane = model.NewID(r.now)
				prepare(r)
				copies := []store.Item{at(r, 1), at(r, 2)}
				died = r.dieAfter(n, func(ctx context.Context, doomed *rig) { _ = doomed.Append(ctx, r.now, copies) })
				test(t, r, copies)
			}
		})
	}
}

func TestAnAppendThatWasCutOffHoldsUpNoOther(t *testing.T) {
	eachCutOff(t, func(t *testing.T, r *rig, _ []store.Item) {
		next := r.item("key", 10)
		next.Offset, next.KeepOffset = 9, true
		r.add(next)
		assert.Contains(t, r.drain(), next.ID)
	})
}

// A replay that starts again leaves out the copies that the lane holds.
func TestWhatALaneSaysItHoldsIsClaimable(t *testing.T) {
	eachCutOff(t, func(t *testing.T, r *rig, copies []store.Item) {
		var want []model.ID
		for i, it := range slices.Backward(copies) {
			held, err := r.Holds(t.Context(), r.now, r.lane, []store.Ref{{ID: it.ID, Key: it.Key, Offset: it.Offset}})
			require.NoError(t, err)
			if held[0] {
				want = idsOf(copies[:i+1])
				break
			}
		}
		got := slices.DeleteFunc(r.drain(), func(id model.ID) bool { return !slices.Contains(idsOf(copies), id) })
		assert.True(t, slices.Equal(want, got), "%v are held, but %v came", want, got)
	})
}
