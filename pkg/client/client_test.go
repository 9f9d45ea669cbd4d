package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/rest"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func loseAnswer(serve func() *http.Response) (*http.Response, error) {
	return nil, errors.Join(io.ErrUnexpectedEOF, serve().Body.Close())
}

func refuseConnection(func() *http.Response) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
}

func answerWith(status int, body string) fault {
	return func(func() *http.Response) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		recorder.Header().Set("Location", "/v1/queues")
		recorder.WriteHeader(status)
		recorder.Body.WriteString(body)
		return recorder.Result(), nil
	}
}

// once applies a fault to the first try only.
func once(f fault) fault {
	done := false
	return func(serve func() *http.Response) (*http.Response, error) {
		if done {
			return serve(), nil
		}
		done = true
		return f(serve)
	}
}

func TestNewChecksItsConfig(t *testing.T) {
	t.Parallel()
	for _, endpoint := range []string{"", "localhost:7480", "ftp://host", "http://", "http://id:hunter2@host", "http://host?x=1"} {
		_, err := client.New(client.Config{Endpoint: endpoint, KeyID: "id", Secret: "secret"})
		require.ErrorContains(t, err, "endpoint", endpoint)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := client.New(client.Config{Endpoint: "http://host"})
	assert.ErrorContains(t, err, "access key")
}

func TestSendIsRepeatedOnlyWhereThatCannotDuplicate(t *testing.T) {
	t.Parallel()
	plain, deduplicated := wire.Draft{Body: "x"}, wire.Draft{Body: "x", DeduplicationID: "d"}
	for name, c := range map[string]struct {
		fault         fault
		drafts        []wire.Draft
		fails         bool
		tries, stored int
	}{
		"lost answer":               {once(loseAnswer), []wire.Draft{deduplicated, plain}, true, 1, 2},
		"lost answer, deduplicated": {once(loseAnswer), []wire.Draft{deduplicated}, false, 2, 1},
		"no connection":             {once(refuseConnection), []wire.Draft{plain}, false, 2, 1},
		"never a connection":        {refuseConnection, []wire.Draft{plain}, true, 4, 0},
		"throttled":                 {once(answerWith(429, "Rate exceeded")), []wire.Draft{plain}, false, 2, 1},
		"bad gateway":               {once(answerWith(502, "")), []wire.Draft{plain}, true, 1, 0},
		"redirect":                  {answerWith(302, ""), []wire.Draft{deduplicated}, true, 1, 0},
		"a stranger's success":      {answerWith(200, "{}"), []wire.Draft{deduplicated}, true, 1, 0},
		"refused":                   {nil, []wire.Draft{{DeduplicationID: "d", Priority: 99}}, true, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, func(t *testing.T, s *server) {
				queue := s.queue()
				s.inject("messages", c.fault)
				_, err := queue.Send(t.Context(), c.drafts...)
				assert.Equal(t, c.fails, err != nil, err)
				assert.Equal(t, c.tries, s.triesOf("messages"))
				assert.EqualValues(t, c.stored, must(queue.Get(t.Context()))(t).Status.Backlog.Total)
			})
		})
	}
}

func TestLostAnswers(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		ctx, queue := t.Context(), s.queue()
		s.inject("purge", once(loseAnswer))
		require.ErrorIs(t, queue.Purge(ctx, wire.Purge{}), io.ErrUnexpectedEOF, "a repeat would delete newer messages")
		s.inject("k", once(loseAnswer))
		_, _, err := s.Key("k").Put(ctx, wire.KeySettings{})
		require.ErrorIs(t, err, io.ErrUnexpectedEOF, "a repeat would succeed without the secret")
		s.inject("q", once(loseAnswer))
		require.NoError(t, queue.Delete(ctx), "the first try deleted it")
		assert.True(t, client.IsNotFound(queue.Delete(ctx)))
	})
}

