package client

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// Events lists the last week's events that the key reaches, newest first. To be told of new ones,
// subscribe to the topic wire.EventsTopic.
func (c *Client) Events() List[wire.Event] { return newList[wire.Event](c.at("/events"), 0, "", "") }

// TestAlerts publishes a test event to the subscriptions of wire.EventsTopic.
func (c *Client) TestAlerts(ctx context.Context) (wire.Event, error) {
	return post[wire.Event](ctx, c.at("/events/test"), nil, onlyOnce)
}
