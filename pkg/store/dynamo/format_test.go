package dynamo_test

import (
	"context"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

var writeFixture = flag.String("write-fixture", "", "save the tables of the newest format to this file; never replace an old one")

// sample is the content of a fixture: one of every kind of item.
type sample struct {
	now                                  time.Time
	lane, log                            model.ID
	deleted, large, held, waiting, plain store.Item
	lease                                store.State
	record                               store.Record
}

func newSample() sample {
	now := time.UnixMilli(1_800_000_000_000)
	s := sample{now: now, lane: model.ID{1}, log: model.ID{2}}
	item := func(n byte, key, payload string, priority uint8) store.Item {
		id := model.FirstID(now)
		id[15] = n
		return store.Item{
			ID: id, Key: key, Payload: []byte(payload), RepeatUntil: now.Add(time.Hour),
			Log:     &store.LogTarget{Log: s.log, Expires: now.Add(model.Day), Relay: []byte("relay")},
			Targets: []store.Target{{Lane: s.lane, Expires: now.Add(model.Day), State: store.State{Due: now, Priority: priority}}},
		}
	}
	s.deleted, s.held, s.waiting = item(1, "", "settled", 1), item(2, "key", "held", 2), item(3, "key", "waiting", 2)
	s.plain, s.large = item(4, "", "plain", 8), item(5, "", strings.Repeat("large", 200), 16)
	s.lease = store.State{Due: now.Add(time.Minute), Priority: 2, Token: 1 << 63, Attempts: 3, Received: now, Note: []byte("note")}
	s.record = store.Record{Name: "name", Value: []byte("value"), Expires: now.Add(model.Day)}
	return s
}

func (s sample) items() []store.Item {
	return []store.Item{s.deleted, s.held, s.waiting, s.plain, s.large}
}

func (s sample) write(t *testing.T, r *rig) {
	t.Helper()
	r.add(s.items()...)
	r.delete(r.claimOne())
	r.swap(store.Change{Ref: store.Ref{ID: s.held.ID, Key: "key"}, State: s.lease})
	_, err := r.PutRecord(t.Context(), r.now, "space", s.record)
	require.NoError(t, err)
}

func (s sample) check(t *testing.T, r *rig) {
	t.Helper()
	repeated := r.add(s.items()...)
	assert.Equal(t, int64(1), repeated[2].Offset)
	assert.Equal(t, model.Counts{Active: 3, Inactive: 1, Oldest: s.now}, r.count())

	for key, want := range map[string][]store.Item{"": s.items(), "key": {s.held, s.waiting}} {
		logged, _, err := r.ReadLog(t.Context(), r.now, store.LogRead{Log: s.log, Key: key, To: store.Never, Page: store.Page{Limit: 10}})
		require.NoError(t, err)
		require.Len(t, logged, len(want))
		for i, entry := range logged {
			assert.Equal(t, want[i].ID, entry.ID)
			assert.Equal(t, want[i].Payload, entry.Payload)
			assert.Equal(t, want[i].Log.Relay, entry.Relay)
		}
	}
	next, err := r.NextOffset(t.Context(), r.now, s.log, "key")
	require.NoError(t, err)
	assert.Equal(t, int64(2), next)

	record, err := r.GetRecord(t.Context(), r.now, "space", "name")
	require.NoError(t, err)
	require.NotNil(t, record)
	s.record.Version = record.Version
	assert.Equal(t, s.record, *record)

	scanned, _, err := r.Scan(t.Context(), r.now, store.Scan{Lane: s.lane, Page: store.Page{Limit: 1}})
	require.NoError(t, err)
	require.Len(t, scanned, 1)
	assert.Equal(t, s.lease, scanned[0].State)
	assert.Equal(t, []model.ID{s.plain.ID, s.large.ID}, r.drain())
	r.now = s.lease.Due
	assert.Equal(t, []model.ID{s.held.ID, s.waiting.ID}, r.drain())
}

func (s sample) rig(t *testing.T) *rig {
	t.Helper()
	r := newRig(t)
	r.now, r.lane = s.now, s.lane
	return r
}

func TestTheCurrentFormatReadsBack(t *testing.T) {
	t.Parallel()
	s := newSample()
	r := s.rig(t)
	s.write(t, r)
	s.check(t, r.another())
}

func TestFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	s := newSample()
	r := s.rig(t)
	fixture, err := os.ReadFile("testdata/format1.jsonl")
	require.NoError(t, err)
	r.db.Load(t, fixture)
	s.check(t, r.another())
}

