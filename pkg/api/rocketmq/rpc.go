package rocketmq

import (
	"context"
	"fmt"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
)

// RPC is one method of the protocol.
type RPC struct {
	Name string
	// Refused is set for a method that is always answered with NOT_IMPLEMENTED.
	Refused bool

	serve func(*Server, grpc.ServerStream) error
}

// RPCs lists every method that the door answers. Each needs a valid key.
func RPCs() []RPC {
	return []RPC{
		{Name: "QueryRoute", serve: handle((*call).queryRoute)},
		{Name: "QueryAssignment", serve: handle((*call).queryAssignment)},
		{Name: "Telemetry", serve: (*Server).telemetry},
		{Name: "Heartbeat", serve: handle((*call).heartbeat)},
		{Name: "NotifyClientTermination", serve: handle((*call).terminate)},
		{Name: "SendMessage", serve: handle((*call).send)},
		{Name: "RecallMessage", serve: handle((*call).recall)},
		{Name: "ReceiveMessage", serve: handle((*call).receive)},
		{Name: "AckMessage", serve: handle((*call).ack)},
		{Name: "ChangeInvisibleDuration", serve: handle((*call).changeInvisibleDuration)},
		{Name: "ForwardMessageToDeadLetterQueue", serve: handle((*call).forwardToDeadLetters)},
		{Name: "SyncLiteSubscription", serve: handle((*call).syncLiteSubscription)},
		{Name: "EndTransaction", serve: handle((*call).endTransaction)},
		refuse[rmqpb.PullMessageRequest, rmqpb.PullMessageResponse]("PullMessage", errPull),
		refuse[rmqpb.UpdateOffsetRequest, rmqpb.UpdateOffsetResponse]("UpdateOffset", errPull),
		refuse[rmqpb.GetOffsetRequest, rmqpb.GetOffsetResponse]("GetOffset", errPull),
		refuse[rmqpb.QueryOffsetRequest, rmqpb.QueryOffsetResponse]("QueryOffset", errPull),
	}
}

var errPull = refusal(rmqpb.Code_NOT_IMPLEMENTED, "kurir has no pull consumers or queue offsets: use a simple or push consumer")

// service registers every method as a stream, which is the same on the wire. A unary handler would
// get to check the key only after gRPC had read the whole request.
func (s *Server) service() *grpc.ServiceDesc {
	service := &grpc.ServiceDesc{ServiceName: rmqpb.MessagingService_ServiceDesc.ServiceName}
	for _, rpc := range RPCs() {
		service.Streams = append(service.Streams, grpc.StreamDesc{
			StreamName: rpc.Name, ServerStreams: true, ClientStreams: rpc.Name == "Telemetry",
			Handler: func(_ any, stream grpc.ServerStream) (err error) {
				defer func() {
					if cause := recover(); cause != nil {
						failure := s.status(stream.Context(), fmt.Errorf("panic in %s: %v\n%s", rpc.Name, cause, debug.Stack()))
						err = status.Error(codes.Internal, failure.GetMessage())
					}
				}()
				return rpc.serve(s, stream)
			},
		})
	}
	return service
}

// message is a pointer to the protocol message M.
type message[M any] interface {
	*M
	proto.Message
}

// handle serves a method that takes one request. The method fills in the response, whose status
// follows from its error: the protocol reports failures in the body, under gRPC's OK.
func handle[Request, Response any, In message[Request], Out message[Response]](
	method func(*call, context.Context, In, Out) error,
) func(*Server, grpc.ServerStream) error {
	statusField := Out(new(Response)).ProtoReflect().Descriptor().Fields().ByName("status")
	return func(s *Server, stream grpc.ServerStream) error {
		ctx, response := stream.Context(), Out(new(Response))
		c, err := s.authenticate(stream)
		if err == nil {
			request := In(new(Request))
			size, unread := c.budget.read(stream, request)
			if unread != nil {
				return unread
			}
			defer c.budget.requests.Release(size)
			// The key may have been revoked while the request was on its way.
			if err = c.broker.Keys.Confirm(ctx, c.who); err == nil {
				err = method(c, ctx, request, response)
			}
		}
		response.ProtoReflect().Set(statusField, protoreflect.ValueOfMessage(s.status(ctx, err).ProtoReflect()))
		return stream.SendMsg(response)
	}
}

func refuse[Request, Response any, In message[Request], Out message[Response]](name string, why error) RPC {
	return RPC{Name: name, Refused: true, serve: handle(func(*call, context.Context, In, Out) error { return why })}
}