func TestPurgeByIDsNeverPurgesAllAndHidesNoFailure(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue := s.queue(wire.Draft{})
		_, err := queue.PurgeMessages(t.Context(), wire.Purge{})
		assert.Equal(t, model.InvalidArgument, client.CodeOf(err))
		assert.Equal(t, model.NotFound, client.CodeOf(queue.Purge(t.Context(), wire.Purge{MessageIDs: []string{"other"}})))
		assert.EqualValues(t, 1, backlogOf(t, queue).Total)
	})
}

func TestErrorsAreTyped(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		_, err := s.Queue("a/b?").Get(t.Context())
		assert.Equal(t, &client.Error{Title: "Not Found", Status: 404, Code: model.QueueNotFound, Detail: `the queue "a/b?" does not exist`}, err)
		for _, name := range []string{"", ".."} {
			assert.Equal(t, model.InvalidName, client.CodeOf(s.Topic(name).Group("g").Delete(t.Context())))
		}

		s.inject("q", answerWith(404, "nginx"))
		_, err = s.Queue("q").Get(t.Context())
		require.ErrorContains(t, err, `404 Not Found: "nginx"`)
		assert.False(t, client.IsNotFound(err), "a proxy's 404 says nothing of the queue")

		s.inject("q", refuseConnection)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err = s.Queue("q").Get(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestBodyMayHoldAnyBytes(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		drafts := []wire.Draft{{Body: "\xff\x00"}}
		got := must(s.queue(drafts...).Receive(t.Context(), wire.Receive{}))(t).Messages[0]
		assert.Equal(t, []byte{0xff, 0}, got.Bytes())
		assert.Equal(t, "\xff\x00", drafts[0].Body, "the caller's draft is left alone")
	})
}

func TestListsFetchPagesAsNeeded(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		for i := range 5 {
			must(s.Queue(fmt.Sprint("job", i)).Create(t.Context(), wire.QueueSettings{}))(t)
		}
		s.queue()
		list := s.Queues(client.ListOptions{Prefix: "job", PageSize: 2, Status: true})
		for queue, err := range list.All(t.Context()) {
			require.NoError(t, err)
			assert.NotNil(t, queue.Status)
			break
		}
		assert.Equal(t, 1, s.triesOf("queues"))
		assert.Len(t, must(list.Collect(t.Context()))(t), 5)
		_, err := s.Topic("none").Groups(client.ListOptions{}).Collect(t.Context())
		assert.Equal(t, model.TopicNotFound, client.CodeOf(err))
	})
}

func exercise[S, R any](t *testing.T, resource client.Resource[S, R], settings S, list client.List[R]) {
	t.Helper()
	_, created, err := resource.Put(t.Context(), settings)
	require.NoError(t, err)
	assert.True(t, created)
	must(resource.Update(t.Context(), settings))(t)
	_, err = resource.Create(t.Context(), settings)
	assert.Equal(t, model.AlreadyExists, client.CodeOf(err))
	assert.Contains(t, must(list.Collect(t.Context()))(t), must(resource.Get(t.Context()))(t))
}

