package mns

import (
	"context"
	"net/http"
	"slices"
)

// Operation is one call of the API.
type Operation struct {
	Name, Method string
	// Path may hold {queue}, {topic} and {subscription}.
	Path string
	// Query lists the parameters that tell this operation from others on its path.
	Query []string
	// Document is the name of the request's root element, or empty if it takes no body.
	Document string

	serve func(*call, context.Context) error
}

// operations are tried in order, so of two with the same path, the one with the longer Query comes first.
var operations = []Operation{
	{"SendMessage", http.MethodPost, queueMessagesPath, nil, "Message", (*call).sendMessage},
	{"BatchSendMessage", http.MethodPost, queueMessagesPath, nil, "Messages", (*call).batchSendMessage},
	{"BatchPeekMessage", http.MethodGet, queueMessagesPath, []string{peekOnly, numOfMessages}, "", (*call).peek},
	{"PeekMessage", http.MethodGet, queueMessagesPath, []string{peekOnly}, "", (*call).peek},
	{"BatchReceiveMessage", http.MethodGet, queueMessagesPath, []string{numOfMessages}, "", (*call).receive},
	{"ReceiveMessage", http.MethodGet, queueMessagesPath, nil, "", (*call).receive},
	{"BatchDeleteMessage", http.MethodDelete, queueMessagesPath, nil, "ReceiptHandles", (*call).batchDeleteMessage},
	{"DeleteMessage", http.MethodDelete, queueMessagesPath, nil, "", (*call).deleteMessage},
	{"ChangeMessageVisibility", http.MethodPut, queueMessagesPath, nil, "", (*call).changeVisibility},
	{"PublishMessage", http.MethodPost, topicMessagesPath, nil, "Message", (*call).publishMessage},

	{"SetQueueAttributes", http.MethodPut, queuePath, []string{metaOverride}, "Queue", (*call).setQueue},
	{"CreateQueue", http.MethodPut, queuePath, nil, "Queue", (*call).createQueue},
	{"GetQueueAttributes", http.MethodGet, queuePath, nil, "", (*call).getQueue},
	{"DeleteQueue", http.MethodDelete, queuePath, nil, "", (*call).deleteQueue},
	{"ListQueue", http.MethodGet, queuesPath, nil, "", (*call).listQueues},

	{"SetTopicAttributes", http.MethodPut, topicPath, []string{metaOverride}, "Topic", (*call).setTopic},
	{"CreateTopic", http.MethodPut, topicPath, nil, "Topic", (*call).createTopic},
	{"GetTopicAttributes", http.MethodGet, topicPath, nil, "", (*call).getTopic},
	{"DeleteTopic", http.MethodDelete, topicPath, nil, "", (*call).deleteTopic},
	{"ListTopic", http.MethodGet, topicsPath, nil, "", (*call).listTopics},

	{"SetSubscriptionAttributes", http.MethodPut, subscriptionPath, []string{metaOverride}, "Subscription", (*call).setSubscription},
	{"Subscribe", http.MethodPut, subscriptionPath, nil, "Subscription", (*call).subscribe},
	{"GetSubscriptionAttributes", http.MethodGet, subscriptionPath, nil, "", (*call).getSubscription},
	{"Unsubscribe", http.MethodDelete, subscriptionPath, nil, "", (*call).unsubscribe},
	{"ListSubscriptionByTopic", http.MethodGet, subscriptionsPath, nil, "", (*call).listSubscriptions},

	{"GetAccountAttributes", http.MethodGet, accountPath, []string{accountMeta}, "", (*call).getAccount},
	{"SetAccountAttributes", http.MethodPut, accountPath, []string{accountMeta}, "Account", (*call).setAccount},
	{"OpenService", http.MethodPost, openServicePath, nil, "", (*call).openService},
}

// Operations lists everything that the door serves.
func Operations() []Operation { return slices.Clone(operations) }

func (c *call) route() (*Operation, error) {
	var nearest *Operation
	for i := range operations {
		op := &operations[i]
		if op.Method != c.request.Method || op.Path != c.path || slices.ContainsFunc(op.Query, c.lacks) {
			continue
		}
		// A PUT without a body gives no settings, like one with an empty element.
		if op.Document == string(c.document.name()) || c.document == nil && op.Method == http.MethodPut {
			return op, nil
		}
		if nearest == nil {
			nearest = op
		}
	}
	switch {
	case nearest == nil:
		return nil, invalidURL.errorf("the MNS API has no operation %.16s %.300q", c.request.Method, resource(c.request))
	case nearest.Document == "":
		return nil, invalidArgument.errorf("%s takes no body", nearest.Name)
	case c.document == nil:
		return nil, malformedXML.errorf("%s needs a %s element as its body", nearest.Name, nearest.Document)
	default:
		return nil, invalidArgument.errorf("%s takes a %s element, not %s", nearest.Name, nearest.Document, quote(c.document.name()))
	}
}

func (t *target) lacks(parameter string) bool {
	_, given := t.query[parameter]
	return !given
}
