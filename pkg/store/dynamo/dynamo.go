// Package dynamo keeps kurir's data in DynamoDB, using conditional single-item writes only. Any
// number of processes may share the tables. No goroutine outlives the call that started it.
//
// docs/storage-dynamodb.md describes the layout and where the billed units go.
package dynamo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kurir-mq/kurir/pkg/store"
)

// FormatVersion is the newest layout that this code can read. Format 2 adds packs.
const FormatVersion = 2

// restoringFormat is the format while Load fills the tables. Every version refuses to open them then.
const restoringFormat = -1

// DefaultTablePrefix is used when Config has none.
const DefaultTablePrefix = "kurir"

// Config says where the tables are.
type Config struct {
	// Client is copied with its retries switched off: the store retries by its own rules.
	Client      *dynamodb.Client
	TablePrefix string
	// CreateTables makes the tables if they are missing.
	CreateTables bool
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// Store is a store.Store on DynamoDB. What it holds in memory only saves requests.
type Store struct {
	client *dynamodb.Client
	logger *slog.Logger
	tables tableNames
	memos  memos
	// lineLocks keep this process's writers of one line from defeating each other.
	lineLocks locks
	// current says that the tables are known to have FormatVersion.
	current         atomic.Bool
	partitionWrites float64
}

var _ store.Store = (*Store)(nil)

// Open checks the tables' format version, recording it if they are new, in one request.
func Open(ctx context.Context, config Config) (*Store, error) {
	if config.Client == nil {
		return nil, errors.New("the DynamoDB store needs a client")
	}
	s := newStore(config)
	if err := s.open(ctx, config); err != nil {
		return nil, err
	}
	return s, nil
}

func newStore(config Config) *Store {
	return &Store{
		client: dynamodb.New(config.Client.Options(), func(o *dynamodb.Options) {
			o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		}),
		logger: cmp.Or(config.Logger, slog.Default()),
		tables: namesFor(config.TablePrefix),

		partitionWrites: partitionWrites,
	}
}

func (s *Store) open(ctx context.Context, config Config) error {
	err := s.checkFormat(ctx)
	if is[*types.ResourceNotFoundException](err) {
		if !config.CreateTables {
			return fmt.Errorf("the DynamoDB table %s does not exist: check the region and the table prefix: %w",
				s.tables.data, err)
		}
		if err = s.createTables(ctx, Tables(config.TablePrefix)); err == nil {
			err = s.checkFormat(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("open the DynamoDB store: %w", err)
	}
	return nil
}

func (s *Store) checkFormat(ctx context.Context) error {
	out, err := call(ctx, s.client.UpdateItem, &dynamodb.UpdateItemInput{
		TableName:                 &s.tables.data,
		Key:                       formatKey.item(),
		UpdateExpression:          aws.String("SET n = if_not_exists(n, :format)"),
		ExpressionAttributeValues: item{":format": number(FormatVersion)},
		ReturnValues:              types.ReturnValueAllNew,
	})
	if err != nil {
		return err
	}
	switch format := item(out.Attributes).int(attrNumber); {
	case format > FormatVersion:
		return fmt.Errorf("the table %s has format %d and this kurir reads format %d: upgrade kurir",
			s.tables.data, format, FormatVersion)
	case format == restoringFormat:
		return fmt.Errorf("the table %s: %w", s.tables.data, store.ErrHalfRestored)
	case format < 1:
		return fmt.Errorf("the format record in the table %s is damaged", s.tables.data)
	default:
		s.current.Store(format == FormatVersion)
		return nil
	}
}

// raiseFormat must precede the first pack. Code that cannot deliver from packs then refuses the
// tables, instead of letting what is in them expire.
func (s *Store) raiseFormat(ctx context.Context) error {
	if s.current.Load() {
		return nil
	}
	_, err := s.apply(ctx, write{table: s.tables.data, key: formatKey, set: item{attrNumber: number(FormatVersion)}, condition: "n < :n"})
	s.current.Store(err == nil)
	return err
}

// Shared implements store.Store.
func (*Store) Shared() bool { return true }

// Close implements store.Store. There is nothing to release.
func (*Store) Close() error { return nil }
