package e2e_test

import (
	"bytes"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/target"
)

func TestARestoredBackupHoldsAllThatWasAcknowledgedBeforeIt(t *testing.T) {
	t.Parallel()
	tg, dir := target.Start(t), t.TempDir()
	file, data := filepath.Join(dir, "backup.tar"), filepath.Join(dir, "restored")
	queue := tg.Client().Queue("q")
	book := newLedger(t, queue)
	stop := book.load(t, queue, 200)
	before := book.promises()
	run(t, tg.Command("backup", file))
	stop()
	// What was acknowledged while the backup ran may or may not be in it.
	after := book.promises()
	maps.DeleteFunc(before, func(body string, promised fate) bool { return promised != deleted && after[body] >= unknown })

	run(t, target.Command(t, "restore", file, "--data", data))
	restored := target.Start(t, target.Flags("--data", data), target.Env("KURIR_ACCOUNT_ID="))
	requireKept(t, restored.Client().Queue("q"), before)

	_, output := refusal(t, target.Command(t, "restore", file, "--data", tg.Data))
	assert.Contains(t, output, "not empty")
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(file, info.Size()/2))
	_, output = refusal(t, target.Command(t, "restore", file, "--data", data+"2"))
	assert.Contains(t, output, "cut short")
	assert.NoDirExists(t, data+"2")
}

func TestAFailedBackupLeavesTheEarlierOne(t *testing.T) {
	t.Parallel()
	tg, dir := target.Start(t), t.TempDir()
	file := filepath.Join(dir, "backup.tar")
	require.NoError(t, os.WriteFile(file, []byte("earlier"), 0o600))
	admin, err := tg.Client().CreateKey(t.Context(), wire.KeySettings{Role: new("admin")})
	require.NoError(t, err)

	_, output := refusal(t, tg.Command("backup", file, "--access-key-id", admin.ID, "--access-key-secret", admin.Secret))
	assert.Contains(t, output, "needs the root key")
	kept, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, "earlier", string(kept))
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

func TestDynamoDBPointsToItsOwnBackups(t *testing.T) {
	t.Parallel()
	status, body := target.StartOnDynamoDB(t).Call(http.MethodGet, "/v1/backup", "")
	assert.Equal(t, http.StatusBadRequest, status)
	assert.Contains(t, body, "kurir backup --store dynamodb")
}

func TestAMistakeIsNamedAndMakesNothing(t *testing.T) {
	t.Parallel()
	tg, dir, db := target.Start(t), t.TempDir(), dynamotest.New(t)
	good, damaged, absent := filepath.Join(dir, "good.tar"), filepath.Join(dir, "damaged.tar"), filepath.Join(dir, "absent")
	run(t, tg.Command("backup", good))
	archive, err := os.ReadFile(good)
	require.NoError(t, err)
	archive[bytes.Index(archive, []byte("pieces/"))+520] ^= 1
	require.NoError(t, os.WriteFile(damaged, archive, 0o600))

	tables := " --store dynamodb --dynamodb-endpoint " + db.Endpoint + " --table-prefix " + db.Prefix
	for command, says := range map[string]string{
		"restore " + damaged + tables:                         "do not match its checksum",
		"restore " + damaged + " --data " + absent:            "do not match its checksum",
		"restore backup_test.go" + tables:                     "is not a kurir backup",
		"restore " + absent + tables:                          "no such file",
		"restore " + good + " --table-prefix p":               "--table-prefix needs --store dynamodb",
		"restore " + good + " --data " + absent + tables:      "cannot go with --store dynamodb",
		"backup " + absent + tables:                           "does not exist",
		"backup " + absent + " --data " + absent:              "no kurir store",
		"backup " + absent + " --data " + tg.Data:             "in use",
		"backup " + absent + " --access-key-secret not-right": "key",
	} {
		_, output := refusal(t, tg.Command(strings.Fields(command)...))
		assert.Contains(t, output, says, command)
	}
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, files, 2)
	assert.Empty(t, db.Dump(t))

	target.StartOnDynamoDB(t, target.On(db)).Stop()
	before := db.Dump(t)
	_, output := refusal(t, target.Command(t, strings.Fields("restore "+good+tables)...))
	assert.Contains(t, output, "not empty")
	assert.Equal(t, string(before), string(db.Dump(t)))
}
