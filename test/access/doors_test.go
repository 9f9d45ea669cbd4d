package access_test

import (
	"net/http"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/api/mns"
	"github.com/kurir-mq/kurir/pkg/api/rest"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

// outcome is an answer, whatever its protocol.
type outcome string

const (
	served     outcome = "served"
	unknownKey outcome = "unknown key"
	forbidden  outcome = "forbidden"
	absent     outcome = "absent"
	rejected   outcome = "rejected"
	failed     outcome = "failed"
)

// operation makes a well-formed request about the owner's resources.
type operation struct {
	name string
	// named operations are absent for another account, unless it has created what they name.
	named, creates bool
	call           func(as key) (outcome, string)
}

func (w *world) operations() []operation {
	return slices.Concat(w.jsonOperations(), w.mnsOperations(), w.rocketmqOperations(), w.consoleOperations(), w.hostOperations())
}

func byStatus(status int, answer string) (outcome, string) {
	switch {
	case status < http.StatusBadRequest:
		return served, answer
	case status == http.StatusUnauthorized:
		return unknownKey, answer
	case status == http.StatusForbidden:
		return forbidden, answer
	case status == http.StatusNotFound:
		return absent, answer
	case status < http.StatusInternalServerError:
		return rejected, answer
	}
	return failed, answer
}

var names = strings.NewReplacer(
	"{topic}/groups/{group}/consumers/{consumer}", "shop-lite/groups/g/consumers/own",
	"{queue}", "shop-q", "{topic}", "shop-t", "{group}", "g", "{subscription}", "s", "{key}", "k", "{schedule}", "yearly", "{code}", "otp")

func (w *world) jsonOperations() (operations []operation) {
	for _, route := range rest.Routes() {
		path := strings.Replace(names.Replace(route.Path), "{job}", w.job.String(), 1)
		operations = append(operations, operation{
			name: "json " + route.ID, named: path != route.Path, creates: route.Method == http.MethodPut,
			call: func(as key) (outcome, string) {
				return byStatus(w.json(as, route.Method+" "+strings.Replace(path, "{id}", w.published, 1), w.jsonBody(route.ID, path)))
			},
		})
	}
	return operations
}

func (w *world) jsonBody(id, path string) string {
	cut := strings.LastIndexByte(path, '/')
	switch resource, verb := path[:cut], path[cut+1:]; {
	case strings.HasPrefix(id, "sendTo"):
		return `{"messages":[{"body":"x"}]}`
	case verb == "ack", verb == "extend":
		return `{"receipts":["` + w.leases[resource] + `"]}`
	case verb == "cancel", verb == "commit":
		return `{"receipts":["` + w.delays[resource] + `"]}`
	case strings.HasPrefix(id, "put") && verb == "yearly":
		return `{"cron":"0 0 29 2 *","timeZone":"Asia/Tokyo","message":{}}`
	case verb == "replay":
		return `{"from":"2020-01-01T00:00:00Z"}`
	}
	return map[string]string{
		"putQueue": `{"maxBytes":70000}`, "putTopic": `{"maxBytes":2000}`, "putGroup": `{"maxAttempts":3}`,
		"putSubscription": `{"endpoint":"` + w.receiver + `/other"}`, "putConsumer": `{"liteTopics":["other"]}`,
		"putKey": `{"role":"producer"}`, "putTemplate": `{"text":"other"}`,
	}[id]
}

func (w *world) mnsOperations() (operations []operation) {
	for _, op := range mns.Operations() {
		operations = append(operations, operation{
			name: "mns " + op.Name, creates: op.Method == http.MethodPut,
			call: func(as key) (outcome, string) {
				path, body := w.mnsRequest(op)
				status, answer := w.mns(as, op.Method, path, body)
				for _, code := range []string{"MissingAuthorizationHeader", "InvalidAccessKeyId", "SignatureDoesNotMatch"} {
					if strings.Contains(answer, "<Code>"+code+"<") {
						return unknownKey, answer
					}
				}
				return byStatus(status, answer)
			},
		})
	}
	return operations
}

func (w *world) mnsRequest(op mns.Operation) (path, body string) {
	path = op.Path
	if strings.HasPrefix(op.Name, "Create") || op.Name == "Subscribe" {
		path += "-new"
	}
	var query []string
	for _, name := range op.Query {
		query = append(query, name+map[bool]string{true: "=2", false: "=true"}[name == "numOfMessages"])
	}
	switch op.Name {
	case "DeleteMessage":
		query = append(query, "ReceiptHandle="+w.leases[queue])
	case "ChangeMessageVisibility":
		query = append(query, "ReceiptHandle="+w.leases[queue], "VisibilityTimeout=1")
	}
	if path = names.Replace(path); len(query) > 0 {
		path += "?" + strings.Join(query, "&")
	}
	if op.Document == "" {
		return path, ""
	}
	inner := map[string]string{
		"Message": "<MessageBody>x</MessageBody>", "Messages": "<Message><MessageBody>x</MessageBody></Message>",
		"ReceiptHandles": "<ReceiptHandle>" + w.leases[queue] + "</ReceiptHandle>",
		"Queue":          "<MaximumMessageSize>3000</MaximumMessageSize>", "Topic": "<MaximumMessageSize>3000</MaximumMessageSize>",
		"Subscription": "<NotifyStrategy>BACKOFF_RETRY</NotifyStrategy>", "Account": "<LoggingBucket>bucket</LoggingBucket>",
	}[op.Document]
	if op.Name == "Subscribe" {
		inner = "<Endpoint>" + w.receiver + "</Endpoint><FilterTag>never</FilterTag><SigningScheme>standard-webhooks</SigningScheme>"
	}
	return path, "<" + op.Document + ">" + inner + "</" + op.Document + ">"
}

func (w *world) rocketmqOperations() (operations []operation) {
	methods := rmqpb.File_apache_rocketmq_v2_service_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		name := string(methods.Get(i).Name())
		operations = append(operations, operation{name: "rocketmq " + name, creates: true, call: func(as key) (outcome, string) {
			return w.probe(as, name)
		}})
	}
	return operations
}

