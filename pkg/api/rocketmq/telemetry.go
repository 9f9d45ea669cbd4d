package rocketmq

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// keyCheckEvery is how long a stream may outlive its key.
	keyCheckEvery = 30 * time.Second
	// ownerCheckEvery is how often a consumer of an exclusive group is checked for Lite topics it lost.
	ownerCheckEvery = time.Second
	// noticeEvery is how often it is told again while it still names one.
	noticeEvery = 30 * time.Second

	// The Node client misses an answer that overtakes its route queries, and then waits for ever. So
	// the answer is repeated, at pauses that double from firstRepeat to lastRepeat.
	firstRepeat = 250 * time.Millisecond
	lastRepeat  = 8 * time.Second
)

// session is one Telemetry stream.
type session struct {
	*call
	// One of consumer and producer is set by the client's settings.
	consumer *consumer
	producer *producer
	orphans  <-chan orphanCheck
	answer   *rmqpb.TelemetryCommand
	checks   *time.Ticker
	repeat   <-chan time.Time
	pause    time.Duration
	// exclusive is the consumer's group, if its Lite topics can be taken from it.
	exclusive *model.Ref
	noticed   map[string]time.Time
}

func (s *Server) telemetry(stream grpc.ServerStream) error {
	c, err := s.authenticate(stream)
	if err != nil {
		return s.endTelemetry(stream, err)
	}
	t := &session{call: c, checks: time.NewTicker(keyCheckEvery)}
	defer func() {
		t.checks.Stop()
		if t.consumer != nil {
			t.consumer.close(true)
		}
		if t.producer != nil {
			s.producers.close(t.producer)
		}
	}()
	ctx := stream.Context()
	commands, ended := readCommands(stream)
	for err == nil {
		select {
		case command := <-commands:
			if settings := command.GetSettings(); settings != nil {
				err = t.answerSettings(ctx, settings)
			}
		case check := <-t.orphans:
			err = t.sendCheck(ctx, check)
		case <-t.repeat:
			err = t.sendAnswer(ctx)
		case <-t.checks.C:
			err = t.check(ctx)
		case err := <-ended:
			return err
		case <-s.stopping:
			return status.Error(codes.Unavailable, "the server is shutting down")
		}
	}
	return s.endTelemetry(stream, err)
}

// readCommands reads until the stream ends, which it does at the latest when its handler returns.
func readCommands(stream grpc.ServerStream) (<-chan *rmqpb.TelemetryCommand, <-chan error) {
	commands, ended := make(chan *rmqpb.TelemetryCommand), make(chan error, 1)
	go func() {
		for {
			command := &rmqpb.TelemetryCommand{}
			if err := stream.RecvMsg(command); err != nil {
				if errors.Is(err, io.EOF) {
					err = nil
				}
				ended <- err
				return
			}
			select {
			case commands <- command:
			case <-stream.Context().Done():
			}
		}
	}()
	return commands, ended
}

// endTelemetry gives the cause as the stream's own status, which clients log before they reconnect.
// A refused key is also sent as a command, as that fails a client's start.
func (s *Server) endTelemetry(stream grpc.ServerStream, cause error) error {
	if _, broken := status.FromError(cause); broken {
		return cause
	}
	failure := s.status(stream.Context(), cause)
	if transient(cause) {
		return status.Error(codes.Unavailable, failure.GetMessage())
	}
	if err := stream.SendMsg(&rmqpb.TelemetryCommand{Status: failure}); err != nil {
		return err
	}
	if failure.GetCode() == rmqpb.Code_UNAUTHORIZED {
		return status.Error(codes.Unauthenticated, failure.GetMessage())
	}
	return status.Error(codes.FailedPrecondition, failure.GetMessage())
}

func transient(err error) bool {
	_, refused := errors.AsType[*protocolError](err)
	return !refused && (model.CodeOf(err) == model.Internal || model.CodeOf(err) == model.Busy)
}

