package demo

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/webhook"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// receiver is a webhook that checks each push's signature.
type receiver struct {
	name     string
	server   *httptest.Server
	verifier webhook.Verifier
	// outage is the number of pushes still to refuse.
	outage atomic.Int32
}

func newReceiver(ctx context.Context, name string, events chan<- event) *receiver {
	r := &receiver{name: name, verifier: webhook.Verifier{Topic: topicName, Secret: endpoint.NewSecret()}}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.answer(w, request).report(ctx, events)
	}))
	return r
}

func (r *receiver) subscription(filter *wire.Filter) wire.SubscriptionSettings {
	return wire.SubscriptionSettings{Endpoint: &r.server.URL, SigningSecret: &r.verifier.Secret, Filter: filter}
}

func (r *receiver) answer(w http.ResponseWriter, request *http.Request) event {
	pushed, err := r.verifier.Verify(request)
	if err != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return event{who: r.name, err: err}
	}
	if r.outage.Add(-1) >= 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = w.Write([]byte("the warehouse is offline"))
		return event{icon: refused, who: r.name, body: string(pushed.Body), note: "answered 503"}
	}
	return event{icon: delivered, who: r.name, body: string(pushed.Body), note: "signature verified, answered 200"}
}

// consume receives and acknowledges the queue's messages until ctx ends.
func (s *show) consume(ctx context.Context) {
	for ctx.Err() == nil {
		received, err := s.queue.Receive(ctx, wire.Receive{WaitSeconds: 20})
		if err != nil {
			event{who: queueName, err: err}.report(ctx, s.events)
		}
		for _, message := range received.Messages {
			results, err := s.queue.Ack(ctx, message.Receipt)
			if err == nil {
				err = results[0].Err()
			}
			event{icon: delivered, who: queueName, body: message.Text(), note: "received and acknowledged", err: err}.report(ctx, s.events)
		}
	}
}
