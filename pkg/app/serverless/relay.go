package serverless

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
)

// pushLooksFor is how long after starting push there is no need to start it again: it looks for work for longer.
const pushLooksFor = time.Second

// fewTasks are cheaper to read than a push that finds nothing to do.
const fewTasks = 32

// Lambda sends a busy stream's next batch as soon as one ends, however few records it has. But a pack
// costs nearly as much for 5 messages as for 50. So a batch that was stored, unless it is large or a
// lone message, lasts gatherTime, and the next is larger.
const (
	gatherTime = 500 * time.Millisecond
	largeBatch = 50
)

// StreamEvent is a batch from the stream of the lanes table or the logs table.
type StreamEvent struct {
	Records []streamRecord
}

type streamRecord struct {
	Change struct {
		SequenceNumber string
		NewImage       dynamo.Image
	} `json:"dynamodb"`
}

type relay struct {
	peers
	agenda      *agenda.Agenda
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
	return (&relay{peers: h.peers(), agenda: a.Broker.Agenda, pusher: a.Broker.Pusher, history: a.Broker.History}).handle, nil
}

func (r *relay) handle(ctx context.Context, event StreamEvent) (response events.DynamoDBEventResponse, err error) {
	ctx, cancel := leaving(ctx, 2*time.Second)
	defer cancel()
	defer r.history.Flush(ctx)

	var publishes []streamRecord
	var armed []model.ID
	for _, record := range event.Records {
		if record.Change.NewImage.Armed(agenda.Lane) {
			armed = append(armed, record.Change.NewImage.EntryID())
		} else {
			publishes = append(publishes, record)
		}
	}
	gathered := time.After(gatherTime)
	stored, rest := r.relayInParts(ctx, publishes)
	if len(rest) > 0 {
		// Lambda repeats everything from the first failure on, so later ones need not be reported.
		response.BatchItemFailures = []events.DynamoDBBatchItemFailure{{ItemIdentifier: rest[0].Change.SequenceNumber}}
	}
	err = r.startPushFor(ctx, armed)
	if stored > 1 && len(publishes) < largeBatch && len(rest) == 0 {
		<-gathered
	}
	return response, err
}

// startPushFor starts push for tasks that were armed, unless one that is running has taken them up.
func (r *relay) startPushFor(ctx context.Context, armed []model.ID) error {
	now := time.Now()
	if len(armed) == 0 || now.Sub(r.startedPush) < pushLooksFor {
		return nil
	}
	if len(armed) <= fewTasks {
		// After an error here, push is started anyway.
		if held, _ := r.agenda.AllHeld(ctx, armed); held {
			return nil
		}
	}
	err := r.startPush(ctx)
	if err == nil {
		r.startedPush = now
	}
	return err
}

// relayInParts reads no more bodies at once than the function has memory for. It returns the most
// messages stored in one backlog, and the records from the first that failed or found no time.
func (r *relay) relayInParts(ctx context.Context, records []streamRecord) (stored int, rest []streamRecord) {
	deadline, _ := ctx.Deadline()
	lastBeginning := deadline.Add(-time.Until(deadline) / 2)
	for len(records) > 0 && time.Now().Before(lastBeginning) {
		n := partSize(records)
		some, failures := r.relayPart(ctx, records[:n])
		stored += some
		for i, failure := range failures {
			if failure != nil {
				r.log.ErrorContext(ctx, "a stream record was not relayed and will be tried again",
					"record", records[i].Change.SequenceNumber, "error", failure)
				return stored, records[i:]
			}
		}
		records = records[n:]
	}
	return stored, records
}

// partSize returns how many of the first records have bodies of a sixteenth of the memory, or else 1.
// Reading and storing them takes several copies, and the pushes have an eighth.
func partSize(records []streamRecord) int {
	var bytes int64
	for n, record := range records {
		bytes += int64(record.Change.NewImage.PayloadSize())
		if bytes > memory()/16 {
			return max(n, 1)
		}
	}
	return len(records)
}

func (r *relay) relayPart(ctx context.Context, part []streamRecord) (stored int, failures []error) {
	// A record that cannot be read stays empty, which the pusher passes over.
	records, unread := make([]push.Record, len(part)), make([]error, len(part))
	_ = parallel.Each(len(part), func(i int) error {
		records[i], unread[i] = r.read(ctx, part[i].Change.NewImage)
		return nil
	})
	stored, failures = r.pusher.Relay(ctx, records)
	for i := range failures {
		failures[i] = errors.Join(unread[i], failures[i])
	}
	return stored, failures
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