func (t *session) answerSettings(ctx context.Context, settings *rmqpb.Settings) error {
	if err := t.broker.Keys.Confirm(ctx, t.who); err != nil {
		return err
	}
	settings.Metric = &rmqpb.Metric{}
	t.answer = &rmqpb.TelemetryCommand{Status: statusOK, Command: &rmqpb.TelemetryCommand_Settings{Settings: settings}}
	switch {
	case settings.GetPublishing() != nil:
		t.admitProducer(settings)
	case settings.GetSubscription() != nil:
		if err := t.admitConsumer(ctx, settings); err != nil {
			return err
		}
	default:
		return refusal(rmqpb.Code_UNRECOGNIZED_CLIENT_TYPE, "the settings are neither a producer's nor a consumer's")
	}
	return t.sendAnswer(ctx)
}

func (t *session) admitProducer(settings *rmqpb.Settings) {
	if t.producer == nil {
		t.producer = t.producers.open(t.client)
		t.orphans = t.producer.checks
	}
	for _, topic := range settings.GetPublishing().GetTopics() {
		t.noteProduced(topic, false)
	}
	completeForProducer(settings)
}

func (t *session) admitConsumer(ctx context.Context, settings *rmqpb.Settings) (err error) {
	if t.consumer == nil {
		if t.consumer, err = t.consumers.open(t.client); err != nil {
			return err
		}
	}
	t.consumer.noteKind(settings.GetClientType())
	t.consumer.joining.Lock()
	groups, failures := t.joinAll(ctx, settings)
	t.consumer.joining.Unlock()
	// A passing failure gets no answer. That keeps the client from starting before its groups exist.
	if i := slices.IndexFunc(failures, transient); i >= 0 {
		return failures[i]
	}
	completeForConsumer(settings, groups)
	t.consumer.noteOrder(settings.GetSubscription().GetFifo())
	for _, group := range groups {
		t.consumer.noteJoined(group.Topic)
		if group.Exclusive {
			t.exclusive = new(model.GroupRef(group.Topic, group.Name))
			t.checks.Reset(ownerCheckEvery)
		}
	}
	if len(failures) > 0 {
		t.host.Log.WarnContext(ctx, "a RocketMQ consumer's subscription was refused", "account", t.who.Account, "client", t.id, "error", failures[0])
		// Only the Node client shows why its start failed. The others start, and hear it from each receive.
		if fromNode(ctx) {
			t.answer = &rmqpb.TelemetryCommand{Status: t.status(ctx, failures[0])}
		}
	}
	return nil
}

func (t *session) sendAnswer(ctx context.Context) error {
	t.repeat = nil
	if t.pause < lastRepeat && fromNode(ctx) {
		t.pause = max(2*t.pause, firstRepeat)
		t.repeat = time.After(t.pause)
	}
	return t.stream.SendMsg(t.answer)
}

// check fails once the key is revoked, and tells a consumer which Lite topics were taken from it.
// The broker has already fenced it off, as not every client obeys.
func (t *session) check(ctx context.Context) error {
	if err := t.broker.Keys.Confirm(ctx, t.who); model.CodeOf(err) == model.Unauthenticated {
		return err
	}
	if t.exclusive == nil {
		return nil
	}
	set, err := t.broker.Groups.ConsumerSet(ctx, t.who, t.exclusive.Topic, t.exclusive.Name, t.id)
	if err != nil {
		return nil //nolint:nilerr // the consumer's receives report it, and the next check tries again
	}
	noticed := make(map[string]time.Time, len(set.Lost))
	for _, name := range set.Lost {
		noticed[name] = t.noticed[name]
		if time.Since(noticed[name]) < noticeEvery {
			continue
		}
		noticed[name] = time.Now()
		if err := t.stream.SendMsg(&rmqpb.TelemetryCommand{Status: statusOK, Command: &rmqpb.TelemetryCommand_NotifyUnsubscribeLiteCommand{
			NotifyUnsubscribeLiteCommand: &rmqpb.NotifyUnsubscribeLiteCommand{LiteTopic: name},
		}}); err != nil {
			return err
		}
	}
	t.noticed = noticed
	return nil
}
