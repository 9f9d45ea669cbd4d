package format_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/server"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/archive"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

// restoreVariable makes this program a restore of its standard input, into the spot that the variable
// holds. The real binary's clock would find all in a fixture expired.
const restoreVariable = "FORMAT_TEST_RESTORE"

func TestMain(m *testing.M) {
	var to spot
	if json.Unmarshal([]byte(os.Getenv(restoreVariable)), &to) == nil {
		_, err := to.place().Restore(context.Background(), epoch, os.Stdin)
		slog.Error("the restore ended before it was killed", "error", err)
		os.Exit(1)
	}
	for _, variable := range dynamotest.Env() {
		name, value, _ := strings.Cut(variable, "=")
		os.Setenv(name, value)
	}
	m.Run()
}

// spot is a folder or a set of tables.
type spot struct {
	Data, Endpoint, Prefix string
	db                     *dynamotest.DB
}

func newFolder(t *testing.T) spot { return spot{Data: filepath.Join(t.TempDir(), "data")} }

func newTables(t *testing.T) spot {
	db := dynamotest.New(t)
	return spot{Endpoint: db.Endpoint, Prefix: db.Prefix, db: db}
}

type noProgress struct{ io.Writer }

func (noProgress) Close() error { return nil }

func (s spot) place() *server.Place {
	return &server.Place{
		Data: s.Data, Settings: app.Settings{DynamoDBEndpoint: app.URL(s.Endpoint), TablePrefix: app.Scope(s.Prefix)},
		Progress: func(string, int64) io.WriteCloser { return noProgress{io.Discard} },
	}
}

func (s spot) backup(t *testing.T) []byte {
	t.Helper()
	var backup bytes.Buffer
	require.NoError(t, s.place().Backup(t.Context(), epoch, &backup))
	return backup.Bytes()
}

func (s spot) restore(t *testing.T, backup []byte) spot {
	t.Helper()
	must(s.place().Restore(t.Context(), epoch, bytes.NewReader(backup)))(t)
	return s
}

// contents returns all that is stored, without what a store may choose: where it keeps payloads,
// how long it keeps a counter beyond its use, and the age of an entry that is never due.
func (s spot) contents(t *testing.T) (pieces []store.Piece) {
	t.Helper()
	shared, expired := map[model.ID][]byte{}, map[model.ID]int64{}
	require.NoError(t, archive.Read(bytes.NewReader(s.backup(t))).Unexpired(epoch, new(int64))(func(p *store.Piece) error {
		switch p.Kind {
		case store.SharedPayload:
			shared[p.ID] = p.Payload
		case store.ExpiredCount:
			expired[p.Owner] += p.Count
		default:
			pieces = append(pieces, *p)
		}
		return nil
	}))
	for i := range pieces {
		p := &pieces[i]
		if p.Shared.Size > 0 {
			p.Payload, p.Shared = shared[p.Shared.ID], store.PayloadRef{}
		}
		if p.Kind == store.Counter {
			p.Expires = p.Expires.Truncate(time.Minute)
		}
		if p.Due.Equal(store.Never) {
			p.FirstDue = store.Never
		}
	}
	for lane, count := range expired {
		pieces = append(pieces, store.Piece{Kind: store.ExpiredCount, Owner: lane, Count: count})
	}
	require.NotEmpty(t, pieces)
	return pieces
}

func (s spot) open(t *testing.T) store.Store {
	t.Helper()
	if s.db != nil {
		return openTables(t, s.db, nil)
	}
	opened := must(embedded.Open(s.Data, embedded.Options{}))(t)
	t.Cleanup(func() { require.NoError(t, opened.Close()) })
	return opened
}

// killRestore starts a restore and kills it part of the way: on DynamoDB at its fortieth write, and in a
// folder once that has a database. It then requires that no server starts there.
func (s spot) killRestore(t *testing.T, backup []byte) spot {
	t.Helper()
	cmd := exec.Command(must(os.Executable())(t))
	cmd.Env, cmd.Stderr = append(os.Environ(), restoreVariable+"="+string(must(json.Marshal(s))(t))), os.Stderr
	input := must(cmd.StdinPipe())(t)
	require.NoError(t, cmd.Start())
	flags := []string{"--data", s.Data}
	if s.db == nil {
		must(input.Write(backup[:len(backup)-2048]))(t)
		require.Eventually(t, func() bool { return len(must(filepath.Glob(filepath.Join(s.Data, "db", "*.log")))(t)) > 0 }, time.Minute, 5*time.Millisecond)
		require.NoError(t, cmd.Process.Kill())
	} else {
		flags = []string{"--store", "dynamodb", "--dynamodb-endpoint", s.Endpoint, "--table-prefix", s.Prefix}
		var writes atomic.Int64
		s.db.SetHook(func(call dynamotest.Call) dynamotest.Fate {
			if !call.Writes() || writes.Add(1) < 40 {
				return dynamotest.Serve
			}
			_ = cmd.Process.Kill() // several writes may be under way
			return dynamotest.Fail
		})
		must(input.Write(backup))(t)
		require.NoError(t, input.Close())
	}
	require.Error(t, cmd.Wait())
	if s.db != nil {
		s.db.SetHook(nil)
	}
	require.Contains(t, refusal(t, flags...), store.ErrHalfRestored.Error())
	return s
}

// Each embedded fixture is also a backup of format 1, and the oldest is that of the first release.
func TestEveryFolderFixtureGoesToDynamoDBAndBackThroughKills(t *testing.T) {
	t.Parallel()
	for _, path := range must(filepath.Glob("testdata/*.embedded.json.gz"))(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			saved := load(t, path)
			tables := newTables(t).killRestore(t, saved.Store).restore(t, saved.Store)
			backup := tables.backup(t)
			folder := newFolder(t).killRestore(t, backup).restore(t, backup)
			require.ElementsMatch(t, newFolder(t).restore(t, saved.Store).contents(t), folder.contents(t))
			read(t, tables.open(t), saved.Held)
			read(t, folder.open(t), saved.Held)
		})
	}
}

func TestEveryDynamoDBFixtureGoesToAFolder(t *testing.T) {
	t.Parallel()
	for _, path := range must(filepath.Glob("testdata/*.dynamodb.json.gz"))(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			saved, tables := load(t, path), newTables(t)
			openTables(t, tables.db, saved.Store)
			read(t, newFolder(t).restore(t, tables.backup(t)).open(t), saved.Held)
		})
	}
}

func TestEveryBackupFixtureRestores(t *testing.T) {
	t.Parallel()
	if *newBackup != "" {
		saved := load(t, "testdata/scheduling.embedded.json.gz")
		saved.Store = newFolder(t).restore(t, saved.Store).backup(t)
		save(t, *newBackup+".backup", saved)
	}
	paths := must(filepath.Glob("testdata/*.backup.json.gz"))(t)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		saved := load(t, path)
		read(t, newFolder(t).restore(t, saved.Store).open(t), saved.Held)
	}
}
