package cli_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// putMNS creates a resource as an MNS client would.
func putMNS(t *testing.T, location, root, elements string) {
	request, err := mnssign.Key{ID: "testid", Secret: "testsecret"}.NewRequest(t.Context(), http.MethodPut, location, []byte("<"+root+">"+elements+"</"+root+">"))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusCreated, response.StatusCode, location)
}

// serveMNS starts a second server that stands for an MNS account, whose topic pushes to receiver.
func serveMNS(t *testing.T, receiver string) string {
	mns := startServer(t)
	t.Setenv("ALIBABA_CLOUD_ACCESS_KEY_ID", "testid")
	t.Setenv("ALIBABA_CLOUD_ACCESS_KEY_SECRET", "testsecret")
	t.Setenv("ALIBABA_CLOUD_SECURITY_TOKEN", "")
	putMNS(t, mns+"/queues/spent", "Queue", "")
	putMNS(t, mns+"/queues/jobs", "Queue", "<PollingWaitSeconds>7</PollingWaitSeconds><VisibilityTimeout>90</VisibilityTimeout>"+
		"<DeadLetterQueue>spent</DeadLetterQueue><MaxReceiveCount>5</MaxReceiveCount>")
	putMNS(t, mns+"/topics/orders", "Topic", "<MaximumMessageSize>2048</MaximumMessageSize>")
	putMNS(t, mns+"/topics/orders/subscriptions/hook", "Subscription", "<Endpoint>"+receiver+"</Endpoint><NotifyContentFormat>SIMPLIFIED</NotifyContentFormat>")
	putMNS(t, mns+"/topics/orders/subscriptions/copy", "Subscription", "<Endpoint>acs:mns:cn-hangzhou:1:queues/jobs</Endpoint><FilterTag>paid</FilterTag>")
	return mns
}

// receiver returns a URL without a path, and the path and content type of each push to it.
func receiver(t *testing.T) (string, <-chan string) {
	pushes := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		pushes <- r.URL.Path + " " + r.Header.Get("Content-Type")
	}))
	t.Cleanup(server.Close)
	return server.URL, pushes
}

func TestExportAndApplyGiveASecondServerTheSameBehaviour(t *testing.T) {
	s := serve(t)
	hook, pushes := receiver(t)
	first := serveMNS(t, hook)
	s.ok("publish orders one --endpoint", first)
	want := <-pushes
	require.Contains(t, want, "/notifications text/plain")
	s.ok("subscription pause orders/hook --endpoint", first)

	exported := s.ok("export --endpoint", first)
	s.ok("apply -f", s.file(exported))
	assert.Equal(t, exported, s.ok("export"))
	assert.Contains(t, s.ok("queue show jobs --json"), `"pollingWaitSeconds":7`)
	assert.Contains(t, s.ok("subscription show orders/hook --json"), `"paused":true`)

	silent := regexp.MustCompile(`(?m)^ *(paused|mnsPath|pollingWaitSeconds): .*\n`).ReplaceAllString(exported, "")
	assert.Empty(t, s.ok("apply -f", s.file(silent)), "a file that does not name them leaves them alone")
	s.ok("publish orders two")
	assert.Contains(t, s.ok("apply -f", s.file(strings.Replace(exported, "paused: true", "paused: false", 1))), "paused: true -> false")
	assert.Equal(t, want, <-pushes)
}

func TestExportAndApplyKeepASubscribersEndpointFromPrivateAddresses(t *testing.T) {
	const open = "KURIR_ALLOW_SUBSCRIBER_ENDPOINTS=127.0.0.1"
	s, alike, stricter := serve(t, open), startServer(t, open), startServer(t)
	s.ok("topic create t")
	key, err := clientOf(t, s.url).CreateKey(t.Context(), wire.KeySettings{Role: new("subscriber"), Topic: new("t")})
	require.NoError(t, err)
	subscriber := []string{"--access-key-id", key.ID, "--access-key-secret", key.Secret}
	hook, _ := receiver(t)
	s.ok("subscription create t/s --to "+hook+"/a", subscriber...)
	s.fails(4, "cannot turn off publicOnly", "subscription update t/s --public-only=false", subscriber...)

	exported := s.ok("export")
	require.Contains(t, exported, "publicOnly: true")
	s.ok("apply --endpoint "+alike+" -f", s.file(exported))
	assert.Equal(t, exported, s.ok("export --endpoint", alike))
	s.fails(1, "not at a public address", "apply --endpoint "+stricter+" -f", s.file(exported))
	assert.NotContains(t, s.ok("export --endpoint", stricter), hook)

	silent := strings.Replace(exported, "publicOnly: true", "", 1)
	assert.Empty(t, s.ok("apply -f", s.file(silent)), "a file that does not name it leaves it alone")
	s.ok("apply -f", s.file(strings.Replace(exported, hook+"/a", hook+"/b", 1)))
	assert.Contains(t, s.ok("export"), "publicOnly: true", "it was asked for with the new endpoint")
	s.ok("subscription update t/s --to " + hook + "/c")
	assert.NotContains(t, s.ok("export"), "publicOnly")
}

