package embedded_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
)

func TestCachedEntriesShareNoBytesWithCallers(t *testing.T) {
	r := inMemory(t)
	items := r.items(1, "", 100)
	items[0].Targets[0].State.Note = []byte("note")
	payload := bytes.Clone(items[0].Payload)
	r.add(items)
	clear(items[0].Payload)
	clear(items[0].Targets[0].State.Note)
	check := func(e *store.Entry) {
		require.Equal(t, payload, e.Payload)
		require.Equal(t, "note", string(e.Note))
		clear(e.Payload)
		clear(e.Note)
	}
	check(&r.claim(1)[0])
	for range 2 {
		e, err := r.Get(t.Context(), r.now(), r.lane, store.Ref{ID: items[0].ID})
		require.NoError(t, err)
		check(e)
	}
}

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
