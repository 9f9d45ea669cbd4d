package rocketmq

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
)

const (
	// maxCallTime ends a call whose client stalls, and so frees what it holds.
	maxCallTime = time.Minute
	// budgetBytes is what one account's requests may take up at once, and replyBytes its replies.
	budgetBytes = 128 << 20
	replyBytes  = 64 << 20
)

func limitCallTime(ctx context.Context, info *tap.Info) (context.Context, error) {
	deadline, limited := ctx.Deadline()
	if limited && time.Until(deadline) <= maxCallTime || info.FullMethodName == rmqpb.MessagingService_Telemetry_FullMethodName {
		return ctx, nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxCallTime)
	context.AfterFunc(ctx, cancel)
	return ctx, nil
}

// budget bounds the memory of one account's calls, so that its slow clients delay no other account.
type budget struct {
	requests *semaphore.Weighted
	// replies counts the bytes of received messages that their clients have yet to read.
	replies atomic.Int64
}

func (s *Server) budgetOf(account string) *budget {
	found, ok := s.budgets.Load(account)
	if !ok {
		found, _ = s.budgets.LoadOrStore(account, &budget{requests: semaphore.NewWeighted(budgetBytes)})
	}
	return found.(*budget)
}

// read waits for room, reads a request and returns its size, which the caller releases. gRPC tells
// the size only afterwards, so the read itself reserves the largest.
func (b *budget) read(stream grpc.ServerStream, request proto.Message) (size int64, err error) {
	if err := b.requests.Acquire(stream.Context(), maxRequestBytes); err != nil {
		return 0, err
	}
	if err = stream.RecvMsg(request); err == nil {
		size = int64(min(proto.Size(request), maxRequestBytes))
	}
	b.requests.Release(maxRequestBytes - size)
	return size, err
}
