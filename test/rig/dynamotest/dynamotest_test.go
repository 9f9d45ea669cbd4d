package dynamotest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

type attributes = map[string]types.AttributeValue

// item takes names and string values in turn.
func item(pairs ...string) attributes {
	a := attributes{}
	for i := 0; i < len(pairs); i += 2 {
		a[pairs[i]] = &types.AttributeValueMemberS{Value: pairs[i+1]}
	}
	return a
}

// sized returns an item of exactly size bytes.
func sized(sortKey string, size int) attributes {
	return item("p", "a", "s", sortKey, "b", strings.Repeat("x", size-4-len(sortKey)))
}

// fixture is a table keyed by p and s, with a keys-only index on g and h. Its client never retries.
type fixture struct {
	*dynamotest.DB
	t      *testing.T
	client *dynamodb.Client
	table  *string
}

func setup(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	db := dynamotest.New(t)
	f := fixture{db, t, db.NewClient(func(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} }), &db.Prefix}
	keys := func(hash, sort string) []types.KeySchemaElement {
		return []types.KeySchemaElement{{AttributeName: &hash, KeyType: "HASH"}, {AttributeName: &sort, KeyType: "RANGE"}}
	}
	input := &dynamodb.CreateTableInput{
		TableName: f.table, BillingMode: types.BillingModePayPerRequest, KeySchema: keys("p", "s"),
		GlobalSecondaryIndexes: []types.GlobalSecondaryIndex{{
			IndexName: new("due"), KeySchema: keys("g", "h"), Projection: &types.Projection{ProjectionType: "KEYS_ONLY"},
		}},
	}
	for _, name := range []string{"p", "s", "g", "h"} {
		input.AttributeDefinitions = append(input.AttributeDefinitions, types.AttributeDefinition{AttributeName: &name, AttributeType: "S"})
	}
	_, err := f.client.CreateTable(t.Context(), input)
	require.NoError(t, err)
	return f
}

func (f fixture) tryPut(a attributes) error {
	_, err := f.client.PutItem(f.t.Context(), &dynamodb.PutItemInput{TableName: f.table, Item: a})
	return err
}

func (f fixture) put(a attributes) {
	f.t.Helper()
	require.NoError(f.t, f.tryPut(a))
}

// update changes the item whose sort key is 1.
func (f fixture) update(expression string, values attributes) {
	f.t.Helper()
	_, err := f.client.UpdateItem(f.t.Context(), &dynamodb.UpdateItemInput{
		TableName: f.table, Key: item("p", "a", "s", "1"), UpdateExpression: &expression, ExpressionAttributeValues: values,
	})
	require.NoError(f.t, err)
}

// indexed returns the sort keys under the index key "q", and how many pages they took.
func (f fixture) indexed() (keys []string, pages int) {
	f.t.Helper()
	p := dynamodb.NewQueryPaginator(f.client, &dynamodb.QueryInput{
		TableName: f.table, IndexName: new("due"), KeyConditionExpression: new("g = :g"), ExpressionAttributeValues: item(":g", "q"),
	})
	for ; p.HasMorePages(); pages++ {
		page, err := p.NextPage(f.t.Context())
		require.NoError(f.t, err)
		for _, a := range page.Items {
			keys = append(keys, a["h"].(*types.AttributeValueMemberS).Value)
		}
	}
	return keys, pages
}

func TestItemSize(t *testing.T) {
	t.Parallel()
	for want, value := range map[int]dynamotest.Value{
		0: {B: []byte{}},
		1: {BOOL: new(true)},
		2: {N: new("-1000")},
		3: {L: []dynamotest.Value{}},
		4: {N: new("123.45")},
		5: {S: new("café")},
		6: {SS: []string{"abc", "def"}},
		7: {M: dynamotest.Item{"k": {S: new("vv")}}},
	} {
		assert.Equal(t, len("name")+want, dynamotest.Item{"name": value}.Size())
	}
}

