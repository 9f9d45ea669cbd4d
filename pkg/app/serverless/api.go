package serverless

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/serverless/lambdahttp"
)

// maxBytesBack keeps an answer within Lambda's 6 MiB, though XML or JSON may take six bytes for
// one and base64 a third more. A receive that went past it would lease messages and lose the answer.
const maxBytesBack = 640 << 10

// API builds the function that serves the HTTP doors.
func API(ctx context.Context, h *Host) (Handler[*lambdahttp.Event, *lambdahttp.Response], error) {
	config := h.appConfig()
	config.MaxBytesBack, config.Keyless = maxBytesBack, false
	config.PublicURL = origin
	a, err := app.New(ctx, config)
	if err != nil {
		return nil, err
	}
	doors := a.Handler()
	if h.local {
		doors = overPlainHTTP(doors)
	}
	return func(ctx context.Context, event *lambdahttp.Event) (*lambdahttp.Response, error) {
		ctx, cancel := leaving(ctx, time.Second)
		defer cancel()
		defer a.Broker.History.Flush(ctx)
		return lambdahttp.Serve(context.WithValue(ctx, eventKey{}, event), doors, event)
	}, nil
}

// overPlainHTTP is for sam local, the one front without TLS. A browser may refuse a Secure cookie from it.
func overPlainHTTP(doors http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Forwarded-Proto") == "http" {
			r.TLS = nil
		}
		doors.ServeHTTP(w, r)
	})
}

type eventKey struct{}

// origin stands in for KURIR_PUBLIC_URL, since a template cannot give a function its own URL. It is
// taken from the request, which is safe because only the caller sees it: this function pushes nothing.
func origin(ctx context.Context) (string, error) {
	if event, serving := ctx.Value(eventKey{}).(*lambdahttp.Event); serving {
		return event.Origin(), nil
	}
	return "", errors.New("the api function knows its URL only during a request")
}
