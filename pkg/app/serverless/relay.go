package serverless

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
)

// pushLooksFor is how long after starting push there is no need to start it again: it looks for work for longer.
const pushLooksFor = time.Second

// StreamEvent is a batch from the stream of the lanes table or the logs table.
type StreamEvent struct {
	Records []struct {
		Change struct {
			SequenceNumber string
			NewImage       dynamo.Image
		} `json:"dynamodb"`
	}
}

type relay struct {
	peers
	pusher      *push.Pusher
	history     *history.History
	startedPush time.Time
}

// Relay builds the function that reads the tables' streams.
func Relay(ctx context.Context, h *Host) (Handler[StreamEvent, events.DynamoDBEventResponse], error) {
	a, err := app.New(ctx, h.appConfig())
	if err != nil {
		return nil, err
	}
	return (&relay{peers: h.peers(), pusher: a.Broker.Pusher, history: a.Broker.History}).handle, nil
}

func (r *relay) handle(ctx context.Context, event StreamEvent) (response events.DynamoDBEventResponse, err error) {
	ctx, cancel := leaving(ctx, 2*time.Second)
	defer cancel()
	defer r.history.Flush(ctx)

	// A record that lists no pushes stays empty, which the pusher passes over.
	records, unread := make([]push.Record, len(event.Records)), make([]error, len(event.Records))
	armed := false
	var reads errgroup.Group
	reads.SetLimit(16)
	for i, record := range event.Records {
		if record.Change.NewImage.Armed(agenda.Lane) {
			armed = true
			continue
		}
		reads.Go(func() error {
			records[i], unread[i] = r.read(ctx, record.Change.NewImage)
			return nil
		})
	}
	_ = reads.Wait() // none returns an error

	for i, failure := range r.pusher.Relay(ctx, records) {
		failure = errors.Join(unread[i], failure)
		if failure != nil {
			// Lambda repeats everything from the first failure on, so later ones need not be reported.
			number := event.Records[i].Change.SequenceNumber
			r.log.ErrorContext(ctx, "a stream record was not relayed and will be tried again", "record", number, "error", failure)
			response.BatchItemFailures = []events.DynamoDBBatchItemFailure{{ItemIdentifier: number}}
			break
		}
	}
	if now := time.Now(); armed && now.Sub(r.startedPush) >= pushLooksFor {
		if err = r.startPush(ctx); err == nil {
			r.startedPush = now
		}
	}
	return response, err
}

// read returns an error only if trying again could help.
func (r *relay) read(ctx context.Context, image dynamo.Image) (push.Record, error) {
	log, entry, err := r.store.LogEntry(ctx, image)
	switch {
	case err == nil:
		return push.Record{Log: log, Entry: entry}, nil
	case errors.Is(err, dynamo.ErrNotLogEntry), errors.Is(err, dynamo.ErrPayloadGone):
		r.log.ErrorContext(ctx, "a stream record holds nothing to relay", "error", err)
		return push.Record{}, nil
	}
	return push.Record{}, err
}
