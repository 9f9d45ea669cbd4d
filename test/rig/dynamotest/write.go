package dynamotest

import (
	"bytes"
	"hash/crc32"
	"net/http"
	"slices"
)

const maxBatchWrites = 25

type (
	writeRequest struct {
		PutRequest    *putRequest    `json:",omitzero"`
		DeleteRequest *deleteRequest `json:",omitzero"`
	}
	putRequest    struct{ Item Item }
	deleteRequest struct{ Key Item }
)

// write is the change of one item. next is nil for a deletion, and for an update until it is done.
type write struct {
	table           *table
	keys, old, next Item
}

func newWrite(t *table, key, item Item) *write {
	if item != nil {
		key = item.only(t.KeySchema.names())
	}
	return &write{table: t, keys: key, next: item}
}

// lock takes the items' stripes and fills in their old images.
func (db *DB) lock(writes ...*write) (unlock func()) {
	stripes := make([]int, len(writes))
	for i, w := range writes {
		key := w.table.KeySchema.of(w.keys)
		stripes[i] = int(crc32.ChecksumIEEE([]byte(key[0]+key[1]))) % len(db.stripes)
	}
	slices.Sort(stripes)
	stripes = slices.Compact(stripes)
	for _, i := range stripes {
		db.stripes[i].Lock()
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, w := range writes {
		w.old = w.table.items[w.table.KeySchema.of(w.keys)]
	}
	return func() {
		for _, i := range stripes {
			db.stripes[i].Unlock()
		}
	}
}

// partitions lists those that the write may touch.
func (w *write) partitions(req *request) []partition {
	t := w.table
	partitions := []partition{t.partition("", t.KeySchema.of(w.keys)[0], true)}
	for _, ix := range t.indexes() {
		for _, item := range []Item{w.old, w.next} {
			if t.entry(ix, item) != nil {
				partitions = append(partitions, t.partition(ix.IndexName, ix.KeySchema.of(item)[0], true))
			}
		}
		if value := req.partitionKey(req.UpdateExpression, ix.KeySchema); value.String() != "" {
			partitions = append(partitions, t.partition(ix.IndexName, value.String(), true))
		}
	}
	return partitions
}

// done needs DB.mu.
func (db *DB) done(w *write) {
	db.bill(w.table.tableCharge(w.keys, w.old, w.next))
	db.bill(w.table.indexCharges(w.old, w.next)...)
	db.apply(w.table, Change{Keys: w.keys, Old: w.old, New: w.next})
}

func (db *DB) writeItem(t *table, req *request) reply {
	w := newWrite(t, req.Key, req.Item)
	defer db.lock(w)()

	var refusal reply
	var refused bool
	db.mu.Lock()
	if db.faults.PartitionWrites > 0 {
		refusal, refused = db.exhausted(w.partitions(req)...)
	}
	db.mu.Unlock()
	if refused {
		return refusal
	}

	var r reply
	if req.action == updateItem {
		r, w.next = db.upstream.update(req)
	} else {
		r = db.upstream.call(req.action, req.body)
	}

	db.mu.Lock()
	defer db.mu.Unlock()
	switch {
	case r.ok():
		db.done(w)
	case bytes.Contains(r.body, []byte("#ConditionalCheckFailedException")):
		db.usage.FailedConditions++
		db.bill(t.tableCharge(w.keys, w.old, w.next))
		if req.ReturnValuesOnConditionCheckFailure == "ALL_OLD" && w.old != nil && !db.faults.BareConditionFailures {
			r.body = edit(r.body, object{"Item": w.old})
		}
	}
	return r
}

// update also returns the new image, in the same call where it can.
func (d *dynalite) update(req *request) (reply, Item) {
	type images struct{ Attributes, Item Item }
	if req.ReturnValues == "" || req.ReturnValues == "NONE" {
		r := d.call(updateItem, edit(req.body, object{"ReturnValues": "ALL_NEW"}))
		if !r.ok() {
			return r, nil
		}
		return success(object{}), decode[images](r.body).Attributes
	}
	r := d.call(updateItem, req.body)
	switch {
	case !r.ok():
		return r, nil
	case req.ReturnValues == "ALL_NEW":
		return r, decode[images](r.body).Attributes
	}
	return r, decode[images](d.call(getItem, encode(object{"TableName": req.TableName, "Key": req.Key})).body).Item
}

func (db *DB) writeBatch(_ *table, req *request) reply {
	var writes []*write
	var requests []writeRequest
	db.mu.Lock()
	for name, list := range req.RequestItems {
		for _, r := range decode[[]writeRequest](list) {
			requests = append(requests, r)
			if r.PutRequest != nil {
				writes = append(writes, newWrite(db.tables[name], nil, r.PutRequest.Item))
			} else {
				writes = append(writes, newWrite(db.tables[name], r.DeleteRequest.Key, nil))
			}
		}
	}
	db.mu.Unlock()
	if len(writes) == 0 || len(writes) > maxBatchWrites {
		return failure(http.StatusBadRequest, "ValidationException", "A batch must have from 1 to 25 items")
	}
	defer db.lock(writes...)()

	var accepted []*write
	forwarded, unprocessed := map[string][]writeRequest{}, map[string][]writeRequest{}
	var refusal reply
	db.mu.Lock()
	for i, w := range writes {
		list := unprocessed
		if r, refused := db.turnsAway(w.partitions(req)...); refused {
			refusal = r
		} else {
			list, accepted = forwarded, append(accepted, w)
		}
		list[w.table.TableName] = append(list[w.table.TableName], requests[i])
	}
	db.mu.Unlock()
	if len(accepted) == 0 {
		return refusal
	}

	if r := db.upstream.call(batchWriteItem, encode(object{"RequestItems": forwarded})); !r.ok() {
		return r
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, w := range accepted {
		db.done(w)
	}
	return success(object{"UnprocessedItems": unprocessed})
}

// turnsAway decides whether a batch item is left unprocessed. The reply is for a batch in which all
// are: DynamoDB then refuses it whole. It needs DB.mu.
func (db *DB) turnsAway(partitions ...partition) (reply, bool) {
	if db.strikes(db.faults.Unprocessed) {
		return overAccountLimit(), true
	}
	return db.exhausted(partitions...)
}
