package dynamotest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"
)

const contentType = "application/x-amz-json-1.0"

const (
	getItem        = "GetItem"
	putItem        = "PutItem"
	updateItem     = "UpdateItem"
	deleteItem     = "DeleteItem"
	batchGetItem   = "BatchGetItem"
	batchWriteItem = "BatchWriteItem"
	query          = "Query"
	scan           = "Scan"
)

// request holds the members that the proxy reads, of any action.
type request struct {
	TableName, IndexName                string
	Key, Item, ExclusiveStartKey        Item
	RequestItems                        map[string]json.RawMessage
	ConsistentRead                      bool
	Select, ReturnValues                string
	ReturnValuesOnConditionCheckFailure string
	KeyConditionExpression              string
	UpdateExpression                    string
	FilterExpression                    string
	ProjectionExpression                string
	ExpressionAttributeNames            map[string]string
	ExpressionAttributeValues           Item
	TimeToLiveSpecification             struct {
		AttributeName string
		Enabled       bool
	}

	action string
	body   []byte
}

type reply struct {
	status int
	body   []byte
}

func (r reply) ok() bool { return r.status == http.StatusOK }

func success(body any) reply { return reply{http.StatusOK, encode(body)} }

func failure(status int, exception, message string) reply {
	return reply{status, encode(object{"__type": "com.amazonaws.dynamodb.v20120810#" + exception, "message": message})}
}

func internalError(message string) reply {
	return failure(http.StatusInternalServerError, "InternalServerError", message)
}

func overAccountLimit() reply {
	return failure(http.StatusBadRequest, "RequestLimitExceeded", "Throughput exceeds the current throughput limit for your account.")
}

// Signer returns the access key id in a request's Signature Version 4.
func Signer(r *http.Request) string {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	id, _, _ := strings.Cut(credential, "/")
	return id
}

func (db *DB) serve(w http.ResponseWriter, r *http.Request) {
	req := &request{}
	_, req.action, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	var err error
	if req.body, err = io.ReadAll(r.Body); err == nil {
		err = json.Unmarshal(req.body, req)
	}
	var answer reply
	if err != nil {
		answer = failure(http.StatusBadRequest, "SerializationException", err.Error())
	} else {
		answer = db.answer(req, Signer(r))
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body)
}

func (db *DB) answer(req *request, signer string) reply {
	call := Call{Access: Access{signer, req.action, req.TableName, req.IndexName}, Item: req.Key, Body: req.body}
	if req.Item != nil {
		call.Item = req.Item
	}
	db.mu.Lock()
	db.usage.Requests++
	if len(req.RequestItems) == 0 {
		db.accesses[call.Access]++
	}
	known := db.tables[call.Table] != nil || len(req.RequestItems) > 0
	for call.Table = range req.RequestItems {
		db.accesses[call.Access]++
		known = known && db.tables[call.Table] != nil
	}
	t := db.tables[call.Table]
	db.mu.Unlock()

	var serve func(*table, *request) reply
	switch req.action {
	case putItem, updateItem, deleteItem:
		serve = db.writeItem
	case batchWriteItem:
		serve = db.writeBatch
	case getItem:
		serve = db.getItem
	case batchGetItem:
		serve = db.getBatch
	case query, scan:
		serve = db.query
	}
	if serve == nil || !known {
		return db.manage(t, req)
	}

	switch db.fate(call) {
	case Throttle:
		return overAccountLimit()
	case Fail:
		return internalError("injected: not applied")
	case LoseReply:
		serve(t, req)
		return internalError("injected: applied")
	case HangUp:
		serve(t, req)
		panic(http.ErrAbortHandler)
	default:
		return serve(t, req)
	}
}

// manage serves the calls on tables, and leaves the rest for dynalite to refuse.
func (db *DB) manage(t *table, req *request) reply {
	db.mu.Lock()
	defer db.mu.Unlock()
	switch {
	case req.action == "CreateTable":
		r := db.upstream.createTable(req.TableName, req.body)
		if r.ok() {
			t = decode[*table](req.body)
			t.definition, t.items = req.body, map[itemKey]Item{}
			db.tables[t.TableName] = t
			db.setLag(t)
		}
		return r
	case req.action == "DeleteTable":
		delete(db.tables, req.TableName)
	case req.action == "UpdateTimeToLive" && t != nil:
		spec := req.TimeToLiveSpecification
		if spec.Enabled == (t.ttl != "") {
			return failure(http.StatusBadRequest, "ValidationException", "TimeToLive is already "+ttlStatus[spec.Enabled])
		}
		if t.ttl = ""; spec.Enabled {
			t.ttl = spec.AttributeName
		}
		return success(object{"TimeToLiveSpecification": spec})
	case req.action == "DescribeTimeToLive" && t != nil && t.ttl != "":
		return success(object{"TimeToLiveDescription": object{"AttributeName": t.ttl, "TimeToLiveStatus": "ENABLED"}})
	}
	return db.upstream.call(req.action, req.body)
}

var ttlStatus = map[bool]string{true: "enabled", false: "disabled"}

// createTable returns once the table can be used, which saves each test the SDK's slow waiter.
func (d *dynalite) createTable(name string, definition []byte) reply {
	created := d.call("CreateTable", definition)
	for created.ok() && bytes.Contains(d.call("DescribeTable", encode(object{"TableName": name})).body, []byte(`"CREATING"`)) {
		time.Sleep(time.Millisecond)
	}
	return created
}
