package serverless

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/catalog"
)

// recoveryMinutes is how often the bucket is listed, which costs twenty times the rest of a sweep.
const recoveryMinutes = 5

// Tick is the schedule's event.
type Tick struct {
	Time time.Time `json:"time"`
}

type sweep struct {
	peers
	agenda  *agenda.Agenda
	objects *s3.Client
	bucket  string
}

// Sweep builds the function that runs every minute.
func Sweep(_ context.Context, h *Host) (Handler[Tick, any], error) {
	s := &sweep{
		peers: h.peers(), agenda: agenda.New(h.store, catalog.New(h.store, time.Now), time.Now, h.log),
		objects: s3.NewFromConfig(h.aws), bucket: os.Getenv("KURIR_FAILED_BATCHES_BUCKET"),
	}
	return s.handle, nil
}

func (s *sweep) handle(ctx context.Context, tick Tick) (any, error) {
	ctx, cancel := leaving(ctx, 2*time.Second)
	defer cancel()
	due, err := s.agenda.Due(ctx, lookAhead)
	if due {
		err = s.startPush(ctx)
	}
	if s.bucket != "" && tick.Time.Minute()%recoveryMinutes == 0 {
		err = errors.Join(err, s.recoverBatches(ctx))
	}
	return nil, err
}

// recoverBatches gives relay the stream batches that Lambda gave up on. One that fails again stays
// for the next time, and does not hold up the others.
func (s *sweep) recoverBatches(ctx context.Context) (failure error) {
	for pages := s3.NewListObjectsV2Paginator(s.objects, &s3.ListObjectsV2Input{Bucket: &s.bucket}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return fmt.Errorf("list the failed batches: %w", err)
		}
		var batches errgroup.Group
		batches.SetLimit(8)
		for _, object := range page.Contents {
			batches.Go(func() error {
				if err := s.recoverBatch(ctx, object.Key); err != nil {
					return fmt.Errorf("recover the batch %s: %w", *object.Key, err)
				}
				return nil
			})
		}
		failure = cmp.Or(batches.Wait(), failure)
	}
	return failure
}

func (s *sweep) recoverBatch(ctx context.Context, key *string) error {
	object, err := s.objects.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: key})
	if err != nil {
		return err
	}
	defer object.Body.Close()
	var invocation struct{ Payload json.RawMessage }
	if err := json.NewDecoder(object.Body).Decode(&invocation); err != nil {
		return err
	}
	// AWS does not say whether the event is an object or a string that holds one.
	event := []byte(invocation.Payload)
	var quoted string
	if json.Unmarshal(event, &quoted) == nil {
		event = []byte(quoted)
	}
	if len(event) == 0 {
		return errors.New("it holds no event")
	}
	answer, err := s.callRelay(ctx, event)
	if err != nil {
		return err
	}
	var response events.DynamoDBEventResponse
	if err := json.Unmarshal(answer, &response); err != nil {
		return err
	}
	if len(response.BatchItemFailures) > 0 {
		return fmt.Errorf("relay failed on the record %s: see its log", response.BatchItemFailures[0].ItemIdentifier)
	}
	_, err = s.objects.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: key})
	return err
}
