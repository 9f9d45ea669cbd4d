package rest

import (
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func eventRoutes() []*route {
	return []*route{
		get("/events", "listEvents", "List the last week's events, newest first", listEvents, "cursor", "limit"),
		post("/events/test", "testEvents", "Publish a test event to the account's alerts", testEvents),
	}
}

func listEvents(c *call) (wire.Page[wire.Event], error) {
	return list(c, c.broker.Events.Recent, translate.Event)
}

func testEvents(c *call, _ *none) (wire.Event, error) {
	event, err := c.broker.Events.Test(c.Context(), c.who)
	return translate.Event(event), err
}