func TestApplyNeverLeavesAPausedSubscriptionOpen(t *testing.T) {
	s := serve(t)
	s.ok("topic create t")
	hook, _ := receiver(t)
	var writes atomic.Int64
	front := behind(t, s.url, func(answer *http.Response) error {
		if answer.Request.Method != http.MethodGet {
			writes.Add(1)
			sub, err := clientOf(t, s.url).Topic("t").Subscription("s").Get(t.Context())
			assert.True(t, err == nil && sub.Paused, "after %s %s", answer.Request.Method, answer.Request.URL.Path)
		}
		return nil
	})
	for _, path := range []string{"/created", "/changed"} {
		s.ok("apply --endpoint "+front+" -f", s.file("topics: {t: {subscriptions: {s: {paused: true, endpoint: '"+hook+path+"'}}}}"))
		s.ok("subscription resume t/s")
	}
	assert.Equal(t, int64(2), writes.Load())
	s.fails(1, "exists", "subscription create t/s --paused --to "+hook+"/changed")
}

func TestExportMasksTheTokensInAURL(t *testing.T) {
	s, other := serve(t), startServer(t)
	const endpoint = "http://127.0.0.1/hook/7hush4Qz9?token=hush&hush&hush=="
	s.ok("topic create t")
	s.ok("subscription create t/s --to", endpoint)
	exported := s.ok("export")
	assert.NotContains(t, exported, "hush")
	assert.Contains(t, exported, "http://127.0.0.1/hook/xxxxx?token=xxxxx&")
	s.ok("apply -f", s.file(exported+"        description: changed\n"))
	s.fails(1, "a part of the URL is masked", "apply --endpoint "+other+" -f", s.file(exported))

	shown := s.ok("export --show-tokens")
	require.Contains(t, shown, endpoint)
	assert.NotContains(t, s.ok("apply --endpoint "+other+" -f", s.file(shown)), "hush")
	assert.Equal(t, shown, s.ok("export --show-tokens --endpoint", other))
}

func TestImportCopiesAnAccountAndMovesItsBacklogs(t *testing.T) {
	s := serve(t)
	hook, _ := receiver(t)
	mns := serveMNS(t, hook)
	from, to := clientOf(t, mns).Queue("jobs"), clientOf(t, s.url).Queue("jobs")
	_, err := from.Send(t.Context(), unusualDrafts...)
	require.NoError(t, err)
	s.ok("send spent --order-key k --endpoint "+mns+" --lines", s.file(numbered(50)))
	want := contents(t, from)

	const created = "+ queue spent\n+ queue jobs\n+ topic orders\n+ subscription orders/copy\n+ subscription orders/hook\n"
	s.fails(4, "SignatureDoesNotMatch", "import mns --messages --from-access-key-secret wrong --from", mns)
	s.fails(2, "same account", "import mns --from", s.url)
	s.fails(2, "needs --messages", "import mns --follow --from", mns)
	s.fails(3, `no queue or topic whose name starts with "typo"`, "import mns --messages --follow --prefix typo --from", mns)
	s.fails(3, "no queue or topic", "import mns --messages --from", startServer(t))
	assert.Equal(t, created, s.ok("import mns --messages --dry-run --from", mns))
	assert.Equal(t, "{}\n", s.ok("export"))
	assert.Equal(t, created, s.ok("import mns --from", mns))
	assert.Equal(t, s.ok("export --endpoint", mns), s.ok("export"))
	assert.Equal(t, strings.ReplaceAll(created, "+", "="), s.ok("import mns --from", mns))
	require.Equal(t, want, contents(t, from))

	// Another server may leave carriage returns as they are.
	bare := behind(t, mns, func(answer *http.Response) error {
		body, err := io.ReadAll(answer.Body)
		answer.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("&#13;"), []byte("\r"))))
		answer.Header.Del("Content-Length")
		return err
	})
	s.ok("queue update jobs --visibility 5m")
	again := s.ok("import mns --messages --from", bare)
	assert.Contains(t, again, "= queue jobs, left as it is, differs in visibilitySeconds\n")
	assert.Contains(t, again, "> queue spent: moved 50 messages\n")
	assert.ElementsMatch(t, want, contents(t, to))
	assert.Empty(t, contents(t, from))
	assert.Equal(t, numbered(50), s.ok("receive spent --all --wait 0"))
}

