package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/cli"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const toKey = " --to-access-key-id testid --to-access-key-secret testsecret "

func clientOf(t testing.TB, endpoint string) *client.Client {
	api, err := client.New(client.Config{Endpoint: endpoint, KeyID: "testid", Secret: "testsecret"})
	require.NoError(t, err)
	t.Cleanup(api.Close)
	return api
}

// behind returns the URL of a proxy to a server, which shows each answer to a hook that may fail it.
func behind(t *testing.T, endpoint string, hook func(*http.Response) error) string {
	server, err := url.Parse(endpoint)
	require.NoError(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, ModifyResponse: hook,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// contents lists what senders chose of a queue's messages.
func contents(t *testing.T, queue client.Queue) (all []wire.Message) {
	held, err := queue.Messages(client.BrowseOptions{PageSize: model.MaxPage}).Collect(t.Context())
	require.NoError(t, err)
	for _, m := range held {
		m.ID, m.SentAt, m.VisibleAt, m.ExpiresAt = "", time.Time{}, time.Time{}, time.Time{}
		all = append(all, m)
	}
	return all
}

func numbered(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintln(&text, i)
	}
	return text.String()
}

var unusualDrafts = []wire.Draft{
	{Body: "three\r\n<lines>\n& more", Tag: "paid", Priority: 2, OrderKey: "k"},
	{Body: "\xff\x00", OrderKey: "k"},
	{Body: "", Properties: map[string]string{"total": "1.50", "raw": "AAE=", "note": "a<b"}, PropertyTypes: map[string]string{"total": "number", "raw": "binary"}},
	{Body: "traced", SystemProperties: map[string]string{"baggage": "a=b"}},
}

func TestMoveKeepsMessagesWholeAndInOrder(t *testing.T) {
	s, other := serve(t), startServer(t)
	from, to := clientOf(t, s.url).Queue("q"), clientOf(t, other).Queue("q")
	s.ok("queue create q")
	s.ok("queue create q --delay 1h --endpoint", other)
	_, err := from.Send(t.Context(), append(slices.Clone(unusualDrafts), wire.Draft{Attributes: map[string]json.RawMessage{"Push": []byte(`{"a":1}`)}})...)
	require.NoError(t, err)
	want := contents(t, from)
	require.Contains(t, fmt.Sprint(want), "total:number")
	s.ok("move q q"+toKey+"--to-endpoint", other)
	assert.ElementsMatch(t, want, contents(t, to))
	assert.Empty(t, contents(t, from))

	s.ok("queue create near")
	s.ok("send q --order-key k --lines", s.file(numbered(450)))
	assert.Equal(t, outcome{err: "Moved 450 messages.\n"}, s.feed("", "move q near"))
	assert.Equal(t, numbered(450), s.ok("receive near --all --wait 0"))
}

func TestAMoveThatCannotWorkLosesNothing(t *testing.T) {
	s := serve(t)
	s.ok("queue create q --max-receive-count 1")
	s.ok("queue create small --max-bytes 1KiB")
	large := strings.Repeat("x", 2000)
	ids := strings.Fields(s.ok("send q --order-key k first", large, "last"))
	s.fails(3, "the target", "move q typo")
	s.fails(3, "the source", "move typo q")
	s.fails(2, "same queue", "move q q")
	s.fails(4, "the target", "move q small --to-access-key-id testid --to-access-key-secret wrong --to-endpoint", s.url)
	s.fails(4, "KURIR_TO_ACCESS_KEY_ID", "move q small --to-access-key-id testid --to-endpoint", s.url)
	s.fails(2, "--to-access-key-id needs --to-endpoint", "move q small"+toKey)
	s.fails(2, "--to-key-file needs --to-endpoint", "move q small --to-key-file other.env")
	s.fails(1, "refuses the message "+ids[1], "move q small")
	assert.Equal(t, "first\n", s.ok("receive small --all --wait 0"))
	assert.Equal(t, large+"\nlast\n", s.ok("receive q --all --wait 0"))
}

func TestAMoveOntoItselfByAnotherAddressChangesNothing(t *testing.T) {
	s := serve(t)
	alias := behind(t, s.url, nil)
	s.ok("queue create q")
	s.ok("send q --order-key k --lines", s.file(numbered(5)))
	s.ok("send q later --order-key k --delay 1h")
	ids := func() []string { return regexp.MustCompile(`(?m)^[0-9A-F]{32}`).FindAllString(s.ok("peek q"), -1) }
	before := ids()
	require.Len(t, before, 6)
	s.fails(1, "same queue", "move q q"+toKey+"--to-endpoint", alias)
	assert.ElementsMatch(t, before, ids())

	got := s.feed("", "import mns --messages --from-access-key-id testid --from-access-key-secret testsecret --from", alias)
	assert.Equal(t, "= queue q\n! queue q: the source and the target are the same queue\n", got.out)
	assert.ElementsMatch(t, before, ids())

	// A key that may only send finds out late, but does not go round for ever.
	key, err := clientOf(t, s.url).CreateKey(t.Context(), wire.KeySettings{Role: new("producer")})
	require.NoError(t, err)
	s.ok("queue create r")
	s.ok("send r one")
	s.fails(1, "same queue", "move r r --to-endpoint", alias, "--to-access-key-id="+key.ID, "--to-access-key-secret="+key.Secret)
	assert.Equal(t, "one\n", s.ok("receive r --all --wait 0"))
}

func TestAServerThatDoesNotAnswerIsNamedByItsOwnFlag(t *testing.T) {
	s := serve(t)
	s.ok("queue create q")
	gone := httptest.NewServer(nil)
	gone.Close()
	s.fails(5, "is KURIR_ENDPOINT right?", "move q r --endpoint", gone.URL)
	s.fails(5, "is --to-endpoint right?", "move q q"+toKey+"--to-endpoint", gone.URL)
	s.fails(5, "is --from right?", "import mns --from-access-key-id a --from-access-key-secret b --from", gone.URL)
}

func TestABrokenMoveCanDuplicateButNotLose(t *testing.T) {
	s := serve(t)
	s.ok("queue create q")
	s.ok("queue create to")
	s.ok("send q --order-key k --lines", s.file(numbered(450)))
	var sends atomic.Int32
	interrupts := make(chan context.CancelFunc, 1)
	flaky := behind(t, s.url, func(answer *http.Response) error {
		if answer.Request.Method != http.MethodPost || strings.HasSuffix(answer.Request.URL.Path, "/extend") {
			return nil
		}
		switch sends.Add(1) {
		case 1:
			(<-interrupts)()
		case 3:
			return io.ErrUnexpectedEOF
		}
		return nil
	})
	moving := s.start(nil, "move q to"+toKey+"--to-endpoint", flaky)
	interrupts <- moving.interrupt
	assert.Equal(t, outcome{code: 130, err: "Moved 100 messages.\nkurir: interrupted\n"}, moving.wait())
	assert.Equal(t, numbered(100), s.ok("receive to --all --wait 0"))

	s.fails(5, "up to 100 messages may now be in both", "move q to"+toKey+"--to-endpoint", flaky)
	s.ok("move q to")
	all := strings.Fields(numbered(450))
	assert.Equal(t, slices.Concat(all[100:300], all[200:]), strings.Fields(s.ok("receive to --all --wait 0")))
}

func TestMoveNamesWhatItLeavesAndFollowTakesItWhenDue(t *testing.T) {
	s := serve(t)
	s.ok("queue create q")
	s.ok("queue create to")
	s.ok("send q later --delay 1h")
	_, err := clientOf(t, s.url).Queue("q").Send(t.Context(), wire.Draft{Body: "held", DeliverAt: time.Now().Add(time.Hour)})
	require.NoError(t, err)
	s.fails(1, "q still holds messages: 2 delayed", "move q to")
	following := s.start(nil, "move q to --follow")
	s.ok("send q soon --delay 3s")
	assert.Equal(t, "soon\n", s.ok("receive to --wait 30"))
	following.interrupt()
	assert.Equal(t, outcome{err: "Moved 1 message.\nq still holds messages: 2 delayed.\n"}, following.wait())
}

// BenchmarkMove compares kurir move with the batch row of test/bench, on one server: 32 callers that
// each send, receive and delete ten messages of 256 bytes at a time.
func BenchmarkMove(b *testing.B) {
	const total, callers, batch = 96_000, 32, 10
	endpoint, ctx := startServer(b), b.Context()
	api := clientOf(b, endpoint)
	drafts := slices.Repeat([]wire.Draft{{Body: strings.Repeat("x", 256)}}, batch)
	queue := func(name string) client.Queue {
		_, _, err := api.Queue(name).Put(ctx, wire.QueueSettings{})
		require.NoError(b, err)
		return api.Queue(name)
	}
	inBatches := func(step func() error) time.Duration {
		var group errgroup.Group
		began := time.Now()
		for range callers {
			group.Go(func() (err error) {
				for i := 0; i < total/callers/batch && err == nil; i++ {
					err = step()
				}
				return err
			})
		}
		require.NoError(b, group.Wait())
		return time.Since(began)
	}
	cycled, from := queue("cycled"), queue("from")
	queue("to")
	var cycling, moving time.Duration
	for b.Loop() {
		cycling += inBatches(func() error {
			_, err := cycled.Send(ctx, drafts...)
			for left := batch; left > 0 && err == nil; {
				var got wire.Received
				got, err = cycled.Receive(ctx, wire.Receive{Max: left, OnePerKey: true})
				var receipts []string
				for i := range got.Messages {
					receipts = append(receipts, got.Messages[i].Receipt)
				}
				if len(receipts) > 0 {
					_, err = cycled.Ack(ctx, receipts...)
				}
				left -= len(receipts)
			}
			return err
		})
		inBatches(func() error {
			_, err := from.Send(ctx, drafts...)
			return err
		})
		var said strings.Builder
		began := time.Now()
		code := cli.Main(ctx, strings.Fields("move from to --access-key-id testid --access-key-secret testsecret --endpoint "+endpoint), cli.Streams{Err: &said})
		moving += time.Since(began) - cli.IdleWait
		require.Equal(b, outcome{err: "Moved 96,000 messages.\n"}, outcome{code: code, err: said.String()})
	}
	b.ReportMetric(float64(b.N)*total/cycling.Seconds(), "batch-msgs/s")
	b.ReportMetric(float64(b.N)*total/moving.Seconds(), "move-msgs/s")
	b.ReportMetric(cycling.Seconds()/moving.Seconds(), "move/batch")
}
