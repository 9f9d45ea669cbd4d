package rocketmqtest

import (
	"context"
	"fmt"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
)

// Prepare sends a message as a half message, and returns its transaction id.
func (c *Client) Prepare(ctx context.Context, message *rmqpb.Message) (string, error) {
	message.SystemProperties.MessageType = rmqpb.MessageType_TRANSACTION
	response, err := c.SendMessage(ctx, &rmqpb.SendMessageRequest{Messages: []*rmqpb.Message{message}})
	if err != nil {
		return "", err
	}
	if response.GetStatus().GetCode() != rmqpb.Code_OK {
		return "", fmt.Errorf("the half message was refused: %v", response.GetStatus())
	}
	return response.GetEntries()[0].GetTransactionId(), nil
}

// End commits a transaction or rolls it back.
func (c *Client) End(ctx context.Context, topic, id string, resolution rmqpb.TransactionResolution) (*rmqpb.Status, error) {
	response, err := c.EndTransaction(ctx, &rmqpb.EndTransactionRequest{Topic: Named(topic), TransactionId: id, Resolution: resolution})
	return response.GetStatus(), err
}

// Checks starts a producer of a topic, and yields the checks that it is sent until ctx ends.
func (c *Client) Checks(ctx context.Context, topic string) (<-chan *rmqpb.RecoverOrphanedTransactionCommand, error) {
	stream, err := c.Telemetry(ctx)
	if err == nil {
		err = stream.Send(&rmqpb.TelemetryCommand{Command: &rmqpb.TelemetryCommand_Settings{Settings: &rmqpb.Settings{
			PubSub: &rmqpb.Settings_Publishing{Publishing: &rmqpb.Publishing{Topics: []*rmqpb.Resource{Named(topic)}}},
		}}})
	}
	if err == nil {
		_, err = stream.Recv()
	}
	if err != nil {
		return nil, err
	}
	checks := make(chan *rmqpb.RecoverOrphanedTransactionCommand, 100)
	go func() {
		for command, err := stream.Recv(); err == nil; command, err = stream.Recv() {
			if check := command.GetRecoverOrphanedTransactionCommand(); check != nil {
				select {
				case checks <- check:
				case <-ctx.Done():
				}
			}
		}
	}()
	return checks, nil
}