func TestWritesAreBilledOnTheLargerImage(t *testing.T) {
	f := setup(t)
	cost := func() int { return int(f.ResetUsage().WriteUnits) }
	f.put(sized("1", 1024))
	assert.Equal(t, 1, cost())
	f.put(sized("1", 3073))
	assert.Equal(t, 4, cost())

	_, err := f.client.PutItem(t.Context(), &dynamodb.PutItemInput{
		TableName: f.table, Item: sized("1", 10), ConditionExpression: new("attribute_not_exists(p)"),
		ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
	})
	var failed *types.ConditionalCheckFailedException
	require.ErrorAs(t, err, &failed)
	assert.Equal(t, sized("1", 3073), failed.Item)
	assert.Equal(t, 1, f.Usage().FailedConditions)
	assert.Equal(t, 4, cost(), "a failed condition")

	f.update("REMOVE b", nil)
	assert.Equal(t, 4, cost(), "shrinking")
	f.update("SET c = :c", item(":c", "c"))
	assert.Equal(t, 1, cost())
}

func TestIndexWritesAreBilled(t *testing.T) {
	f := setup(t)
	for _, step := range []struct {
		expression string
		values     attributes
		want       int
	}{
		{"SET g = :v", item(":v", "q"), 0},
		{"SET h = :v", item(":v", "1"), 1},
		{"SET b = :v", item(":v", "not projected"), 0},
		{"SET h = :v", item(":v", "2"), 2},
		{"REMOVE h", nil, 1},
	} {
		f.update(step.expression, step.values)
		usage := f.ResetUsage()
		assert.Equal(t, step.want, int(usage.IndexWriteUnits), step.expression)
		assert.Equal(t, step.want+1, int(usage.WriteUnits), step.expression)
	}
}

func TestReadsAreBilledOnWhatIsEvaluated(t *testing.T) {
	f := setup(t)
	f.put(sized("1", 4097))
	f.put(sized("2", 1000))
	billed := func(want float64, err error) {
		t.Helper()
		require.NoError(t, err)
		assert.InDelta(t, want, f.ResetUsage().ReadUnits, 0)
	}
	_, err := f.client.GetItem(t.Context(), &dynamodb.GetItemInput{
		TableName: f.table, Key: item("p", "a", "s", "1"), ConsistentRead: new(true), ProjectionExpression: new("p"),
	})
	billed(2, err)
	_, err = f.client.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: f.table, Key: item("p", "a", "s", "none")})
	billed(0.5, err)
	_, err = f.client.BatchGetItem(t.Context(), &dynamodb.BatchGetItemInput{RequestItems: map[string]types.KeysAndAttributes{
		*f.table: {Keys: []attributes{item("p", "a", "s", "1"), item("p", "a", "s", "2")}, ConsistentRead: new(true)},
	}})
	billed(3, err)
	out, err := f.client.Query(t.Context(), &dynamodb.QueryInput{
		TableName: f.table, KeyConditionExpression: new("p = :p"), FilterExpression: new("b = :b"),
		ExpressionAttributeValues: item(":p", "a", ":b", "none"), ConsistentRead: new(true),
	})
	billed(2, err)
	assert.Empty(t, out.Items)
}

func TestIndexLags(t *testing.T) {
	f := setup(t)
	f.put(item("p", "a", "s", "1", "g", "q", "h", "old"))
	f.SetFaults(dynamotest.Faults{IndexLag: time.Hour})
	f.update("SET h = :h", item(":h", "new"))
	keys, _ := f.indexed()
	assert.Equal(t, []string{"old"}, keys)

	f.SetFaults(dynamotest.Faults{IndexLag: time.Nanosecond})
	f.update("SET h = :h", item(":h", "newer"))
	keys, _ = f.indexed()
	assert.Equal(t, []string{"newer"}, keys)
}

func TestEmptyPagesHideNothing(t *testing.T) {
	f := setup(t)
	f.put(item("p", "a", "s", "1", "g", "q", "h", "1"))
	f.SetFaults(dynamotest.Faults{Seed: 1, EmptyPage: 0.9})
	keys, pages := f.indexed()
	assert.Equal(t, []string{"1"}, keys)
	assert.Greater(t, pages, 1)
}

func TestLostRepliesAreAppliedAndOutagesAreNot(t *testing.T) {
	f := setup(t)
	f.SetFaults(dynamotest.Faults{Outage: true})
	require.Error(t, f.tryPut(sized("1", 10)))
	f.SetFaults(dynamotest.Faults{Throttle: 1})
	require.ErrorAs(t, f.tryPut(sized("1", 10)), new(*types.RequestLimitExceeded))
	assert.Empty(t, f.Items(*f.table))
	f.SetFaults(dynamotest.Faults{LostReply: 1})
	for _, key := range []string{"1", "2", "3", "4"} {
		require.Error(t, f.tryPut(sized(key, 10)))
	}
	assert.Len(t, f.Items(*f.table), 4)
}

