package cli_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/cli"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func TestEachKindFromCreateToDelete(t *testing.T) {
	s := serve(t)
	s.ok("topic create orders")
	for _, c := range []struct{ kind, name, create, update, shown string }{
		{"queue", "jobs", "--visibility 2m --max-bytes 1MiB", "--retention 2w", `(?s)visibility +2m\n.*retention +2w\nmaxBytes +1048576\n.*backlog.total +0`},
		{"topic", "chats", "--type LITE", "--lite-idle 90", `(?s)type +lite\n.*liteIdle +1m30s`},
		{"subscription", "orders/hook", "--to http://127.0.0.1/ --retry backoff -H A:b,c", "--sql a>1", `(?s)BACKOFF_RETRY.*filter.type +SQL92.*headers.A +\*{4}`},
		{"group", "orders/audit", "--start earliest --fifo --tags a", "--max-attempts 3", `(?s)expression +a\nstart +earliest\nmaxAttempts +3\nfifo +true`},
		{"key", "worker", "--prefix jo", "--role producer", `role +producer\nprefix +jo`},
		{"template", "otp", "--text a", "--text ${code}", `text +\$\{code}`},
	} {
		s.fails(3, "", c.kind+" update "+c.name+" "+c.update)
		s.ok(c.kind + " create " + c.name + " " + c.create)
		s.fails(1, "exists", c.kind+" create "+c.name+" "+c.create)
		s.ok(c.kind + " update " + c.name + " " + c.update)
		assert.Regexp(t, c.shown, s.ok(c.kind+" show "+c.name))
		assert.Contains(t, s.ok(c.kind+" list"), "\n"+c.name+" ")
		assert.Contains(t, s.ok(c.kind+" list --no-counts "+c.name), "\n"+c.name+" ")
		assert.True(t, json.Valid([]byte(s.ok(c.kind+" list --json "+c.name))))

		unasked := s.feed("y\n", c.kind+" delete "+c.name)
		assert.Equal(t, 2, unasked.code)
		assert.Contains(t, unasked.err, "--yes")
		s.ok(c.kind + " delete --yes " + c.name)
		s.fails(3, "", c.kind+" show "+c.name)
	}
}

func TestABacklogOfDelayedMessagesHasNoAge(t *testing.T) {
	s := serve(t)
	s.ok("queue create jobs")
	s.ok("send jobs later --delay 1h")
	assert.Regexp(t, `\njobs +1 +0 +- `, s.ok("queue list"))
}

func TestExitCodes(t *testing.T) {
	s := serve(t)
	s.ok("queue create jobs")
	var key wire.Key
	require.NoError(t, json.Unmarshal([]byte(s.ok("key create --json")), &key))
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer busy.Close()

	s.fails(1, "visibility must be between", "queue update jobs --visibility 2d")
	s.ok("topic create orders")
	s.fails(1, "separate tags with ||", "group create orders/audit --tags a,b")
	s.fails(2, "not a duration", "queue update jobs --visibility soon")
	s.fails(2, "TOPIC/hook", "subscription show hook")
	s.fails(3, "does not exist", "send absent hi")
	s.fails(4, "", "queue list --access-key-secret wrong")
	s.fails(4, "", "send jobs hi --access-key-id", key.ID, "--access-key-secret", key.Secret)
	s.fails(5, "Whether messages 1 to 1 were stored is unknown", "send jobs hi --endpoint", busy.URL)
	s.fails(6, "no message", "receive jobs --wait 0")
}

func TestTheSavedKeyIsOnlyForThisMachine(t *testing.T) {
	s := serve(t)
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, ".kurir"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, ".kurir", "root-key.env"), []byte("KURIR_ACCESS_KEY_ID=testid\nKURIR_ACCESS_KEY_SECRET=testsecret\n"), 0o600))
	for name, value := range map[string]string{"HOME": home, "USERPROFILE": home, "KURIR_ACCESS_KEY_ID": "", "KURIR_ACCESS_KEY_SECRET": ""} {
		t.Setenv(name, value)
	}
	assert.Regexp(t, `root +true\ncertificatePrefix +`+s.url, s.ok("whoami"))
	for _, endpoint := range []app.URL{"https://mq.example.com", "http://localhost.example.com", "http://10.0.0.1"} {
		assert.ErrorContains(t, cli.FindKey(&cli.Connection{Endpoint: endpoint}), "an access key is needed")
	}
}

func TestApplyAndExport(t *testing.T) {
	s := serve(t)
	s.ok("queue create old")
	file := s.file("queues:\n  jobs: {delaySeconds: 5}\ntopics: {t: {subscriptions: {s: {endpoint: 'http://127.0.0.1/'}}}}\n")
	assert.Equal(t, "+ queue jobs\n    delaySeconds: 5\n+ topic t\n+ subscription t/s\n    endpoint: http://127.0.0.1/\n    type: http\n- queue old\n",
		s.ok("apply --dry-run --prune -f", file))
	s.fails(2, "--yes", "apply --prune -f", file)
	s.fails(1, ":3: queue bad: unknown key", "apply -f", s.file("queues:\n  good:\n  bad: {delay: 1}"))
	assert.Equal(t, "queues:\n  old: {}\n", s.ok("export"))

	assert.NotContains(t, s.ok("apply --json -f", file), "whsec_")
	s.ok("topic delete -y t")
	assert.Contains(t, s.ok("apply --prune --yes --show-secrets -f", file), "signing secret of t/s: whsec_")
	assert.Equal(t, outcome{0, "", "0 to create, 0 to update, 0 to delete, 3 unchanged.\n"}, s.feed(s.ok("export"), "apply --prune -f -"))
}

func TestCompletion(t *testing.T) {
	s := shell{T: t}
	assert.Contains(t, s.ok("completion bash"), "-C kurir")
	t.Setenv("COMP_LINE", "kurir queue create --vis")
	assert.Equal(t, "--visibility\n", s.ok("queue"))
}

func TestTheManualNamesRealCommandsAndFlags(t *testing.T) {
	s := shell{T: t}
	manual, err := os.ReadFile("../../docs/cli.md")
	require.NoError(t, err)
	examples := regexp.MustCompile(`(?m)^kurir ((?:(?:import|queue|topic|subscription|group|key|template) )?[a-z-]+)([^#|\n]*)`).FindAllStringSubmatch(string(manual), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		help := s.ok(example[1] + " --help")
		assert.Contains(t, help, "Usage: kurir "+strings.Fields(example[1])[0])
		for _, flag := range regexp.MustCompile(`--[a-z-]+`).FindAllString(example[2], -1) {
			assert.Contains(t, help, flag, example[0])
		}
	}
}
