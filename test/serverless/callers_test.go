package serverless_test

import (
	"cmp"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	kurir "github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/rig/figures"
	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

var cyclesEach = flag.Int("cycles", 5, "messages that each concurrent caller passes; the stated costs are for 50")

func TestCostOfAQueuedMessageFromConcurrentCallers(t *testing.T) {
	const callers = 32
	stack, _ := deploy(t, lambdatest.Options{})
	api, err := kurir.New(kurir.Config{Endpoint: stack.URL, KeyID: stack.AccessKeyID, Secret: stack.AccessKeySecret})
	require.NoError(t, err)
	defer api.Close()
	ctx, q := t.Context(), api.Queue("q")
	_, err = q.Create(ctx, wire.QueueSettings{VisibilitySeconds: new(int64(600))})
	require.NoError(t, err)
	cycle := func() error {
		_, err := q.Send(ctx, wire.Draft{Body: strings.Repeat("x", 256)})
		var got wire.Received
		for err == nil && len(got.Messages) == 0 {
			got, err = q.Receive(ctx, wire.Receive{})
		}
		if err != nil {
			return err
		}
		results, err := q.Ack(ctx, got.Messages[0].Receipt)
		if err != nil {
			return err
		}
		return results[0].Err()
	}
	require.NoError(t, cycle())
	stack.ResetUsage()

	var all errgroup.Group
	for range callers {
		all.Go(func() (err error) {
			for range *cyclesEach {
				err = cmp.Or(err, cycle())
			}
			return err
		})
	}
	require.NoError(t, all.Wait())
	messages := float64(callers * *cyclesEach)
	figures.DynamoDB(t, figures.Row{
		Work:  fmt.Sprintf("send + receive + delete, 256 B, singly by %d callers of one Go client", callers),
		Value: stack.DB.Usage().Units() / messages, Unit: "units", Against: "dynamomq", Base: 6, Target: figures.AtMost(2),
	})
	report(t, stack, messages)
	assert.Less(t, float64(stack.API.Usage().Invocations)/messages, 1.5, "a request for each call would make it 3")
}
