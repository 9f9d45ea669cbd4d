package serverless

import (
	"context"
	"fmt"
	"os"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
)

// peers calls the stack's other functions.
type peers struct {
	*Host
	client *lambda.Client
}

func (h *Host) peers() peers { return peers{h, lambda.NewFromConfig(h.aws)} }

// startPush does not wait for push. If Lambda loses the request, the next sweep repeats it.
func (p peers) startPush(ctx context.Context) error {
	name := os.Getenv("KURIR_PUSH_FUNCTION")
	if name == "" {
		p.log.InfoContext(ctx, "the push function is not started, because KURIR_PUSH_FUNCTION is not set")
		return nil
	}
	_, err := p.client.Invoke(ctx, &lambda.InvokeInput{FunctionName: &name, InvocationType: types.InvocationTypeEvent, Payload: []byte("{}")})
	if err != nil {
		return fmt.Errorf("start push: %w", err)
	}
	return nil
}

// callRelay returns relay's response to a stream event.
func (p peers) callRelay(ctx context.Context, event []byte) ([]byte, error) {
	out, err := p.client.Invoke(ctx, &lambda.InvokeInput{FunctionName: new(os.Getenv("KURIR_RELAY_FUNCTION")), Payload: event})
	if err != nil {
		return nil, fmt.Errorf("call relay: %w", err)
	}
	if out.FunctionError != nil {
		return nil, fmt.Errorf("relay failed: %s", out.Payload)
	}
	return out.Payload, nil
}
