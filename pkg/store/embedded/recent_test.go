package embedded_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
)

func TestAChangeThatFailsLeavesNothingInTheCache(t *testing.T) {
	r := inMemory(t)
	items, leases := r.add(r.items(2, "", 100)), 0
	_, err := r.Claim(t.Context(), r.now(), store.Claim{Selection: r.all(), Max: 2, Lease: func(s store.State) store.State {
		s.Due, s.Attempts = r.now().Add(lease), 7
		if leases++; leases == 2 {
			s.Priority = 0
		}
		return s
	}})
	require.Error(t, err)
	entries := r.claim(2)
	require.Len(t, entries, 2)
	require.Equal(t, items[0].ID, entries[0].ID)
	require.Equal(t, 1, entries[0].Attempts)
}
