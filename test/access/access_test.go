// Package access_test tries every operation of every door with every kind of key.
package access_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryOperationHasARow(t *testing.T) {
	t.Parallel()
	var served []string
	for _, op := range newWorld(t).operations() {
		served = append(served, op.name)
	}
	assert.ElementsMatch(t, slices.Compact(served), slices.Collect(maps.Keys(rows)))
}

func TestWhatEachKeyMayDo(t *testing.T) {
	t.Parallel()
	for name, c := range columns {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.furnish()
			caller := w.keyFor(c)
			var allowed []operation
			before := w.snapshot()
			for _, op := range w.operations() {
				if c.allows(op.name) {
					allowed = append(allowed, op)
					continue
				}
				want := forbidden
				if len(c.may)+len(c.only) == 0 {
					want = unknownKey
				}
				verdict, answer := op.call(caller)
				assert.Equal(t, want, verdict, "%s: %s", op.name, answer)
				assert.NotContains(t, answer, private, op.name)
			}
			require.Equal(t, before, w.snapshot(), "a refused call changed something")
			if c.outsider {
				tryAsOutsider(t, c, allowed, caller)
				require.Equal(t, before, w.snapshot(), "an outsider changed something")
				return
			}
			for _, op := range allowed {
				verdict, answer := op.call(caller)
				assert.Equal(t, served, verdict, "%s: %.300s", op.name, answer)
				if c.only != nil {
					assert.NotContains(t, answer, "shop-q", op.name)
					assert.NotContains(t, answer, "shop-lite", op.name)
				} else if !slices.Contains(c.may, consume) {
					assert.NotContains(t, answer, privateBody, op.name)
				}
				if rows[op.name] != rootKey {
					assert.NotContains(t, answer, w.bystander.Secret, op.name)
				}
				if rows[op.name] >= consume {
					w.furnish()
				}
			}
		})
	}
}

// tryAsOutsider first makes the calls that cannot create what they name.
func tryAsOutsider(t *testing.T, c column, operations []operation, caller key) {
	for _, creates := range []bool{false, true} {
		for _, op := range operations {
			if op.creates != creates {
				continue
			}
			verdict, answer := op.call(caller)
			assert.NotContains(t, []outcome{unknownKey, failed}, verdict, "%s: %s", op.name, answer)
			assert.NotContains(t, answer, private, op.name)
			if !creates && rows[op.name] == anyKey && verdict == served {
				assert.NotContains(t, answer, "shop-", op.name)
			}
			// Templates belong to the whole account, whatever a key's prefix.
			if !creates && op.named && (op.name != "json getTemplate" || slices.Contains(c.may, wholeAccount)) {
				assert.Equal(t, absent, verdict, "%s: %s", op.name, answer)
			}
		}
	}
}
