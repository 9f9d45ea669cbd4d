package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/archive"
)

func dumpOf(pieces ...*store.Piece) store.Dump {
	return func(visit func(*store.Piece) error) (err error) {
		for i := 0; i < len(pieces) && err == nil; i++ {
			err = visit(pieces[i])
		}
		return err
	}
}

func write(t *testing.T, pieces ...*store.Piece) []byte {
	t.Helper()
	var backup bytes.Buffer
	require.NoError(t, archive.Write(&backup, dumpOf(pieces...)))
	return backup.Bytes()
}

func collect(dump store.Dump) (pieces []*store.Piece, err error) {
	err = dump(func(p *store.Piece) error {
		pieces = append(pieces, p)
		return nil
	})
	return pieces, err
}

func read(backup []byte) ([]*store.Piece, error) {
	return collect(archive.Read(bytes.NewReader(backup)))
}

// fill gives every field a value of its own, so that one which the format lacks is noticed.
func fill(v reflect.Value, next *int64) {
	*next++
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.UnixMilli(*next)))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, next)
		}
	case v.Kind() == reflect.Array:
		v.Set(reflect.ValueOf(model.ID{15: byte(*next)}))
	case v.Kind() == reflect.String:
		v.SetString(string(rune(*next)))
	case v.CanInt():
		v.SetInt(*next)
	case v.CanUint():
		v.SetUint(uint64(*next))
	default:
		v.SetBytes([]byte{0, byte(*next)})
	}
}

func TestEveryFieldComesBack(t *testing.T) {
	t.Parallel()
	full := &store.Piece{}
	fill(reflect.ValueOf(full).Elem(), new(int64))
	edges := &store.Piece{Kind: store.LaneEntry, FirstDue: time.UnixMilli(0), Entry: store.Entry{
		Ref: store.Ref{Offset: -1}, Expires: store.Never, State: store.State{Token: 1<<64 - 1},
	}}
	for _, want := range [][]*store.Piece{nil, {full, {Kind: store.LastPieceKind}, edges}} {
		got, err := read(write(t, want...))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestAnyDamageIsRefused(t *testing.T) {
	t.Parallel()
	payload := make([]byte, 300)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload) // cannot fail
	small := &store.Piece{Kind: store.LaneEntry, Entry: store.Entry{Payload: payload}}
	segment := &store.Piece{Kind: store.SharedPayload, Entry: store.Entry{Payload: make([]byte, 1<<20)}}
	good := write(t, segment, small)

	// An archive ends with zeros, which hold nothing.
	for size := 0; size < len(bytes.TrimRight(good, "\x00")); size += 61 {
		require.ErrorContains(t, archive.Verify(bytes.NewReader(good[:size])), "cut short", "%d bytes", size)
	}
	for at := 0; at < len(good); at += 7 {
		flipped := slices.Clone(good)
		flipped[at] ^= 4
		if archive.Verify(bytes.NewReader(flipped)) == nil {
			// Only padding may change unnoticed.
			got, err := read(flipped)
			require.NoError(t, err)
			require.True(t, reflect.DeepEqual([]*store.Piece{segment, small}, got))
		}
	}

	flipped := slices.Clone(good)
	flipped[bytes.Index(good, payload[100:200])] ^= 1
	got, err := read(flipped)
	require.ErrorContains(t, err, "damaged")
	assert.Len(t, got, 1, "nothing of a damaged segment is shown")
	for _, name := range []string{"pieces/00000001.zst", "pieces/00000002.zst", "SHA256"} {
		require.Error(t, archive.Verify(without(t, good, name)), name)
	}
}

func without(t *testing.T, backup []byte, name string) io.Reader {
	t.Helper()
	var rest bytes.Buffer
	in, out := tar.NewReader(bytes.NewReader(backup)), tar.NewWriter(&rest)
	for header, err := in.Next(); err == nil; header, err = in.Next() {
		if header.Name != name {
			require.NoError(t, out.WriteHeader(header))
			_, err := io.Copy(out, in)
			require.NoError(t, err)
		}
	}
	require.NoError(t, out.Close())
	return &rest
}

func TestWhatANewerVersionWroteIsRefused(t *testing.T) {
	t.Parallel()
	for _, backup := range [][]byte{
		bytes.Replace(write(t), []byte("format 2"), []byte("format 3"), 1), write(t, &store.Piece{Kind: store.LastPieceKind + 1}),
	} {
		_, err := read(backup)
		require.ErrorContains(t, err, "upgrade kurir")
	}
}

func TestTheBackupOfADumpThatFailsAtItsEndIsRefused(t *testing.T) {
	t.Parallel()
	var backup bytes.Buffer
	failure := errors.New("the store has changed")
	require.ErrorIs(t, archive.Write(&backup, func(visit func(*store.Piece) error) error {
		return errors.Join(visit(&store.Piece{Kind: store.SharedPayload, Entry: store.Entry{Payload: make([]byte, 1<<20)}}), failure)
	}), failure)
	require.ErrorContains(t, archive.Verify(&backup), "cut short")
}

func TestWhatExpiredInAnArchiveIsCounted(t *testing.T) {
	t.Parallel()
	now, lane := time.UnixMilli(1000), model.ID{15: 1}
	piece := func(kind store.PieceKind, expires time.Time) *store.Piece {
		return &store.Piece{Kind: kind, Owner: lane, Entry: store.Entry{Expires: expires}}
	}
	live, lasting := piece(store.LaneEntry, now.Add(time.Millisecond)), piece(store.CatalogRecord, time.Time{})
	backup := write(t, piece(store.LaneEntry, now), live, piece(store.LoggedEntry, now), lasting, piece(store.LaneEntry, now))
	var expired int64
	got, err := collect(archive.Read(bytes.NewReader(backup)).Unexpired(now, &expired))
	require.NoError(t, err)
	assert.Equal(t, []*store.Piece{live, lasting, {Kind: store.ExpiredCount, Owner: lane, Count: 2}}, got)
	assert.Equal(t, int64(2), expired)
}
