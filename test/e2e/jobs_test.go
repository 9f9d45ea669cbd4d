package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/rig/checkout"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/target"
)

// jobs is an endpoint whose work takes a while, and goes on when its caller is gone.
type jobs struct {
	mu         sync.Mutex
	open, peak int
	starts     []time.Time
	done       map[string]bool
}

func (j *jobs) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	j.mu.Lock()
	j.open++
	j.peak, j.starts = max(j.peak, j.open), append(j.starts, time.Now())
	j.mu.Unlock()
	time.Sleep(time.Second)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.open--
	j.done[r.Header.Get("Webhook-Id")] = true
}

func (j *jobs) await(t *testing.T, done int) {
	require.Eventually(t, func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return len(j.done) >= done
	}, patience, 10*time.Millisecond)
}

func TestCapsHoldAcrossInstancesAndAKill(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (tg *target.Target, kill func()){
		"two binaries": func(t *testing.T) (*target.Target, func()) {
			tables := target.On(dynamotest.New(t))
			first, second := target.StartOnDynamoDB(t, tables), target.StartOnDynamoDB(t, tables)
			return first, func() {
				// Either may hold the task, so each is killed while the other runs.
				for _, tg := range []*target.Target{first, second} {
					tg.Kill()
					tg.Restart()
				}
			}
		},
		"lambda": func(t *testing.T) (*target.Target, func()) {
			tg := target.StartOnLambda(t)
			return tg, func() {
				tg.Stack.Push.Kill()
				// A sweep finds what the killed function held, once its leases have lapsed.
				time.Sleep(16 * time.Second)
				require.NoError(t, tg.Stack.Tick())
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const messages, gap = 8, 2 * time.Second
			tg, kill := start(t)
			topic := tg.Client().Topic("t")
			_, err := topic.Create(t.Context(), wire.TopicSettings{})
			require.NoError(t, err)
			capped, rated := &jobs{done: map[string]bool{}}, &jobs{done: map[string]bool{}}
			for j, settings := range map[*jobs]wire.SubscriptionSettings{
				capped: {MaxConcurrency: new(2)},
				rated:  {MaxRate: new(1), RatePeriodSeconds: new(int64(gap.Seconds()))},
			} {
				receiver := httptest.NewServer(j)
				t.Cleanup(receiver.Close)
				settings.Endpoint, settings.TimeoutSeconds = &receiver.URL, new(int64(10))
				_, err = topic.Subscription(fmt.Sprint("s", j == capped)).Create(t.Context(), settings)
				require.NoError(t, err)
			}
			_, err = topic.Send(t.Context(), slices.Repeat([]wire.Draft{{Body: "job"}}, messages)...)
			require.NoError(t, err)
			capped.await(t, 3)
			kill()
			capped.await(t, messages)
			rated.await(t, messages)

			capped.mu.Lock()
			defer capped.mu.Unlock()
			assert.Equal(t, 2, capped.peak)
			rated.mu.Lock()
			defer rated.mu.Unlock()
			for i := 2; i < len(rated.starts); i++ {
				// A request that is slow on its way can come close to the next, but not to the one after.
				assert.Greater(t, rated.starts[i].Sub(rated.starts[i-2]), gap)
			}
		})
	}
}

func TestAStopFinishesALongPushAndTakesMessagesMeanwhile(t *testing.T) {
	t.Parallel()
	tg := target.Start(t)
	began, finish := make(chan string, 10), make(chan struct{})
	topic, subscription := subscribe(t, tg, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		began <- string(body)
		<-finish
	})
	_, _, err := subscription.Put(t.Context(), wire.SubscriptionSettings{TimeoutSeconds: new(int64(600)), MaxConcurrency: new(1)})
	require.NoError(t, err)
	_, err = topic.Send(t.Context(), wire.Draft{Body: "long"})
	require.NoError(t, err)
	require.Equal(t, "long", await(t, began))

	var meanwhile sync.WaitGroup
	meanwhile.Go(func() {
		defer close(finish)
		assert.Eventually(t, func() bool { return strings.Contains(tg.Logs(), "waiting for long pushes") }, patience, 10*time.Millisecond)
		_, err := topic.Send(t.Context(), wire.Draft{Body: "next"})
		assert.NoError(t, err)
	})
	tg.Stop()
	meanwhile.Wait()
	assert.Empty(t, began)
	tg.Restart()
	assert.Equal(t, "next", await(t, began))
}

func TestTheJobsGuideWorks(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(checkout.Root(), "docs", "guides", "jobs.md"))
	require.NoError(t, err)
	// Only the ports differ from a reader's.
	guide, folder := strings.Replace(string(page), "listen(9000", "listen(0", 1), t.TempDir()
	env := target.Command(t).Env
	env = append(env, "KURIR_LISTEN=127.0.0.1:0",
		"PATH="+filepath.Dir(target.Binary(t))+string(filepath.ListSeparator)+os.Getenv("PATH"))
	var worker terminal
	var port string
	shell := func(line string) *exec.Cmd {
		cmd := exec.Command("sh", "-c", "exec "+strings.ReplaceAll(line, "9000", port))
		cmd.Dir, cmd.Env = folder, env
		return cmd
	}
	for _, block := range regexp.MustCompile("(?ms)^```(sh|js)\n(.*?)^```").FindAllStringSubmatch(guide, -1) {
		if block[1] == "js" {
			require.NoError(t, os.WriteFile(filepath.Join(folder, "worker.mjs"), []byte(block[2]), 0o600))
			continue
		}
		for line := range strings.Lines(block[2]) {
			switch {
			case strings.HasPrefix(line, "kurir serve"):
				env = append(env, "KURIR_ENDPOINT="+openTerminal(t, shell(line)).shows(t, `ready.*(http://127\.0\.0\.1:\d+)`)[1])
			case strings.HasPrefix(line, "node"):
				worker = openTerminal(t, shell(line))
				port = worker.shows(t, `port (\d+)`)[1]
			case strings.HasPrefix(line, "kurir dead-letters"):
				require.Eventually(t, func() bool { return strings.Contains(run(t, shell(line)), "corrupt.png") }, patience, 100*time.Millisecond)
			default:
				run(t, shell(line))
			}
			// A comment says what the worker then prints.
			if _, printed, found := strings.Cut(strings.TrimSpace(line), "# prints: "); found {
				worker.shows(t, regexp.QuoteMeta(printed))
			}
		}
	}
	peak := 0
	for range 6 {
		running, err := strconv.Atoi(worker.shows(t, `^photo-\d.png: attempt 1, (\d+) running`)[1])
		require.NoError(t, err)
		peak = max(peak, running)
	}
	assert.Equal(t, 2, peak)
}
