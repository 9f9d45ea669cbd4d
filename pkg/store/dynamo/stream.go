package dynamo

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// RelayFilter is the Lambda filter pattern, for the stream of the logs table, that selects each
// new log entry that has Relay set.
const RelayFilter = `{"dynamodb":{"NewImage":{"` + attrRelay + `":{"B":[{"exists":true}]}}}}`

// ArmedFilter returns the Lambda filter pattern, for the stream of the lanes table, that selects
// each write that appends an entry to the lane, or changes one whose token is and stays 0. The
// lane's entries must never expire, which keeps them out of packs.
func ArmedFilter(lane model.ID) string {
	return `{"dynamodb":{"NewImage":{"` + attrArmed + `":{"S":["` + lane.String() + `"]}}}}`
}

func armed(lane model.ID) value { return &types.AttributeValueMemberS{Value: lane.String()} }

var (
	// ErrNotLogEntry says that a stream image is of something other than a log entry.
	ErrNotLogEntry = errors.New("the stream record is not a log entry")
	// ErrPayloadGone says that a payload kept apart has expired, or was deleted by hand.
	ErrPayloadGone = errors.New("a payload is missing from the data table")
)

// Image is the NewImage of a stream record. It decodes from, and encodes to, the record's JSON.
type Image map[string]Attribute

// Attribute is one value of an Image. Types that the relay has no use for are left out.
type Attribute struct {
	S string `json:"S,omitempty"`
	N string `json:"N,omitempty"`
	B []byte `json:"B,omitempty"`
}

// Armed reports whether ArmedFilter(lane) selects the image.
func (image Image) Armed(lane model.ID) bool { return image[attrArmed].S == lane.String() }

// EntryID returns the ID of the entry that an armed image shows.
func (image Image) EntryID() model.ID { return image.item().key().ref().ID }

// PayloadSize returns the bytes that LogEntry would return as the image's payload.
func (image Image) PayloadSize() int { return image.item().payloadSize() }

func (image Image) item() item {
	it := item{}
	for name, attribute := range image {
		it[name] = blob(attribute.B)
		if attribute.N != "" {
			it[name] = &types.AttributeValueMemberN{Value: attribute.N}
		}
	}
	return it
}

// LogEntry returns the log and the entry that an image from the logs table shows, fetching the
// payload if it is kept apart. For any other image it returns ErrNotLogEntry.
func (s *Store) LogEntry(ctx context.Context, image Image) (model.ID, store.LogEntry, error) {
	it := image.item()
	k := it.key()
	log := idAt(k.partition, len(kindLog))
	if len(k.partition) != len(logKey(log, 0, log).partition) || k.partition[:len(kindLog)] != kindLog || len(k.sort) != idSize {
		return model.ID{}, store.LogEntry{}, ErrNotLogEntry
	}
	payload, err := s.payload(ctx, it)
	entry := it.logEntry(payload)
	if err != nil {
		return log, entry, fmt.Errorf("read the log entry %s: %w", entry.ID, err)
	}
	return log, entry, nil
}
