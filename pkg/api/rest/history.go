package rest

import (
	"cmp"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/api/translate/status"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func historyRoutes() []*route {
	return []*route{
		get(topicPath+"/messages", "listPublished", "List a topic's messages, newest first", listPublished,
			"tag", "from", "to", "deduplicationId", "cursor", "limit"),
		get(topicPath+"/messages/{id}", "traceMessage", "Show a message, and what became of it for each subscription", traceMessage),
		get(topicPath+"/log", "readLog", "List a topic's retained messages with their bodies, oldest first", readLog,
			"from", "filter", "filterType", "cursor", "limit"),
		get(subscriptionPath+"/deliveries", "listDeliveries", "List what became of a subscription's messages, newest first", listDeliveries,
			"state", "cursor", "limit"),
	}
}

func traceMessage(c *call) (wire.Story, error) {
	story, err := c.broker.Inspector.Story(c.Context(), c.who, c.ref().Name, c.PathValue("id"))
	if err != nil {
		return wire.Story{}, err
	}
	return status.Story(story), nil
}

func listPublished(c *call) (wire.Page[wire.Published], error) {
	page, err := c.historyPage()
	from, fromErr := c.moment("from")
	to, toErr := c.moment("to")
	if err := cmp.Or(err, fromErr, toErr); err != nil {
		return wire.Page[wire.Published]{}, err
	}
	messages, next, err := c.broker.Inspector.Published(c.Context(), c.who, c.ref().Name, history.MessageQuery{
		Tag: c.query.Get("tag"), From: from, To: to, SenderID: c.query.Get("deduplicationId"), Page: page,
	})
	return wire.Page[wire.Published]{Items: convert(messages, status.Published), NextCursor: next}, err
}

func readLog(c *call) (wire.Page[wire.Message], error) {
	page, err := c.messagePage()
	from, fromErr := c.moment("from")
	wanted := &wire.Filter{Type: c.query.Get("filterType"), Expression: c.query.Get("filter")}
	if err := cmp.Or(err, fromErr, translate.CheckFilter(wanted, func() model.Filter { return model.Filter{} })); err != nil {
		return wire.Page[wire.Message]{}, err
	}
	messages, next, err := c.broker.Inspector.Log(c.Context(), c.who, c.ref().Name, from, *translate.ReadFilter(wanted), page)
	return wire.Page[wire.Message]{Items: convert(messages, translate.Message), NextCursor: next}, err
}

func listDeliveries(c *call) (wire.Page[wire.Delivery], error) {
	page, err := c.historyPage()
	if err != nil {
		return wire.Page[wire.Delivery]{}, err
	}
	ref, query := c.ref(), history.DeliveryQuery{State: history.State(c.query.Get("state")), Page: page}
	deliveries, next, err := c.broker.Inspector.Deliveries(c.Context(), c.who, ref.Topic, ref.Name, query)
	return wire.Page[wire.Delivery]{Items: convert(deliveries, status.Delivery), NextCursor: next}, err
}

func (c *call) historyPage() (history.Page, error) {
	limit, err := c.limit()
	return history.Page{Cursor: c.query.Get("cursor"), Limit: limit}, err
}

// moment returns zero for a parameter that is left out.
func (c *call) moment(parameter string) (time.Time, error) {
	text := c.query.Get(parameter)
	if text == "" {
		return time.Time{}, nil
	}
	// The plus of a zone arrives as a space unless it was escaped.
	at, err := time.Parse(time.RFC3339, strings.ToUpper(strings.ReplaceAll(text, " ", "+")))
	if err != nil {
		return at, invalid("%s must be a time such as 2027-01-31T08:00:00Z, not %.64q", parameter, text)
	}
	return at, nil
}