func TestEveryRouteHasAMethod(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		ctx, all := t.Context(), client.ListOptions{Status: true}
		queue, topic := s.Queue("q"), s.Topic("t")
		group, sub := topic.Group("g"), topic.Subscription("s")
		exercise(t, queue.Resource, wire.QueueSettings{}, s.Queues(all))
		exercise(t, topic.Resource, wire.TopicSettings{Type: new("lite")}, s.Topics(all))
		exercise(t, group.Resource, wire.GroupSettings{}, topic.Groups(all))
		exercise(t, sub.Resource, wire.SubscriptionSettings{Endpoint: new("http://127.0.0.1:1/")}, topic.Subscriptions(all))
		exercise(t, s.Key("k"), wire.KeySettings{}, s.Keys(all))
		exercise(t, s.Template("otp"), wire.TemplateSettings{Text: new("${code}")}, s.Templates(all))

		assert.True(t, must(s.WhoAmI(ctx))(t).Root)
		assert.NotEmpty(t, must(topic.Portal(ctx))(t).URL)
		assert.NotEmpty(t, must(s.CreateKey(ctx, wire.KeySettings{}))(t).Secret)
		assert.Contains(t, must(s.RotateSigningKey(ctx))(t).CertificateURL, must(s.Signing(ctx))(t).CertificatePrefix)
		assert.NotEmpty(t, must(sub.RotateSecret(ctx, wire.SecretRotation{}))(t))
		require.NoError(t, errors.Join(sub.Resume(ctx), sub.Pause(ctx)))
		assert.True(t, must(sub.Retry(ctx, wire.Retry{}))(t).Done)
		assert.Empty(t, must(s.Jobs().Collect(ctx))(t))
		assert.Contains(t, must(s.TestAlerts(ctx))(t).Type, "test")
		must(s.Events().Collect(ctx))(t)
		assert.Empty(t, must(topic.Transactions(client.BrowseOptions{}).Collect(ctx))(t))
		assert.False(t, must(topic.Commit(ctx, "forged"))(t)[0].OK)
		assert.Empty(t, must(topic.Published(client.PublishedOptions{}).Collect(ctx))(t))
		assert.Empty(t, must(topic.Log(client.LogOptions{}).Collect(ctx))(t))
		assert.Empty(t, must(sub.Deliveries(client.DeliveryOptions{}).Collect(ctx))(t))
		_, err := topic.Trace(ctx, model.ID{1}.String())
		assert.True(t, client.IsNotFound(err))
		assert.True(t, client.IsNotFound(s.StopJob(ctx, model.ID{1}.String())))
		assert.Empty(t, must(sub.Attempts(client.BrowseOptions{}).Collect(ctx))(t))
		assert.Equal(t, must(group.SetLiteTopics(ctx, "a/b c", []string{"l"}))(t), must(group.LiteTopics(ctx, "a/b c"))(t))

		for sender, liteTopic := range map[client.Sender]string{queue.Sender: "", topic.Sender: "l"} {
			sent := must(sender.Send(ctx, wire.Draft{LiteTopic: liteTopic}, wire.Draft{LiteTopic: liteTopic, DelaySeconds: new(int64(9))}))(t)
			assert.True(t, must(sender.Cancel(ctx, sent[1].Receipt))(t)[0].OK)
			assert.Empty(t, must(sender.Held(client.BrowseOptions{}).Collect(ctx))(t))
			daily := wire.ScheduleSettings{Cron: new("0 9 * * *"), Message: &wire.Draft{LiteTopic: liteTopic}}
			exercise(t, sender.Schedule("daily"), daily, sender.Schedules(client.ListOptions{}))
			require.NoError(t, sender.Schedule("daily").Delete(ctx))
		}
		for receiver, consumer := range map[client.Receiver]string{queue.Receiver: "", group.Receiver: "a/b c"} {
			message := must(receiver.Receive(ctx, wire.Receive{Consumer: consumer}))(t).Messages[0]
			extended := must(receiver.Extend(ctx, wire.Extend{Receipts: []string{message.Receipt}}))(t)[0]
			assert.True(t, must(receiver.Ack(ctx, extended.Receipt))(t)[0].OK)
		}
		for _, replayer := range []client.Replayer{group.Replayer, sub.Replayer} {
			assert.Equal(t, wire.Progress{Messages: 1, Done: true}, must(replayer.Replay(ctx, wire.Replay{LiteTopic: "l"}))(t))
		}
		for _, backlog := range []client.Backlog{queue.Backlog, group.Backlog, sub.Backlog} {
			assert.True(t, must(backlog.Redrive(ctx, wire.Redrive{}))(t).Done)
			require.NoError(t, backlog.Purge(ctx, wire.Purge{}))
			assert.Empty(t, must(backlog.Messages(client.BrowseOptions{}).Collect(ctx))(t))
			assert.Empty(t, must(backlog.DeadLetters(client.BrowseOptions{}).Collect(ctx))(t))
		}
		require.NoError(t, errors.Join(group.Leave(ctx, "a/b c"), group.Delete(ctx), sub.Delete(ctx), topic.Delete(ctx),
			queue.Delete(ctx), s.Key("k").Delete(ctx), s.Template("otp").Delete(ctx)))

		for _, route := range rest.Routes() {
			assert.True(t, s.patterns[route.Method+" "+route.Path], route.ID)
		}
	})
}
