package dynamotest

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/require"
)

// savedItem is a line of a dump. Table lacks the prefix.
type savedItem struct {
	Table string `json:"table"`
	Item  Item   `json:"item"`
}

// Dump returns the items of all tables, one to a line. The lines are sorted, so equal tables give equal dumps.
func (db *DB) Dump(tb testing.TB) []byte {
	tb.Helper()
	var lines []string
	db.mu.Lock()
	names := slices.Collect(maps.Keys(db.tables))
	db.mu.Unlock()
	for _, name := range names {
		for _, it := range db.Items(name) {
			line, err := json.Marshal(savedItem{strings.TrimPrefix(name, db.Prefix), it})
			require.NoError(tb, err)
			lines = append(lines, string(line)+"\n")
		}
	}
	slices.Sort(lines)
	return []byte(strings.Join(lines, ""))
}

// Load puts what Dump returned into tables that exist.
func (db *DB) Load(tb testing.TB, dump []byte) {
	tb.Helper()
	for line := range bytes.Lines(dump) {
		var saved savedItem
		require.NoError(tb, json.Unmarshal(line, &saved))
		_, err := db.Client.PutItem(tb.Context(), &dynamodb.PutItemInput{
			TableName: aws.String(db.Prefix + saved.Table), Item: attributesOf(saved.Item),
		})
		require.NoError(tb, err)
	}
}

func attributesOf(it Item) map[string]types.AttributeValue {
	attributes := map[string]types.AttributeValue{}
	for name, v := range it {
		switch {
		case v.S != nil:
			attributes[name] = &types.AttributeValueMemberS{Value: *v.S}
		case v.N != nil:
			attributes[name] = &types.AttributeValueMemberN{Value: *v.N}
		case v.L != nil:
			list := &types.AttributeValueMemberL{}
			for _, element := range v.L {
				list.Value = append(list.Value, &types.AttributeValueMemberM{Value: attributesOf(element.M)})
			}
			attributes[name] = list
		default:
			attributes[name] = &types.AttributeValueMemberB{Value: v.B}
		}
	}
	return attributes
}

// Put writes items to a table in batches, for a test that needs very many.
func (db *DB) Put(tb testing.TB, tableName string, items []Item) {
	tb.Helper()
	puts := make([]object, len(items))
	for i, it := range items {
		puts[i] = object{"PutRequest": object{"Item": it}}
	}
	db.writeAll(tb, tableName, puts)
}

// Undo gives each item that the changes touched the value that it had before the first of them.
func (db *DB) Undo(tb testing.TB, changes []Change) {
	tb.Helper()
	writes, seen := map[string][]object{}, map[string]bool{}
	for _, change := range changes {
		name, write := change.Table+string(encode(change.Keys)), object{"PutRequest": object{"Item": change.Old}}
		if change.Old == nil {
			write = object{"DeleteRequest": object{"Key": change.Keys}}
		}
		if !seen[name] {
			seen[name], writes[change.Table] = true, append(writes[change.Table], write)
		}
	}
	for tableName, some := range writes {
		db.writeAll(tb, tableName, some)
	}
}

func (db *DB) writeAll(tb testing.TB, tableName string, writes []object) {
	tb.Helper()
	for batch := range slices.Chunk(writes, maxBatchWrites) {
		r := db.writeBatch(nil, &request{RequestItems: map[string]json.RawMessage{tableName: encode(batch)}})
		require.JSONEq(tb, `{"UnprocessedItems": {}}`, string(r.body))
	}
}
