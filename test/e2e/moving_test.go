package e2e_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/webhook"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/rig/lambdatest"
	"github.com/kurir-mq/kurir/test/target"
)

// guideCommands returns the arguments of each kurir command in the guide's part on stores.
func guideCommands(t *testing.T) (commands []string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/guides/moving.md")
	require.NoError(t, err)
	_, part, _ := strings.Cut(string(page), "\n## To DynamoDB and back\n")
	part, _, _ = strings.Cut(part, "\n## ")
	for _, match := range regexp.MustCompile(`(?m)^kurir (.*)$`).FindAllStringSubmatch(part, -1) {
		commands = append(commands, match[1])
	}
	return commands
}

// customer is a receiver that is set up once, and verifies every push.
type customer struct {
	t              *testing.T
	secret, prefix string
	down           atomic.Bool
	got            chan string
}

func (c *customer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if c.down.Load() {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	// A new verifier has to fetch the certificate from the server of the moment.
	push, err := (&webhook.Verifier{Topic: "orders", Secret: c.secret, CertificatePrefix: c.prefix}).Verify(r)
	if assert.NoError(c.t, err) {
		c.got <- r.URL.Path + " " + string(push.Body)
	}
}

func (c *customer) gets(body string) {
	c.t.Helper()
	require.ElementsMatch(c.t, []string{"/mns " + body, "/standard-webhooks " + body}, []string{await(c.t, c.got), await(c.t, c.got)})
}

func TestTheGuideMovesAServerToLambdaAndBack(t *testing.T) {
	t.Parallel()
	var current atomic.Pointer[target.Target]
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		to, _ := url.Parse(current.Load().URL) // the rig's own
		r.SetURL(to)
	}})
	defer front.Close()
	settings := target.Env("KURIR_PUBLIC_URL="+front.URL, "KURIR_ACCOUNT_ID=")
	ctx, dir, commands := t.Context(), t.TempDir(), guideCommands(t)
	require.Len(t, commands, 4)
	first, stack := target.Start(t, settings), target.StartOnLambda(t, settings)
	command := func(n int, tables *dynamotest.DB) *exec.Cmd {
		cmd := target.Command(t, strings.Fields(strings.NewReplacer(
			"/var/lib/kurir/store", first.Data, "/srv/kurir", filepath.Join(dir, "back"), "--table-prefix kurir", "--table-prefix "+tables.Prefix,
		).Replace(commands[n]))...)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "KURIR_DYNAMODB_ENDPOINT="+tables.Endpoint)
		return cmd
	}
	publish := func(body string) string {
		sent, err := current.Load().Client().Topic("orders").Send(ctx, wire.Draft{Body: body})
		require.NoError(t, err)
		return sent[0].ID
	}

	current.Store(first)
	receiver := &customer{t: t, secret: "whsec_" + strings.Repeat("A", 32), got: make(chan string, 100)}
	hook := httptest.NewServer(receiver)
	defer hook.Close()
	run(t, first.Command("topic", "create", "orders"))
	run(t, first.Command("subscription", "create", "orders/mns", "--to", hook.URL+"/mns", "--signing", "mns", "--retry-gaps", "2s", "--max-attempts", "100"))
	run(t, first.Command("subscription", "create", "orders/hook", "--to", hook.URL+"/standard-webhooks", "--signing-secret", receiver.secret))
	signing, err := first.Client().Signing(ctx)
	require.NoError(t, err)
	receiver.prefix = signing.CertificatePrefix
	key, err := first.Client().CreateKey(ctx, wire.KeySettings{Role: new("admin")})
	require.NoError(t, err)
	delivered := publish("before")
	receiver.gets("before")
	receiver.down.Store(true)
	publish("waiting")
	first.Stop()
	receiver.down.Store(false)

	run(t, command(0, stack.Stack.DB))
	failRestore(t, command(1, stack.Stack.DB), stack.Stack)
	run(t, command(1, stack.Stack.DB))
	current.Store(stack)
	require.NoError(t, stack.Stack.Tick())
	receiver.gets("waiting")
	publish("on Lambda")
	receiver.gets("on Lambda")
	require.Eventually(t, stack.Stack.Idle, patience, 100*time.Millisecond)
	run(t, command(2, stack.Stack.DB))

	// These tables get a log entry that names its recipients, as the relay's do.
	second := target.StartOnLambda(t, settings).Stack
	cmd := target.Command(t, "restore", filepath.Join(dir, "tables.tar"), "--store", "dynamodb", "--table-prefix", second.DB.Prefix, "--dynamodb-endpoint", second.DB.Endpoint)
	run(t, cmd)
	require.Eventually(t, second.Idle, patience, 100*time.Millisecond)
	assert.Zero(t, second.Relay.Usage().Invocations)

	run(t, command(3, stack.Stack.DB))
	last := target.Start(t, settings, target.Flags("--data", filepath.Join(dir, "back")))
	current.Store(last)
	publish("back")
	receiver.gets("back")
	story := run(t, last.Command("trace", "orders", delivered, "--access-key-id", key.ID, "--access-key-secret", key.Secret))
	assert.Equal(t, 2, strings.Count(story, "delivered"), story)
	assert.Empty(t, receiver.got)
}

// failRestore kills a restore at its tenth write, and requires that no function then works.
func failRestore(t *testing.T, restore *exec.Cmd, stack *lambdatest.Stack) {
	t.Helper()
	var writes atomic.Int64
	reached := make(chan bool)
	stack.DB.SetHook(func(call dynamotest.Call) dynamotest.Fate {
		if !call.Writes() {
			return dynamotest.Serve
		}
		n := writes.Add(1)
		if n == 10 {
			close(reached)
		}
		if n >= 10 {
			return dynamotest.Fail
		}
		return dynamotest.Serve
	})
	require.NoError(t, restore.Start())
	await(t, reached)
	require.NoError(t, restore.Process.Kill())
	require.Error(t, restore.Wait())
	stack.DB.SetHook(nil)
	for _, f := range []*lambdatest.Function{stack.API, stack.Relay, stack.Push, stack.Sweep} {
		_, err := f.Invoke([]byte("{}"))
		require.Error(t, err, f.Name)
	}
	require.Eventually(t, func() bool { return strings.Count(string(stack.Logs()), store.ErrHalfRestored.Error()) >= 4 }, patience, 10*time.Millisecond)
}
