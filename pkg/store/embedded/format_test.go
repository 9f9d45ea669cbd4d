package embedded_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

var newFixture = flag.String("fixture", "", "write the sample store to this file, to pin a new format")

// sample is a small store with every kind of key. Its times are in the past, and so always trusted.
type sample struct {
	now       time.Time
	lane, log model.ID
	// The items are plain, with a large payload of its own, two in a line, and deleted.
	items []store.Item
}

func newSample() sample {
	s := sample{now: time.UnixMilli(1_700_000_000_000), lane: model.ID{15: 1}, log: model.ID{15: 2}}
	for i, shape := range []struct {
		key    string
		size   int
		logged bool
	}{{"", 10, true}, {"", 2000, false}, {"k", 2000, true}, {"k", 10, true}, {"", 10, false}} {
		item := store.Item{
			ID: model.FirstID(s.now.Add(time.Duration(i-10) * time.Second)), Key: shape.key,
			Payload: bytes.Repeat([]byte{byte('a' + i)}, shape.size), RepeatUntil: s.now.Add(time.Hour),
			Targets: []store.Target{{Lane: s.lane, Expires: s.now.Add(day), State: store.State{
				Due: s.now.Add(time.Duration(i) * time.Second), Priority: 8, Token: uint64(i),
				Attempts: i, Received: s.now.Add(-time.Second), Note: []byte("note"),
			}}},
		}
		if shape.logged {
			item.Log = &store.LogTarget{Log: s.log, Expires: s.now.Add(day), Relay: []byte("relay")}
		}
		s.items = append(s.items, item)
	}
	return s
}

func (s sample) write(t *testing.T) []byte {
	t.Helper()
	fs := vfs.NewMem()
	r := open(t, fs, "data")
	require.NoError(t, r.Append(t.Context(), s.now, s.items))
	require.NoError(t, r.Close())
	r = open(t, fs, "data") // what came before is now in a table; the rest stays in Pebble's log
	removal := store.Change{Ref: store.Ref{ID: s.items[4].ID}, Token: 4, Delete: true}
	require.NoError(t, errOf(r.Swap(t.Context(), s.now, s.lane, []store.Change{removal})))
	require.NoError(t, errOf(r.PutRecord(t.Context(), s.now, "space", store.Record{Name: "name", Value: []byte("value"), Expires: s.now.Add(day)})))
	require.NoError(t, r.Close())
	return embeddedtest.Pack(t, fs, "data")
}

func (s sample) check(t *testing.T, archive []byte) {
	t.Helper()
	dir, ctx := t.TempDir(), t.Context()
	require.NoError(t, embedded.Unpack(bytes.NewReader(archive), dir, options(nil)))
	r := open(t, nil, dir)
	r.skew = time.Until(s.now.Add(time.Minute))

	record, err := r.GetRecord(ctx, s.now, "space", "name")
	require.NoError(t, err)
	require.Equal(t, &store.Record{Name: "name", Value: []byte("value"), Version: 1<<40 + 1, Expires: s.now.Add(day)}, record)

	logged, _, err := r.ReadLog(ctx, s.now, store.LogRead{Log: s.log, Key: "k", FromOffset: 1, Page: store.Page{Limit: 9}})
	require.NoError(t, err)
	require.Equal(t, []store.LogEntry{{
		Ref: store.Ref{ID: s.items[3].ID, Key: "k", Offset: 1}, Expires: s.now.Add(day), Payload: s.items[3].Payload, Relay: []byte("relay"),
	}}, logged)
	next, err := r.NextOffset(ctx, s.now, s.log, "k")
	require.NoError(t, err)
	require.Equal(t, int64(2), next)

	entries, _, err := r.Scan(ctx, s.now, store.Scan{Lane: s.lane, Page: store.Page{Limit: 9}})
	require.NoError(t, err)
	require.Len(t, entries, 4)
	for i, entry := range entries {
		require.Equal(t, s.items[i].Targets[0].State, entry.State)
		require.Equal(t, s.items[i].Targets[0].Expires, entry.Expires)
		require.Equal(t, s.items[i].Payload, entry.Payload)
	}

	r.add(s.items)
	require.Equal(t, model.Counts{Active: 4}, r.count())
	require.Equal(t, idsOf(s.items[:4]), r.drain())
	require.NoError(t, r.Drop(ctx, s.lane))
	require.NoError(t, r.Drop(ctx, s.log))
	require.Len(t, r.keys(), 1, "only the record is left")
}

func TestEveryFormatOpensWhole(t *testing.T) {
	t.Parallel()
	current := newSample().write(t)
	newSample().check(t, current)
	if *newFixture != "" {
		require.NoError(t, os.WriteFile(*newFixture, current, 0o600))
	}
	fixtures, err := filepath.Glob("testdata/format*.tar")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, name := range fixtures {
		archive, err := os.ReadFile(name)
		require.NoError(t, err)
		newSample().check(t, archive)
	}
}
