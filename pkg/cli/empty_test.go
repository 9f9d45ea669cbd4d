package cli_test

import (
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

// An unset shell variable leaves an empty value, which must not stand for everything or for a default.
func TestAnEmptyValueChoosesNothing(t *testing.T) {
	s := serve(t)
	s.ok("queue create q")
	mns, archive := serveMNS(t, "http://127.0.0.1/"), filepath.Join(t.TempDir(), "backup.tar")
	s.ok("backup", archive)
	gone := httptest.NewServer(nil)
	gone.Close()
	t.Chdir(t.TempDir())
	for _, command := range []string{
		"apply --prune --yes -f " + s.file("{}") + " --prefix",
		"import mns --messages --from " + mns + " --prefix",
		"restore " + archive + " --data",
		"backup " + archive + " --data",
		"serve --store dynamodb --dynamodb-endpoint " + gone.URL + " --table-prefix",
		"restore absent.tar --store dynamodb --dynamodb-endpoint " + gone.URL + " --table-prefix",
	} {
		got := s.feed("", command, "")
		assert.Equal(t, 2, got.code, command)
		assert.Contains(t, got.err, "cannot be empty", command)
	}
	assert.Equal(t, "queues:\n  q: {}\n", s.ok("export"))
}
