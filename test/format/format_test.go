// Package format_test holds every later version to what earlier ones stored.
package format_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
	"github.com/kurir-mq/kurir/test/rig/checkout"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

var (
	newFixture = flag.String("write-fixture", "", "add fixtures of this name, such as format2; an old one is never replaced")
	newBackup  = flag.String("write-backup", "", "add a fixture of this name that pins the backup format")
)

// fixture is a store, and what its clients were holding when it was saved.
type fixture struct {
	Store []byte `json:"store"`
	Held  held   `json:"held"`
}

// stores open an empty store, or a saved one, and return a function that saves it.
var stores = map[string]func(t *testing.T, saved []byte) (store.Store, func() []byte){
	"embedded": func(t *testing.T, saved []byte) (store.Store, func() []byte) {
		dir := t.TempDir()
		if saved != nil {
			require.NoError(t, embedded.Unpack(bytes.NewReader(saved), dir, embedded.Options{}))
		}
		s := must(embedded.Open(dir, embedded.Options{}))(t)
		t.Cleanup(func() { assert.NoError(t, s.Close()) })
		return s, func() []byte {
			require.NoError(t, s.Close())
			return embeddedtest.Pack(t, vfs.Default, dir)
		}
	},
	"dynamodb": func(t *testing.T, saved []byte) (store.Store, func() []byte) {
		db := dynamotest.New(t)
		return openTables(t, db, saved), func() []byte { return db.Dump(t) }
	},
}

func openTables(t *testing.T, db *dynamotest.DB, saved []byte) store.Store {
	t.Helper()
	config := dynamo.Config{Client: db.Client, TablePrefix: db.Prefix, CreateTables: true}
	must(dynamo.Open(t.Context(), config))(t)
	db.Load(t, saved)
	return must(dynamo.Open(t.Context(), config))(t)
}

// writeFixtures makes its keys from a seed that anyone can read here, so they protect nothing.
func writeFixtures(t *testing.T) {
	cryptotest.SetGlobalRandom(t, 1)
	for kind, open := range stores {
		s, contents := open(t, nil)
		written := fixture{Held: write(t, s)}
		written.Store = contents()
		save(t, *newFixture+"."+kind, written)
	}
}

func save(t *testing.T, name string, f fixture) {
	t.Helper()
	file := must(os.OpenFile(filepath.Join("testdata", name+".json.gz"), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644))(t)
	packer := gzip.NewWriter(file)
	require.NoError(t, json.NewEncoder(packer).Encode(f))
	require.NoError(t, packer.Close())
	require.NoError(t, file.Close())
}

func load(t *testing.T, path string) (f fixture) {
	t.Helper()
	packed := must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path))(t))))(t)
	require.NoError(t, json.Unmarshal(must(io.ReadAll(packed))(t), &f))
	return f
}

func TestEveryFixtureOpensWhole(t *testing.T) {
	if *newFixture != "" {
		require.True(t, t.Run("write", writeFixtures))
	}
	for kind, open := range stores {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			used := map[string]bool{}
			for _, path := range must(filepath.Glob("testdata/*." + kind + ".json.gz"))(t) {
				saved := load(t, path)
				s, _ := open(t, saved.Store)
				for _, record := range read(t, s, saved.Held) {
					used[record] = true
				}
			}
			wanted := append(recordKinds(t), tallyKind)
			for _, field := range messageFields {
				wanted = append(wanted, field.Name)
			}
			assert.ElementsMatch(t, wanted, slices.Collect(maps.Keys(used)),
				"each kind of record and field of a message must be in a fixture and be read from it: extend write and read, then add one with -write-fixture")
		})
	}
}

var messageFields = reflect.VisibleFields(reflect.TypeFor[model.Message]())

// recordKinds finds the kinds of catalog record in the source.
func recordKinds(t *testing.T) (kinds []string) {
	t.Helper()
	call := regexp.MustCompile(`(func )?NewTable\[[^\]]+\]\((?:.*?, "([^"]+)"\))?`)
	require.NoError(t, filepath.WalkDir(filepath.Join(checkout.Root(), "pkg"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		for _, match := range call.FindAllStringSubmatch(string(must(os.ReadFile(path))(t)), -1) {
			if match[1] == "" {
				require.NotEmpty(t, match[2], "%s must name its kind of record by a literal", path)
				kinds = append(kinds, match[2])
			}
		}
		return nil
	}))
	require.Contains(t, kinds, "queue")
	return kinds
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}