func TestBatchesHandItemsBack(t *testing.T) {
	f := setup(t)
	f.SetFaults(dynamotest.Faults{Unprocessed: 0.5})
	var puts []types.WriteRequest
	var keys []attributes
	for key := range strings.SplitSeq("abcdefghijklmnopqrst", "") {
		puts = append(puts, types.WriteRequest{PutRequest: &types.PutRequest{Item: sized(key, 10)}})
		keys = append(keys, item("p", "a", "s", key))
	}
	written, err := f.client.BatchWriteItem(t.Context(), &dynamodb.BatchWriteItemInput{
		RequestItems: map[string][]types.WriteRequest{*f.table: puts},
	})
	require.NoError(t, err)
	left := len(written.UnprocessedItems[*f.table])
	assert.Positive(t, left)
	assert.Len(t, f.Items(*f.table), len(puts)-left)

	read, err := f.client.BatchGetItem(t.Context(), &dynamodb.BatchGetItemInput{
		RequestItems: map[string]types.KeysAndAttributes{*f.table: {Keys: keys}},
	})
	require.NoError(t, err)
	left = len(read.UnprocessedKeys[*f.table].Keys)
	assert.Positive(t, left)
	assert.InDelta(t, float64(len(keys)-left)/2, f.Usage().ReadUnits, 0)
}

func TestAHotKeyThrottlesItsNeighbours(t *testing.T) {
	for reason, faults := range map[string]dynamotest.Faults{
		"TableWriteKeyRangeThroughputExceeded": {PartitionWrites: 0.001, Partitions: 1},
		"IndexWriteKeyRangeThroughputExceeded": {PartitionWrites: 0.001, BackPressure: true},
	} {
		t.Run(reason, func(t *testing.T) {
			f := setup(t)
			f.SetFaults(faults)
			f.put(item("p", "a", "s", "1", "g", "hot", "h", "1"))
			var throttled *types.ThrottlingException
			require.ErrorAs(t, f.tryPut(item("p", "b", "s", "1", "g", "cold", "h", "1")), &throttled)
			assert.Equal(t, reason, *throttled.ThrottlingReasons[0].Reason)
		})
	}
}

func TestHotIndexKeyThrottlesTheTable(t *testing.T) {
	f := setup(t)
	f.SetFaults(dynamotest.Faults{PartitionWrites: 0.001})
	f.put(item("p", "a", "s", "1", "g", "hot", "h", "1"))
	f.put(item("p", "b", "s", "1", "g", "cold", "h", "1"))
	for reason, a := range map[string]attributes{
		"IndexWriteKeyRangeThroughputExceeded": item("p", "c", "s", "1", "g", "hot", "h", "1"),
		"TableWriteKeyRangeThroughputExceeded": item("p", "a", "s", "2"),
	} {
		var throttled *types.ThrottlingException
		require.ErrorAs(t, f.tryPut(a), &throttled)
		assert.Equal(t, reason, *throttled.ThrottlingReasons[0].Reason)
	}
}

func TestChangesAndExpiry(t *testing.T) {
	f := setup(t)
	changes := f.Record()
	_, err := f.client.UpdateTimeToLive(t.Context(), &dynamodb.UpdateTimeToLiveInput{
		TableName: f.table, TimeToLiveSpecification: &types.TimeToLiveSpecification{AttributeName: new("x"), Enabled: new(true)},
	})
	require.NoError(t, err)
	for range 2 { // A write that changes nothing leaves no record.
		f.update("SET x = :x", attributes{":x": &types.AttributeValueMemberN{Value: "2000000000"}})
	}
	assert.Zero(t, f.RemoveExpired(time.Unix(1999999999, 0)))
	assert.Equal(t, 1, f.RemoveExpired(time.Unix(2000000001, 0)))
	require.Len(t, changes(), 2)
	assert.Nil(t, changes()[0].Old)
	assert.True(t, changes()[1].Expired)
	assert.Equal(t, 2, f.Accesses()[dynamotest.Access{AccessKeyID: dynamotest.AccessKeyID, Action: "UpdateItem", Table: *f.table}])
}
