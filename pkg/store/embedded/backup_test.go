package embedded_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

func TestABackupUnderLoadHoldsWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	dir, acked := t.TempDir(), newLedger()
	r := open(t, nil, dir)
	for turn := range 20 {
		require.NoError(t, acked.work(r, turn))
	}
	var load sync.WaitGroup
	load.Go(func() {
		for turn := range 20 {
			assert.NoError(t, acked.work(r, turn))
		}
	})
	facts, restored := acked.snapshot(), filepath.Join(t.TempDir(), "restored")
	require.NoError(t, embedded.Load(t.Context(), r.now(), r.Dump(t.Context(), r.now()), restored, options(nil)))
	load.Wait()
	leftovers, err := filepath.Glob(filepath.Join(dir, "checkpoint*"))
	require.NoError(t, err)
	require.Empty(t, leftovers)
	acked.requireHolds(open(t, nil, restored), facts)
}

func TestASlowBackupHoldsUpNoClose(t *testing.T) {
	t.Parallel()
	r, pieces := inMemory(t), 0
	r.add(r.items(3, "", 2000))
	require.NoError(t, r.Dump(t.Context(), r.now())(func(p *store.Piece) error {
		pieces++
		assert.Len(t, p.Payload, 2000)
		return r.Close()
	}))
	assert.Equal(t, 3, pieces)
}

func TestACopyStoresASharedPayloadOnceAndFreesIt(t *testing.T) {
	t.Parallel()
	r, other := inMemory(t), model.ID{15: 9}
	items := r.items(1, "", 50_000)
	items[0].Targets = append(items[0].Targets, items[0].Targets[0])
	items[0].Targets[1].Lane = other
	r.add(items)
	// A shared store's dump may show an entry twice.
	twice := func(visit func(*store.Piece) error) error {
		return r.Dump(t.Context(), r.now())(func(p *store.Piece) error { return errors.Join(visit(p), visit(p)) })
	}
	fs := vfs.NewMem()
	require.NoError(t, embedded.Load(t.Context(), r.now(), twice, "data", options(fs)))
	copied := open(t, fs, "data")
	assert.ElementsMatch(t, r.keys(), copied.keys())
	assert.Equal(t, int64(1), copied.count().Active)
	require.NoError(t, errors.Join(copied.Drop(t.Context(), r.lane), copied.Drop(t.Context(), other)))
	assert.Empty(t, copied.keys())
}

func TestAPowerCutLeavesHalfARestoreThatOnlyARestoreOpens(t *testing.T) {
	t.Parallel()
	r, fs := inMemory(t), vfs.NewCrashableMem()
	r.add(r.items(2500, "", 10))
	whole, seen := r.Dump(t.Context(), r.now()), 0
	var cut *vfs.MemFS
	failure := errors.New("the archive ends")
	err := embedded.Load(t.Context(), r.now(), func(visit func(*store.Piece) error) error {
		return whole(func(p *store.Piece) error {
			seen++
			if seen < 1500 {
				return visit(p)
			}
			cut = fs.CrashClone(vfs.CrashCloneCfg{})
			return failure
		})
	}, "data", options(fs))
	require.ErrorIs(t, err, failure)
	require.ErrorIs(t, errOf(fs.Stat("data")), os.ErrNotExist)

	require.ErrorIs(t, errOf(embedded.Open("data", options(cut))), store.ErrHalfRestored)
	require.NoError(t, embedded.Load(t.Context(), r.now(), whole, "data", options(cut)))
	cut = cut.CrashClone(vfs.CrashCloneCfg{})
	require.ErrorIs(t, embedded.Load(t.Context(), r.now(), whole, "data", options(cut)), embedded.ErrNotEmpty)
	assert.Equal(t, int64(2500), open(t, cut, "data").count().Active)
}

func TestUnpackRefusesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	fs := vfs.NewMem()
	r := open(t, fs, "data")
	payload := r.add(r.items(1, "", 100))[0].Payload
	require.NoError(t, r.Close())
	good := embeddedtest.Pack(t, fs, "data")

	refuses := func(archive []byte, want string) {
		t.Helper()
		parent := t.TempDir()
		require.ErrorContains(t, embedded.Unpack(bytes.NewReader(archive), filepath.Join(parent, "data"), options(nil)), want)
		left, err := os.ReadDir(parent)
		require.NoError(t, err)
		require.Empty(t, left)
	}
	// An archive ends with two blocks of zeros, which hold nothing.
	for size := 0; size < len(good)-1024; size += 512 {
		refuses(good[:size], "cut short")
	}
	refuses(good[:len(good)-1], "cut short")
	refuses(bytes.Repeat([]byte("text "), 500), "not a kurir backup")
	refuses(bytes.Replace(good, []byte("format 1"), []byte("format 2"), 1), "newer kurir")
	flipped := slices.Clone(good)
	flipped[bytes.Index(good, payload)] ^= 1
	refuses(flipped, "checksum")
	for _, header := range []tar.Header{
		{Name: "../outside"}, {Name: "db/../../outside"}, {Name: "db/.."}, {Name: `db/..\outside`}, {Name: "/db/x"},
		{Name: "db/link", Typeflag: tar.TypeSymlink, Linkname: ".."},
	} {
		var archive bytes.Buffer
		require.NoError(t, tar.NewWriter(&archive).WriteHeader(&header))
		refuses(archive.Bytes(), "not a kurir backup")
	}

	used := t.TempDir()
	require.NoError(t, embedded.Unpack(bytes.NewReader(good), used, options(nil)))
	before := tree(t, used)
	require.ErrorIs(t, embedded.Unpack(bytes.NewReader(good), used, options(nil)), embedded.ErrNotEmpty)
	require.Equal(t, before, tree(t, used))
}
