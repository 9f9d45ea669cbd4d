package wide_test

import (
	"net/http"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/mns"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/test/target"
)

func mnsRoutes() (names []string) {
	for _, op := range mns.Operations() {
		names = append(names, op.Name)
	}
	return names
}

const mnsMessage = "<Message><MessageBody>x</MessageBody></Message>"

// mnsCalls holds, for each operation, what follows its path in the query, and the content of its document.
var mnsCalls = map[string]struct{ suffix, content string }{
	"SendMessage":             {"", "<MessageBody>x</MessageBody>"},
	"PublishMessage":          {"", "<MessageBody>x</MessageBody>"},
	"BatchSendMessage":        {"", mnsMessage + mnsMessage},
	"PeekMessage":             {"?peekonly=true", ""},
	"BatchPeekMessage":        {"?peekonly=true&numOfMessages=16", ""},
	"ReceiveMessage":          {},
	"BatchReceiveMessage":     {"?numOfMessages=16", ""},
	"DeleteMessage":           {"?ReceiptHandle={queueLease}", ""},
	"BatchDeleteMessage":      {"", "<ReceiptHandle>{queueLease}</ReceiptHandle>"},
	"ChangeMessageVisibility": {"?ReceiptHandle={queueLease}&VisibilityTimeout=1", ""},

	"CreateQueue":        {"-new", ""},
	"SetQueueAttributes": {"?metaoverride=true", "<MessageRetentionPeriod>604800</MessageRetentionPeriod>"},
	"GetQueueAttributes": {}, "DeleteQueue": {}, "ListQueue": {},

	"CreateTopic":        {"-new", ""},
	"SetTopicAttributes": {"?metaoverride=true", "<MaximumMessageSize>3000</MaximumMessageSize>"},
	"GetTopicAttributes": {}, "DeleteTopic": {}, "ListTopic": {},

	"Subscribe":                 {"-new", "<Endpoint>{receiver}/</Endpoint>"},
	"SetSubscriptionAttributes": {"?metaoverride=true", "<NotifyStrategy>BACKOFF_RETRY</NotifyStrategy>"},
	"GetSubscriptionAttributes": {}, "Unsubscribe": {}, "ListSubscriptionByTopic": {},

	"GetAccountAttributes": {"?accountmeta=true", ""},
	"SetAccountAttributes": {"?accountmeta=true", "<LoggingBucket>bucket</LoggingBucket>"},
	"OpenService":          {},
}

func mnsOperations() (ops []operation) {
	for _, op := range mns.Operations() {
		call, listed := mnsCalls[op.Name]
		if !listed {
			continue
		}
		body := ""
		if op.Document != "" {
			body = "<" + op.Document + ">" + call.content + "</" + op.Document + ">"
		}
		ops = append(ops, operation{
			door: "mns", line: op.Name, covers: op.Name, reads: op.Method == http.MethodGet,
			prepare: func(w *world) func() error {
				key := mnssign.Key{ID: target.KeyID, Secret: target.Secret}
				// Lists are asked for their costliest form: 1,000 resources, each with its counts.
				r, err := key.NewRequest(w.b.Context(), op.Method, w.url+w.expand(op.Path+call.suffix), []byte(w.expand(body)))
				require.NoError(w.b, err)
				r.Header.Set("X-Mns-With-Meta", "true")
				key.Sign(r, time.Now())
				return w.later(r)
			},
		})
	}
	return ops
}
