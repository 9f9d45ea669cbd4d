package wide_test

import (
	"slices"

	"github.com/kurir-mq/kurir/pkg/api/rest"
)

func jsonRoutes() (routes []string) {
	for _, route := range rest.Routes() {
		routes = append(routes, route.Method+" "+route.Path)
	}
	return routes
}

func jsonOperations() []operation {
	const (
		queue, topic        = "/v1/queues/big", "/v1/topics/busy"
		subscription, group = topic + "/subscriptions/s", topic + "/groups/g"
		consumer            = "/v1/topics/lite/groups/g/consumers/c"
	)
	lines := slices.Concat(
		eachKind([]string{"/v1/queues", "/v1/topics", topic + "/subscriptions", topic + "/groups"}, "GET @?status=true", "GET @?status=true&limit=1000"),
		eachKind([]string{queue, topic},
			`PUT @ {"maxBytes":70000}`, `PUT @ {"retentionSeconds":1209600}`, `PUT @ {"retentionSeconds":86000}`, "DELETE @",
			`POST @/messages {"messages":[{"body":"x"}]}`, "GET @/held?limit=1000", "GET @/held?messageId={absent}", "GET @/schedules?limit=1000",
			`PUT @/schedules/new {"cron":"0 0 29 2 *","message":{"body":"x"}}`, "DELETE @/schedules/{schedule}"),
		eachKind([]string{queue, subscription, group, "/v1/queues/failing"},
			"GET @/messages?limit=1000", "GET @/messages?messageId={absent}", "GET @/dead-letters?limit=1000", "GET @/dead-letters?messageId={absent}",
			"POST @/redrive", "POST @/purge", `POST @/purge {"deadLetters":true}`, `POST @/purge {"messageIds":["{absent}"]}`),
		eachKind([]string{subscription, group},
			`PUT @ {"filter":{"expression":"rare"}}`, "DELETE @",
			`POST @/replay {"from":"2020-01-01T00:00:00Z"}`, `POST @/replay {"from":"2020-01-01T00:00:00Z","skipWaiting":true}`,
			`POST @/replay {"messageIds":["{published}"]}`, `POST @/replay {"messageIds":["{absent}"]}`),
		eachKind([]string{"delivered", "waiting", "retrying", "dead", "filtered", "discarded", "unknown"}, "GET "+subscription+"/deliveries?state=@"),
		[]string{
			"GET " + topic + "/log?limit=1000", "GET " + topic + "/log?limit=1000&filter=rare",
			"PUT /v1/queues/new", "PUT /v1/topics/new", "GET /v1/queues/failing", "GET /v1/queues/q00000", "GET /v1/queues/mixed", "GET /v1/queues/parked",
			"GET /v1/queues/mixed/messages", "GET /v1/queues/mixed/messages?messageId={ordered}", "GET /v1/queues/q00000/dead-letters",
			"GET " + queue + "/messages?messageId={queued}", "GET " + queue + "/messages?messageId=a-senders-own-id",
			"GET " + queue + "/held?messageId={heldInQueue}", "GET " + topic + "/transactions?messageId={half}",
			"POST " + queue + `/receive {"max":100}`, "POST " + group + `/receive {"max":100}`, `POST /v1/queues/mixed/receive {"max":100}`,
			"POST " + queue + `/ack {"receipts":["{queueLease}"]}`, "POST " + group + `/ack {"receipts":["{groupLease}"]}`,
			"POST " + queue + `/extend {"receipts":["{queueLease}"]}`, "POST " + group + `/extend {"receipts":["{groupLease}"]}`,
			"POST " + queue + `/cancel {"receipts":["{queueReceipt}"]}`, "POST " + topic + `/cancel {"receipts":["{topicReceipt}"]}`,
			"POST " + topic + `/commit {"receipts":["{halfReceipt}"]}`, "POST " + topic + "/portal",
			"POST " + queue + `/redrive {"messageIds":["{deadInQueue}"]}`, `POST /v1/queues/failing/redrive {"messageIds":["{parked}"]}`,
			"POST " + queue + `/purge {"messageIds":["{queued}"]}`, "POST /v1/queues/q00000/redrive",

			"GET " + topic + "/messages?limit=1000", "GET " + topic + "/messages?tag=rare", "GET " + topic + "/messages?tag=none",
			"GET " + topic + "/messages?deduplicationId=order-50", "GET " + topic + "/messages/{refused}", "GET " + topic + "/messages/{absent}",
			"GET " + topic + "/messages/{heldInTopic}", "GET " + subscription + "/deliveries?limit=1000",
			"GET " + subscription + "/attempts?limit=1000", "GET " + subscription + "/attempts?messageId={refused}",
			"GET " + subscription + "/attempts?messageId={absent}",
			"PUT " + topic + `/subscriptions/new {"endpoint":"{receiver}/"}`, "PUT " + subscription + ` {"endpoint":"{receiver}/other"}`,
			"POST " + topic + "/subscriptions/s0/pause", "POST " + subscription + "/resume", "POST " + subscription + "/rotate-secret",
			"POST " + subscription + "/retry", "POST " + subscription + `/retry {"messageIds":["{published}"]}`,
			"PUT " + topic + "/groups/new", "PUT " + topic + `/groups/new {"start":"earliest"}`,
			"PUT " + topic + `/groups/g0 {"filter":{"expression":"rare || usual"}}`,
			"PUT " + consumer + ` {"liteTopics":["a"]}`, "!GET " + consumer + "#{liteTopic}", "DELETE " + consumer + "#{liteTopic}",

			"DELETE /v1/jobs/{job}", "POST /v1/events/test", "POST /v1/signing/rotate", "GET /v1/keys?limit=1000",
			"POST /v1/keys", `PUT /v1/keys/{key} {"role":"consumer"}`, "DELETE /v1/keys/{key}",
			`PUT /v1/sms-templates/new {"text":"x"}`, "DELETE /v1/sms-templates/{code}",
		})
	prepare := func(w *world, line string) func() error { return w.later(w.jsonRequest(line)) }
	ops := overHTTP("json", jsonRoutes(), lines, prepare)
	for _, path := range []string{"/healthz", "/readyz", "/v1/openapi.json", "/metrics"} {
		ops = append(ops, operation{
			door: "json", line: "GET " + path, covers: path, reads: true, bulk: path == "/metrics", binaryOnly: path == "/metrics",
			prepare: func(w *world) func() error { return prepare(w, "GET "+path) },
		})
	}
	return ops
}
