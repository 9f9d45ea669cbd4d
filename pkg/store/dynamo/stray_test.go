package dynamo_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

// copyAt makes an item as a replay copies it from a log.
func (r *rig) copyAt(offset int64) store.Item {
	it := r.item("key", 10)
	it.Offset, it.KeepOffset, it.RepeatUntil = offset, true, r.now.Add(model.Day)
	return it
}

// eachCutOff cuts off an append of two copies from a log at each of its writes, in lines of each state.
func eachCutOff(t *testing.T, test func(t *testing.T, r *rig, copies []store.Item)) {
	t.Helper()
	t.Parallel()
	for name, prepare := range map[string]func(*rig){
		"new":                 func(*rig) {},
		"emptied before them": func(r *rig) { r.add(r.copyAt(0)); r.drain() },
		"emptied beyond them": func(r *rig) { r.add(r.copyAt(5)); r.drain() },
		"waiting before them": func(r *rig) { r.add(r.copyAt(0)) },
		"waiting beyond them": func(r *rig) { r.add(r.copyAt(5)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			for n, died := 0, true; died; n++ {
				r.lane = model.NewID(r.now)
				prepare(r)
				copies := []store.Item{r.copyAt(1), r.copyAt(2)}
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

func TestWhatALaneSaysItHoldsOutlastsAStalledWriterOfTheHead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	other := r.another()
	for name, offsets := range map[string][]int64{"last in its line": {0}, "ahead of another": {0, 5}} {
		r.lane = model.NewID(r.now)
		other.lane = r.lane
		want := []model.ID{}
		for _, offset := range offsets {
			want = append(want, r.add(r.copyAt(offset))[0].ID)
		}
		first, cutOff := r.claimOne(), r.copyAt(1)
		want[0] = cutOff.ID
		r.afterWrites(0, dynamotest.Throttle, func() {
			assert.True(t, other.dieAfter(1, func(ctx context.Context, doomed *rig) { _ = doomed.Append(ctx, r.now, []store.Item{cutOff}) }))
			held, err := other.Holds(t.Context(), r.now, r.lane, []store.Ref{{ID: cutOff.ID, Key: cutOff.Key, Offset: cutOff.Offset}})
			assert.Equal(t, []bool{true}, held, err)
		})
		r.delete(first)
		assert.Equal(t, want, r.drain(), name)
	}
}