func FuzzCursor(f *testing.F) {
	s, err := dynamo.Open(f.Context(), config(dynamotest.New(f)))
	require.NoError(f, err)
	for _, seed := range []string{"", "!", "cQ", "bP" + strings.Repeat("_", 22), "cf" + strings.Repeat("_", 51) + "w"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		page, allowed := store.Page{Cursor: cursor, Limit: 1}, []model.Code{"", model.InvalidArgument}
		_, _, err := s.Scan(t.Context(), time.Now(), store.Scan{Page: page})
		assert.Contains(t, allowed, model.CodeOf(err))
		for _, key := range []string{"", "key"} {
			_, _, err = s.ReadLog(t.Context(), time.Now(), store.LogRead{Key: key, To: store.Never, Page: page})
			assert.Contains(t, allowed, model.CodeOf(err))
		}
	})
}

// packedSample is a fixture's pack, with a seat of every kind, and the pack that a repeat made void.
func packedSample(r *rig) []store.Item {
	items := make([]store.Item, 6)
	for i := range items {
		items[i] = r.item("", []int{10, 0, 300, 2000, 20, 30}[i])
		items[i].ID, items[i].RepeatUntil = model.FirstID(r.now.Add(time.Duration(i)*time.Millisecond)), r.now.Add(time.Hour)
	}
	return items
}

func writePackedSample(r *rig, lease store.State) {
	items := packedSample(r)
	const payloadsAndManifest = 3
	r.dieAfter(payloadsAndManifest, func(ctx context.Context, doomed *rig) { _ = doomed.Append(ctx, r.now, items) })
	r.add(items...)
	change := func(n int, state store.State) store.Change {
		return store.Change{Ref: store.Ref{ID: items[n].ID}, State: state}
	}
	extended := store.State{Due: lease.Due, Priority: model.DefaultPriority, Token: lease.Token, Attempts: 1, Received: r.now}
	r.swap(store.Change{Ref: store.Ref{ID: items[0].ID}, Delete: true}, change(1, extended), change(4, lease))
	r.dieAfter(1, func(ctx context.Context, doomed *rig) {
		_, _ = doomed.Swap(ctx, r.now, r.lane, []store.Change{change(5, lease)})
	})
}

func checkPackedSample(r *rig, lease store.State) {
	items := r.add(packedSample(r)...)
	assert.Equal(r.t, model.Counts{Active: 2, Inactive: 3, Oldest: r.now}, r.count())
	for _, it := range items[1:] {
		entry, err := r.Get(r.t.Context(), r.now, r.lane, store.Ref{ID: it.ID})
		require.NoError(r.t, err)
		assert.Equal(r.t, string(it.Payload), string(entry.Payload))
		if it.ID.Compare(items[4].ID) >= 0 {
			assert.Equal(r.t, lease, entry.State)
		}
	}
	assert.Equal(r.t, idsOf(items[2:4]), r.drain())
	r.now = lease.Due
	assert.ElementsMatch(r.t, []model.ID{items[1].ID, items[4].ID, items[5].ID}, r.drain())
}

func TestFormat2OpensWhole(t *testing.T) {
	t.Parallel()
	s := newSample()
	written := s.rig(t)
	writePackedSample(written, s.lease)
	if *writeFixture != "" {
		require.NoError(t, os.WriteFile(*writeFixture, written.db.Dump(t), 0o600))
	}
	checkPackedSample(written.another(), s.lease)

	r := s.rig(t)
	fixture, err := os.ReadFile("testdata/format2.jsonl")
	require.NoError(t, err)
	r.db.Load(t, fixture)
	checkPackedSample(r.another(), s.lease)
}

func TestFormat1IsRaisedBeforeTheFirstPack(t *testing.T) {
	t.Parallel()
	s := newSample()
	r := s.rig(t)
	fixture, err := os.ReadFile("testdata/format1.jsonl")
	require.NoError(t, err)
	r.db.Load(t, fixture)
	r = r.another()
	changes := r.db.Record()
	raised := func(c dynamotest.Change) bool { return c.Keys["p"].String() == "f" && c.New["n"].String() == "2" }
	r.add(r.batch(2, 10)...)
	alone := len(changes())
	r.add(r.batch(3, 10)...)
	assert.Equal(t, alone, slices.IndexFunc(changes(), raised))
}
