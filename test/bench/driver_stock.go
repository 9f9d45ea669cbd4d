package main

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// The drivers here use each product's own Go client as a service would: one for the whole process,
// with its defaults, shared by all callers.

// subscriber is a driver whose client has a consumer of its own.
type subscriber interface {
	// consume hands each message to handle and then acknowledges it, until ctx ends.
	consume(ctx context.Context, queue string, handle func(body []byte)) error
}

var (
	goClient = door{name: "Go", dial: dialGoClient(false)}
	// unsharedClient makes a request for each call.
	unsharedClient = door{name: "kurir, a request for each call", dial: dialGoClient(true)}
)

// shared returns the one client of a server. Drivers are dialled one after another.
func shared[C any](s *server, connect func() (C, func(), error)) (c C, err error) {
	if s.client == nil {
		if c, s.closeClient, err = connect(); err != nil {
			return c, err
		}
		s.client = c
	}
	return s.client.(C), nil
}

type goDriver struct{ *client.Client }

func dialGoClient(unshared bool) func(*server) (driver, error) {
	return func(s *server) (driver, error) {
		return shared(s, func() (goDriver, func(), error) {
			c, err := client.New(client.Config{Endpoint: s.facts["url"], KeyID: rootKey.ID, Secret: rootKey.Secret, Unshared: unshared})
			if err != nil {
				return goDriver{}, nil, err
			}
			return goDriver{c}, c.Close, nil
		})
	}
}

func (goDriver) close() {}

func (d goDriver) send(queue string, bodies [][]byte) error {
	drafts := make([]wire.Draft, len(bodies))
	for i, body := range bodies {
		drafts[i].Body = string(body)
	}
	_, err := d.Queue(queue).Send(context.Background(), drafts...)
	return err
}

func (d goDriver) receive(queue string, most int, wait bool) ([]message, error) {
	options := wire.Receive{Max: most}
	if wait {
		options.WaitSeconds = 1
	}
	got, err := d.Queue(queue).Receive(context.Background(), options)
	messages := make([]message, len(got.Messages))
	for i := range messages {
		messages[i] = message{body: got.Messages[i].Bytes(), handle: got.Messages[i].Receipt}
	}
	return messages, err
}

func (d goDriver) remove(queue string, messages []message) error {
	receipts := make([]string, len(messages))
	for i, m := range messages {
		receipts[i] = m.handle.(string)
	}
	results, err := d.Queue(queue).Ack(context.Background(), receipts...)
	for _, result := range results {
		err = errors.Join(err, result.Err())
	}
	return err
}

func (d goDriver) consume(ctx context.Context, queue string, handle func([]byte)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err := d.Queue(queue).NewConsumer(func(_ context.Context, m *wire.Message) error {
		handle(m.Bytes())
		return nil
	}, client.ConsumerOptions{Concurrency: handlers, OnError: fail}).Run(ctx)
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}

type jetStreamDriver struct {
	conn     *nats.Conn
	streams  jetstream.JetStream
	consumer jetstream.Consumer
}

func dialJetStream(s *server) (driver, error) {
	return shared(s, func() (d jetStreamDriver, _ func(), err error) {
		if d.conn, err = nats.Connect(s.facts["url"]); err != nil {
			return d, nil, err
		}
		if d.streams, err = jetstream.New(d.conn); err == nil {
			d.consumer, err = d.streams.Consumer(context.Background(), queueName, natsConsumer)
		}
		return d, d.conn.Close, err
	})
}

func (jetStreamDriver) close() {}

func (d jetStreamDriver) send(queue string, bodies [][]byte) error {
	if len(bodies) == 1 {
		_, err := d.streams.Publish(context.Background(), queue, bodies[0])
		return err
	}
	futures := make([]jetstream.PubAckFuture, len(bodies))
	for i, body := range bodies {
		var err error
		if futures[i], err = d.streams.PublishAsync(queue, body); err != nil {
			return err
		}
	}
	for _, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			return err
		}
	}
	return nil
}

func (d jetStreamDriver) receive(_ string, most int, wait bool) (messages []message, err error) {
	if wait {
		return nil, errors.New("this driver does not wait")
	}
	batch, err := d.consumer.FetchNoWait(most)
	if err != nil {
		return nil, err
	}
	for m := range batch.Messages() {
		messages = append(messages, message{body: m.Data(), handle: m})
	}
	return messages, batch.Error()
}

// remove waits only for the last acknowledgement, since one connection keeps them in order.
func (jetStreamDriver) remove(_ string, messages []message) error {
	last := len(messages) - 1
	for _, m := range messages[:last] {
		if err := m.handle.(jetstream.Msg).Ack(); err != nil {
			return err
		}
	}
	return messages[last].handle.(jetstream.Msg).DoubleAck(context.Background())
}

// consume does not wait for acknowledgements to be confirmed, as is usual with this client.
func (d jetStreamDriver) consume(ctx context.Context, _ string, handle func([]byte)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	running, err := d.consumer.Consume(func(m jetstream.Msg) {
		handle(m.Data())
		if err := m.Ack(); err != nil {
			fail(err)
		}
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	running.Stop()
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}
