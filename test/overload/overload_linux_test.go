package overload_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func batch(t *testing.T, messages []wire.Draft) string {
	encoded, err := json.Marshal(wire.Batch{Messages: messages})
	require.NoError(t, err)
	return string(encoded)
}

func largestBody() string { return strings.Repeat(rand.Text()[:16], model.MaxBodyLimit/16) }

func TestWaitingReceivers(t *testing.T) {
	waiting, excess := sized(300, 10_000), sized(30, 1000)
	tr := newTrial(t, "--max-waiting", strconv.Itoa(waiting))
	for range waiting + excess {
		tr.open(http.MethodPost, "/queues/q/receive", `{"waitSeconds":30,"visibilitySeconds":3600}`, 0)
	}
	tr.until("the excess is refused", func() bool { return tr.refused() == excess })
	tr.requireLife()
	for range waiting / model.MaxBatch {
		_, err := tr.api.Queue("q").Send(t.Context(), drafts(model.MaxBatch, "awaited")...)
		require.NoError(t, err)
	}
	tr.until("the others are served", func() bool { return tr.count(http.StatusOK) == waiting })
	queue, err := tr.api.Queue("q").Get(t.Context())
	require.NoError(t, err)
	assert.Equal(t, int64(waiting), queue.Status.Backlog.Inactive)
	tr.requireRecovery()
}

func TestSlowWriters(t *testing.T) {
	room, excess := sized(32, 1024), sized(32, 4000)
	tr := newTrial(t, "--max-requests", strconv.Itoa(room))
	for range room + excess {
		tr.open(http.MethodPost, "/queues/q/messages", `{"messages":[`, 60<<10)
	}
	tr.until("the excess is refused", func() bool { return tr.refused() >= excess })
	tr.requireLife()
	tr.requireRecovery() // with every connection still open
}

func TestBodiesThatNeverCome(t *testing.T) {
	tr := newTrial(t)
	for range sized(20, 1000) {
		tr.open(http.MethodPost, "/queues/q/messages", "{", 32<<20-1)
	}
	tr.until("the excess is refused", func() bool { return tr.refused() > 0 })
	tr.requireLife()
	tr.requireRecovery() // with every connection still open
}

func TestSlowReaders(t *testing.T) {
	tr := newTrial(t)
	readers, body := sized(60, 1000), largestBody()
	for range sized(8, 200) {
		_, err := tr.api.Queue("q").Send(t.Context(), wire.Draft{Body: body})
		require.NoError(t, err)
	}
	for range readers / 2 {
		tr.open(http.MethodPost, "/queues/q/receive", `{"max":100}`, 0)
		tr.open(http.MethodGet, "/queues/q/messages", "", 0)
	}
	tr.requireLife()
	tr.until("every reader has a status", func() bool { return tr.count(http.StatusOK)+tr.refused()+tr.count(0) == readers })
	tr.requireRecovery() // with every connection still open
}

func TestLargestBodies(t *testing.T) {
	tr := newTrial(t)
	plain := batch(t, drafts(1, largestBody()))
	escaped := batch(t, drafts(8, strings.Repeat("\x01", model.MaxBodyLimit/8-1000)))
	succeeds := func(path, body string) func() bool {
		return func() bool { return tr.post(path, body) == http.StatusOK }
	}
	receive := succeeds("/queues/q/receive", `{"max":100,"waitSeconds":1,"visibilitySeconds":1}`)
	stop := crowd(sized(10, 200), succeeds("/queues/q/messages", plain), succeeds("/queues/q/messages", escaped), receive, receive)
	defer stop()
	tr.until("some are served and some refused", func() bool { return tr.count(http.StatusOK) > 0 && tr.refused() > 0 })
	tr.requireLife()
	time.Sleep(sized(0, 15*time.Second))
	stop()
	tr.requireRecovery()
}

