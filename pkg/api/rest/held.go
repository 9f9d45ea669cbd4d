package rest

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func heldRoutes(path, kind string) []*route {
	return []*route{
		get(path+"/held", "list"+kind+"Held", "List the messages that wait for their deliverAt, the soonest first",
			listMessages((*inspect.Inspector).Held), messageQuery...),
	}
}

func transactionRoutes() []*route {
	return []*route{
		get(topicPath+"/transactions", "listTransactions", "List the half messages of RocketMQ transactions that have not ended",
			listMessages((*inspect.Inspector).Transactions), messageQuery...),
		post(topicPath+"/commit", "commitInTopic", "Publish half messages; cancel rolls them back", commit),
	}
}

func commit(c *call, in *wire.Receipts) (wire.Results, error) {
	return showResults(c.broker.Commit(c.Context(), c.who, c.ref().Name, in.Receipts))
}

func listMessages(
	read func(*inspect.Inspector, context.Context, model.Caller, model.Ref, inspect.MessagePage) ([]model.Delivery, string, error),
) func(*call) (wire.Page[wire.Message], error) {
	return func(c *call) (wire.Page[wire.Message], error) {
		page, err := c.messagePage()
		if err != nil {
			return wire.Page[wire.Message]{}, err
		}
		deliveries, next, err := read(c.broker.Inspector, c.Context(), c.who, c.ref(), page)
		return wire.Page[wire.Message]{Items: convert(deliveries, translate.Message), NextCursor: next}, err
	}
}
