package dynamotest

import (
	"encoding/json"
	"regexp"
	"slices"
)

// readCharge bills the whole item, whatever was projected. It needs DB.mu.
func (t *table) readCharge(key Item, consistent bool) charge {
	k := t.KeySchema.of(key)
	return charge{t.partition("", k[0], false), readUnits(t.items[k].Size(), consistent)}
}

func (db *DB) getItem(t *table, req *request) reply {
	db.mu.Lock()
	cost := t.readCharge(req.Key, req.ConsistentRead)
	refusal, refused := db.exhausted(cost.partition)
	db.mu.Unlock()
	if refused {
		return refusal
	}
	r := db.upstream.call(getItem, req.body)
	if r.ok() {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.bill(cost)
	}
	return r
}

type batchKeys struct {
	Keys           []Item
	ConsistentRead bool
}

func (db *DB) getBatch(_ *table, req *request) reply {
	forwarded, unprocessed := object{}, object{}
	asked, withheld := map[string]batchKeys{}, map[string][]Item{}
	var refusal reply
	db.mu.Lock()
	for name, raw := range req.RequestItems {
		batch := decode[batchKeys](raw)
		batch.Keys = slices.DeleteFunc(batch.Keys, func(key Item) bool {
			r, refused := db.turnsAway(db.tables[name].readCharge(key, false).partition)
			if refused {
				refusal, withheld[name] = r, append(withheld[name], key)
			}
			return refused
		})
		if asked[name] = batch; len(batch.Keys) > 0 {
			forwarded[name] = json.RawMessage(edit(raw, object{"Keys": batch.Keys}))
		}
	}
	db.mu.Unlock()
	if len(forwarded) == 0 && len(withheld) > 0 {
		return refusal
	}

	r := db.upstream.call(batchGetItem, encode(object{"RequestItems": forwarded}))
	if !r.ok() {
		return r
	}
	overflow := decode[struct{ UnprocessedKeys map[string]batchKeys }](r.body).UnprocessedKeys
	db.mu.Lock()
	defer db.mu.Unlock()
	for name, batch := range asked {
		t, left := db.tables[name], overflow[name].Keys
		for _, key := range batch.Keys {
			if !slices.ContainsFunc(left, func(k Item) bool { return t.KeySchema.of(k) == t.KeySchema.of(key) }) {
				db.bill(t.readCharge(key, batch.ConsistentRead))
			}
		}
		if left = append(left, withheld[name]...); len(left) > 0 {
			unprocessed[name] = json.RawMessage(edit(req.RequestItems[name], object{"Keys": left}))
		}
	}
	r.body = edit(r.body, object{"UnprocessedKeys": unprocessed})
	return r
}

var (
	equality    = regexp.MustCompile(`([#\w]+)\s*=\s*(:\w+)`)
	placeholder = regexp.MustCompile(`[#:]\w+`)
)

// partitionKey returns the value that one of a request's expressions gives a partition key, if any.
func (req *request) partitionKey(expression string, schema keySchema) Value {
	for _, m := range equality.FindAllStringSubmatch(expression, -1) {
		if name := schema[0].AttributeName; m[1] == name || req.ExpressionAttributeNames[m[1]] == name {
			return req.ExpressionAttributeValues[m[2]]
		}
	}
	return Value{}
}

// startOver is the sort key of the continuation key that an empty first page carries.
const startOver = "\x00start over"

func (db *DB) query(t *table, req *request) reply {
	schema := t.KeySchema
	for _, ix := range t.indexes() {
		if ix.IndexName == req.IndexName {
			schema = ix.KeySchema
		}
	}
	key := req.partitionKey(req.KeyConditionExpression, schema)
	cost := charge{partition: t.partition(req.IndexName, key.String(), false)}
	lastKey := schema[len(schema)-1].AttributeName

	db.mu.Lock()
	lag := t.lag
	refusal, refused := db.exhausted(cost.partition)
	empty := !refused && req.action == query && db.strikes(db.faults.EmptyPage)
	if empty {
		db.bill(charge{cost.partition, readUnits(0, req.ConsistentRead)})
	}
	db.mu.Unlock()
	switch {
	case refused:
		return refusal
	case empty:
		next := req.ExclusiveStartKey
		if next == nil {
			next = Item{schema[0].AttributeName: key}
			next[lastKey] = Value{S: new(startOver)}
		}
		return success(object{"Items": []Item{}, "Count": 0, "ScannedCount": 0, "LastEvaluatedKey": next})
	case req.ExclusiveStartKey[lastKey].String() == startOver:
		req.body = edit(req.body, object{"ExclusiveStartKey": nil})
	}

	if lag != nil && slices.ContainsFunc(t.GlobalSecondaryIndexes, func(ix index) bool { return ix.IndexName == req.IndexName }) {
		if r := db.catchUp(t, lag); !r.ok() {
			return r
		}
		req.body = edit(req.body, object{"TableName": lag.name})
	}
	r := db.upstream.call(req.action, req.body)
	if !r.ok() {
		return r
	}
	evaluated := r
	if req.FilterExpression != "" || req.ProjectionExpression != "" || req.Select == "COUNT" {
		if evaluated = db.upstream.call(req.action, req.unfiltered()); !evaluated.ok() {
			return evaluated
		}
	}
	cost.units = readUnits(sum(decode[struct{ Items []Item }](evaluated.body).Items, Item.Size), req.ConsistentRead)
	db.mu.Lock()
	defer db.mu.Unlock()
	db.bill(cost)
	return r
}

// unfiltered asks for all that the request evaluates, which is what it is billed for.
func (req *request) unfiltered() []byte {
	changes := object{
		"FilterExpression": nil, "ProjectionExpression": nil, "Select": nil,
		"ExpressionAttributeNames": nil, "ExpressionAttributeValues": nil,
	}
	names, values := object{}, object{}
	for _, p := range placeholder.FindAllString(req.KeyConditionExpression, -1) {
		if p[0] == '#' {
			names[p], changes["ExpressionAttributeNames"] = req.ExpressionAttributeNames[p], names
		} else {
			values[p], changes["ExpressionAttributeValues"] = req.ExpressionAttributeValues[p], values
		}
	}
	return edit(req.body, changes)
}