func (w *world) probe(as key, method string) (outcome, string) {
	identity, topic := rocketmqtest.Identity{KeyID: as.ID, Secret: as.Secret}, "shop-t"
	if as.ID == "" {
		identity.Headers = map[string]string{"authorization": ""}
	}
	if method == "SyncLiteSubscription" {
		topic = "shop-lite"
	}
	c, err := rocketmqtest.Dial(w.server.RocketMQAddress, identity)
	require.NoError(w.t, err)
	defer c.Conn.Close()
	status, err := c.Probe(w.t.Context(), method, topic, "g")
	require.NoError(w.t, err, method)
	switch status.GetCode() {
	case rmqpb.Code_UNAUTHORIZED:
		return unknownKey, status.String()
	case rmqpb.Code_FORBIDDEN:
		return forbidden, status.String()
	case rmqpb.Code_INTERNAL_ERROR, rmqpb.Code_INTERNAL_SERVER_ERROR:
		return failed, status.String()
	default: // a probe's receipts are made up, so getting as far as to hear that counts
		return served, status.String()
	}
}

// hostOperations are the paths beside the doors.
func (w *world) hostOperations() (operations []operation) {
	paths := []string{"/healthz", "/v1/openapi.json"}
	for _, route := range w.server.Routes(w.server.OwnRoutes...) {
		if route.Path != "/" && route.Path != rest.Prefix && route.Path != console.Prefix {
			paths = append(paths, route.Path)
		}
	}
	for _, path := range paths {
		operations = append(operations, operation{name: "host " + path, call: func(as key) (outcome, string) {
			verdict, answer := byStatus(w.json(as, "GET "+path, ""))
			if path == endpoint.CertificatePath && verdict == absent {
				verdict = served // it named none
			}
			return verdict, answer
		}})
	}
	return operations
}
