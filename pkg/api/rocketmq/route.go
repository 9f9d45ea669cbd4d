package rocketmq

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/model"
)

const brokerName = "kurir"

// acceptedTypes is the same for every topic, since one that does not exist yet has no type.
var acceptedTypes = []rmqpb.MessageType{
	rmqpb.MessageType_NORMAL, rmqpb.MessageType_FIFO, rmqpb.MessageType_DELAY, rmqpb.MessageType_LITE, rmqpb.MessageType_PRIORITY,
	rmqpb.MessageType_TRANSACTION,
}

func (c *call) queryRoute(ctx context.Context, request *rmqpb.QueryRouteRequest, response *rmqpb.QueryRouteResponse) error {
	queue, err := c.route(ctx, model.Inspect, request.GetTopic(), request.GetEndpoints())
	if err != nil {
		return err
	}
	response.MessageQueues = []*rmqpb.MessageQueue{queue}
	c.consumers.find(c.client).noteRoute(c.topicPrefix() + request.GetTopic().GetName())
	// A producer's settings name only the topics that it was built with.
	c.noteProduced(request.GetTopic(), false)
	return nil
}

// queryAssignment gives every consumer the topic's one queue: leases share out its messages.
func (c *call) queryAssignment(ctx context.Context, request *rmqpb.QueryAssignmentRequest, response *rmqpb.QueryAssignmentResponse) error {
	queue, err := c.route(ctx, model.Consume, request.GetTopic(), request.GetEndpoints())
	if err = cmp.Or(err, checkGroupName(request.GetGroup().GetName())); err != nil {
		return err
	}
	response.Assignments = []*rmqpb.Assignment{{MessageQueue: queue}}
	return c.consumers.find(c.client).awaitStart(ctx)
}

// route returns one queue, at the address by which the client reached the server.
func (c *call) route(ctx context.Context, action model.Action, topic *rmqpb.Resource, endpoints *rmqpb.Endpoints) (*rmqpb.MessageQueue, error) {
	if err := c.checkUsable(ctx, action, topic); err != nil {
		return nil, err
	}
	if len(endpoints.GetAddresses()) == 0 {
		return nil, refusal(rmqpb.Code_ILLEGAL_ACCESS_POINT, "the request does not say by which address the client reaches the server")
	}
	return &rmqpb.MessageQueue{
		Topic: topic, Permission: rmqpb.Permission_READ_WRITE, AcceptMessageTypes: acceptedTypes,
		Broker: &rmqpb.Broker{Name: brokerName, Endpoints: endpoints},
	}, nil
}

// checkUsable fails unless the topic exists or the caller's first use of it would create it.
func (c *call) checkUsable(ctx context.Context, action model.Action, topic *rmqpb.Resource) error {
	if group, dead := deadLettersOf(topic); dead {
		return checkGroupName(group)
	}
	name, err := c.topicName(topic)
	if err = cmp.Or(err, c.who.May(action, name)); err != nil || c.who.May(model.Manage, name) == nil {
		return err
	}
	_, err = c.broker.Topic(ctx, c.who, name)
	return explainMissingTopic(err)
}
