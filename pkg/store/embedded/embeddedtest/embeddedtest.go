// Package embeddedtest gives tests the real embedded store, in memory.
package embeddedtest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

// New returns an empty store that is closed when the test ends. For a testing/synctest bubble, call
// it inside the bubble.
func New(tb testing.TB) store.Store {
	tb.Helper()
	return open(tb, inMemory())
}

// From is New for a store that is made from a dump.
func From(tb testing.TB, now time.Time, dump store.Dump) store.Store {
	tb.Helper()
	options := inMemory()
	require.NoError(tb, embedded.Load(tb.Context(), now, dump, "data", options))
	return open(tb, options)
}

func inMemory() embedded.Options {
	return embedded.Options{FS: vfs.NewMem(), Logger: slog.New(slog.DiscardHandler)}
}

func open(tb testing.TB, options embedded.Options) store.Store {
	tb.Helper()
	s, err := embedded.Open("data", options)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, s.Close()) })
	return s
}