func TestImportNamesWhatItCannotCarryAndFollows(t *testing.T) {
	s := serve(t, "KURIR_ALLOW_ENDPOINTS=127.0.0.2")
	hook, _ := receiver(t)
	mns := serveMNS(t, hook)
	putMNS(t, mns+"/topics/orders/subscriptions/odd", "Subscription", "<Endpoint>acs:mns:x:1:queues/jobs</Endpoint><FilterTag>a,b's</FilterTag>")
	s.ok("send jobs later --delay 1h --endpoint", mns)
	got := s.feed("", "import mns --messages --from", mns)
	assert.Equal(t, 1, got.code)
	for _, line := range []string{"! subscription orders/hook: ", "+ subscription orders/odd\n", "! queue jobs: MNS still holds messages: 1 delayed"} {
		assert.Contains(t, got.out, line)
	}

	following := s.start(nil, "import mns --messages --follow --prefix spent --from", mns).says("Following 1 queue")
	s.ok("send spent soon --delay 3s --endpoint", mns)
	assert.Equal(t, "soon\n", s.ok("receive spent --wait 30"))
	following.interrupt()
	got = following.wait()
	assert.Zero(t, got.code, got.err)
	assert.Equal(t, "= queue spent\n> queue spent: moved 1 message\n", got.out)
}

func TestImportReadsEveryPage(t *testing.T) {
	s := serve(t)
	mns := serveMNS(t, "http://127.0.0.1/")
	var file strings.Builder
	file.WriteString("queues:\n")
	for i := range model.MaxPage + 1 {
		file.WriteString("  many-" + strconv.Itoa(i) + ":\n")
	}
	s.ok("apply --endpoint "+mns+" -f", s.file(file.String()))
	assert.Equal(t, model.MaxPage+1, strings.Count(s.ok("import mns --dry-run --prefix many- --from", mns), "+ queue many-"))
}

func TestTheMovingGuideWorks(t *testing.T) {
	page, err := os.ReadFile("../../docs/guides/moving.md")
	require.NoError(t, err)
	s, next := serve(t), startServer(t)
	mns := serveMNS(t, "http://127.0.0.1/")
	s.ok("send jobs waiting --endpoint", mns)
	guide := strings.NewReplacer(
		"https://1234567890.mns.cn-hangzhou.aliyuncs.com", mns, "https://new.example.com", next,
		"new-key.env", s.file("KURIR_ACCESS_KEY_ID=testid\nKURIR_ACCESS_KEY_SECRET=testsecret\n"), "YOUR_MNS_ID", "testid", "YOUR_MNS_SECRET", "testsecret",
	).Replace(string(page))
	// The part before this one needs DynamoDB, and is run by test/e2e.
	_, guide, found := strings.Cut(guide, "\n## From MNS\n")
	require.True(t, found)
	t.Chdir(t.TempDir())
	t.Setenv("ALIBABA_CLOUD_ACCESS_KEY_ID", "")
	t.Setenv("ALIBABA_CLOUD_ACCESS_KEY_SECRET", "")
	t.Setenv("KURIR_KEY_FILE", s.file("KURIR_ACCESS_KEY_ID=testid\nKURIR_ACCESS_KEY_SECRET=testsecret\n"))
	t.Setenv("KURIR_ACCESS_KEY_ID", "")
	t.Setenv("KURIR_ACCESS_KEY_SECRET", "")
	for _, block := range regexp.MustCompile("(?ms)^```sh\n(.*?)^```").FindAllStringSubmatch(guide, -1) {
		for line := range strings.Lines(block[1]) {
			if assignment, is := strings.CutPrefix(strings.TrimSpace(line), "export "); is {
				name, value, _ := strings.Cut(assignment, "=")
				t.Setenv(name, value)
				continue
			}
			command, printed, _ := strings.Cut(strings.TrimSpace(line), "# prints: ")
			command, file, redirected := strings.Cut(strings.TrimPrefix(command, "kurir "), " > ")
			running := s.start(strings.NewReader(""), command)
			if strings.Contains(command, "--follow") {
				s.eventually("waiting", "peek jobs")
				running.interrupt()
			}
			got := running.wait()
			require.Zero(t, got.code, "%s%s%s", line, got.out, got.err)
			require.Contains(t, got.out+got.err, printed, line)
			if redirected {
				require.NoError(t, os.WriteFile(file, []byte(got.out), 0o600))
			}
		}
	}
	assert.Empty(t, s.ok("peek jobs --endpoint", mns)+s.ok("peek jobs")+s.ok("peek images --endpoint", next))
	assert.Equal(t, "waiting\n", s.ok("receive jobs --endpoint", next))
}
