package dynamo

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kurir-mq/kurir/pkg/model"
)

// freshness chooses between a consistent read and one at half the price.
type freshness bool

const (
	latest freshness = true
	recent freshness = false
)

const maxBatchGet = 100

// get returns the latest item, or nil.
func (s *Store) get(ctx context.Context, table string, k key) (item, error) {
	found, err := s.getAll(ctx, table, []key{k}, latest)
	return found[k], err
}

// getConstant reads items of the data table whose content never changes, so that a cheap read can
// only be wrong by missing one.
func (s *Store) getConstant(ctx context.Context, keys []key) (map[key]item, error) {
	found, err := s.getAll(ctx, s.tables.data, keys, recent)
	if err != nil {
		return nil, err
	}
	missed, err := s.getAll(ctx, s.tables.data, slices.DeleteFunc(slices.Clone(keys), func(k key) bool { return found[k] != nil }), latest)
	maps.Copy(found, missed)
	return found, err
}

// getAll returns the items that exist. Keys may repeat.
func (s *Store) getAll(ctx context.Context, table string, keys []key, fresh freshness) (map[key]item, error) {
	found := make(map[key]item, len(keys))
	if len(keys) == 1 {
		out, err := call(ctx, s.client.GetItem, &dynamodb.GetItemInput{
			TableName: &table, Key: keys[0].item(), ConsistentRead: aws.Bool(bool(fresh)),
		})
		if err == nil && len(out.Item) > 0 {
			found[keys[0]] = out.Item
		}
		return found, err
	}
	distinct := map[key]map[string]value{}
	for _, k := range keys {
		distinct[k] = k.item()
	}
	batches := slices.Collect(slices.Chunk(slices.Collect(maps.Values(distinct)), maxBatchGet))
	var mu sync.Mutex
	return found, each(len(batches), func(i int) error {
		for left, stalls := batches[i], 0; ; {
			out, err := call(ctx, s.client.BatchGetItem, &dynamodb.BatchGetItemInput{
				RequestItems: map[string]types.KeysAndAttributes{table: {Keys: left, ConsistentRead: aws.Bool(bool(fresh))}},
			})
			if err != nil {
				return err
			}
			mu.Lock()
			for _, it := range out.Responses[table] {
				found[item(it).key()] = it
			}
			mu.Unlock()
			unread := out.UnprocessedKeys[table].Keys
			if len(unread) == 0 {
				return nil
			}
			if len(unread) == len(left) {
				if stalls++; stalls == maxTries {
					return busy()
				}
			}
			if err := backOff(ctx, stalls); err != nil {
				return err
			}
			left = unread
		}
	})
}

// span reads, page by page, the items of one partition whose sort keys are from from to to.
type span struct {
	table     string
	index     bool
	partition string
	// prefix starts every sort key in the span. from and to leave it out.
	prefix   string
	from, to string

	after item
	done  bool
}

func (s *Store) shardSpan(lane model.ID, side string, shard int, from string) *span {
	return &span{table: s.tables.lanes, index: true, partition: shardKey(lane, side, shard), from: from, to: pastAll}
}

// placeOf returns what orders an item among those of spans like this one. A row's nonce makes it
// unique, so what follows that is left out, and all cursors have one size.
func (sp *span) placeOf(it item) string {
	if !sp.index {
		return it.string(attrSort)
	}
	sort := it.string(attrRow)
	return sort[len(sp.prefix):min(len(sort), rowSize)]
}

// past returns where to read from to get what follows an item.
func (sp *span) past(it item) string {
	if sp.index {
		return sp.placeOf(it) + pastAll
	}
	return justAfter(sp.placeOf(it))
}

// seek makes the next read start from a sort key.
func (sp *span) seek(from string) { sp.from, sp.after, sp.done = from, nil, false }

// read returns up to limit more items: at least one, unless the span is done. Tables are read
// consistently.
func (s *Store) read(ctx context.Context, sp *span, limit int) ([]item, error) {
	in := dynamodb.QueryInput{
		TableName:              &sp.table,
		KeyConditionExpression: aws.String("p = :partition AND s BETWEEN :first AND :last"),
		ExpressionAttributeValues: item{
			":partition": blob(sp.partition), ":first": blob(max(sp.prefix+sp.from, only)), ":last": blob(sp.prefix + sp.to),
		},
		ConsistentRead: aws.Bool(!sp.index),
		Limit:          aws.Int32(int32(min(max(limit, 1), model.MaxPage+1))),
	}
	if sp.index {
		in.IndexName = aws.String(dueIndex)
		in.KeyConditionExpression = aws.String("q = :partition AND d BETWEEN :first AND :last")
	}
	var items []item
	sp.done = sp.done || sp.from > sp.to
	for !sp.done && len(items) == 0 {
		in.ExclusiveStartKey = sp.after
		out, err := call(ctx, s.client.Query, &in)
		if err != nil {
			return nil, err
		}
		sp.after, sp.done = out.LastEvaluatedKey, len(out.LastEvaluatedKey) == 0
		for _, it := range out.Items {
			items = append(items, it)
		}
	}
	return items, nil
}