func TestLargestBodiesByRocketMQ(t *testing.T) {
	tr := newTrial(t, "--rocketmq-listen", "127.0.0.1:0")
	tr.put("/topics/t", `{"maxBytes":4194304}`)
	tr.put("/topics/t/groups/g", `{"maxAttempts":1000}`)
	door, err := rocketmqtest.Dial(tr.Fact("rocketmq"), rocketmqtest.Identity{KeyID: tr.KeyID, Secret: tr.Secret})
	require.NoError(t, err)
	defer door.Conn.Close()
	call := func(do func() (*rmqpb.Status, error)) func() bool {
		return func() bool {
			asked := time.Now()
			status, _ := do()
			tr.note(map[rmqpb.Code]int{
				rmqpb.Code_OK: http.StatusOK, rmqpb.Code_TOO_MANY_REQUESTS: http.StatusServiceUnavailable,
				rmqpb.Code_INTERNAL_SERVER_ERROR: http.StatusInternalServerError,
			}[status.GetCode()], asked)
			return status.GetCode() == rmqpb.Code_OK
		}
	}
	large := &rmqpb.SendMessageRequest{Messages: []*rmqpb.Message{rocketmqtest.Message("t", []byte(largestBody()))}}
	send := call(func() (*rmqpb.Status, error) {
		response, err := door.SendMessage(t.Context(), large)
		return response.GetStatus(), err
	})
	for range sized(1, 300) {
		tr.until("a backlog is stored", send)
	}
	poll := rocketmqtest.Poll("t", "g", 1, time.Second)
	poll.InvisibleDuration.Seconds = 1
	receive := call(func() (*rmqpb.Status, error) {
		_, status, err := door.Receive(t.Context(), poll)
		return status, err
	})
	stop := crowd(sized(4, 150), send, receive, receive)
	defer stop()
	tr.requireLife()
	time.Sleep(sized(0, 10*time.Second))
	stop()
	tr.requireRecovery()
}

// Each publish fans out, so that it costs the server far more than the client on the same machine.
func TestTenTimesTheSustainableRate(t *testing.T) {
	tr := newTrial(t, "--max-requests", sized("16", "1024"))
	tr.put("/topics/t", "")
	for i := range 20 {
		tr.put(fmt.Sprint("/topics/t/groups/g", i), "")
	}
	body := batch(t, drafts(model.MaxBatch, "flood"))
	publish := func() bool { return tr.post("/topics/t/messages", body) == http.StatusOK }
	started := time.Now()
	stop := crowd(8, publish)
	time.Sleep(sized(time.Second, 3*time.Second))
	stop()
	sustained := float64(tr.count(http.StatusOK)) / time.Since(started).Seconds()

	var flood sync.WaitGroup
	ended, offered := make(chan struct{}), 0
	started = time.Now()
	flood.Go(func() {
		for ; offered < 200_000; offered++ {
			select {
			case <-ended:
				return
			case <-time.After(time.Until(started.Add(time.Duration(float64(offered) / (10 * sustained) * float64(time.Second))))):
				flood.Go(func() { publish() })
			}
		}
	})
	end := sync.OnceFunc(func() {
		lasted := time.Since(started)
		close(ended)
		flood.Wait()
		t.Logf("sustained %.0f requests a second; offered %.0f for %v", sustained, float64(offered)/lasted.Seconds(), lasted.Round(time.Second))
	})
	defer end()
	tr.until("the excess is refused", func() bool { return tr.refused() > 0 })
	tr.requireLife()
	time.Sleep(sized(0, 10*time.Second))
	end()
	tr.requireRecovery()

	assert.Zero(t, tr.count(0), "every request gets an answer")
	group, err := tr.api.Topic("t").Group("g0").Get(t.Context())
	require.NoError(t, err)
	assert.Equal(t, int64(tr.count(http.StatusOK)*model.MaxBatch), group.Status.Backlog.Total, "what was accepted is stored, and nothing else")
}
