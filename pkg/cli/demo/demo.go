// Package demo shows kurir at work: a real server on a throwaway folder, and real HTTP traffic.
package demo

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/server"
	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/client"
)

// limit ends a demo that is stuck. Its pauses aside, one that is not takes six seconds.
const limit = 14 * time.Second

// show is one run of the demo.
type show struct {
	*screen
	topic client.Topic
	queue client.Queue
	trace Tracer
	// beat is a pause for the reader.
	beat time.Duration

	billing, shipping *receiver
	arrivals          map[string]int
	// events carries what the receivers and the consumer see to the script, which alone prints.
	events chan event
}

// Tracer prints a message's story as kurir trace does.
type Tracer func(ctx context.Context, topic client.Topic, id string) error

// Run plays the demo on out, pausing for beat between its scenes, and leaves nothing behind.
func Run(ctx context.Context, out io.Writer, beat time.Duration, trace Tracer) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit+beat*time.Duration(len(scenes)+1), errors.New("the demo is stuck"))
	defer cancel()
	dir, err := os.MkdirTemp("", "kurir-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	running, api, err := start(ctx, dir, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, running.Close()) }()

	s := &show{
		screen: &screen{out: out, began: time.Now()}, beat: beat, events: make(chan event), arrivals: map[string]int{},
		topic: api.Topic(topicName), queue: api.Queue(queueName), trace: trace,
	}
	s.title("kurir is serving %s from a throwaway folder", running.URL)
	s.billing, s.shipping = newReceiver(ctx, "billing", s.events), newReceiver(ctx, "shipping", s.events)
	defer s.billing.server.Close()
	defer s.shipping.server.Close()
	var consuming sync.WaitGroup
	defer consuming.Wait()
	defer cancel()
	if err := s.prepare(ctx); err != nil {
		return err
	}
	consuming.Go(func() { s.consume(ctx) })
	return s.play(ctx)
}

func start(ctx context.Context, dir string, out io.Writer) (*server.Server, *client.Client, error) {
	id, secret := auth.NewKeyID(), auth.NewSecret()
	settings, err := app.SettingsFrom(map[string]string{
		"KURIR_ACCESS_KEY_ID": id, "KURIR_ACCESS_KEY_SECRET": secret, "KURIR_ALLOW_ENDPOINTS": "127.0.0.1,::1",
	})
	if err != nil {
		return nil, nil, err
	}
	log := slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelError}))
	running, err := server.Start(ctx, server.Config{Listen: "127.0.0.1:0", Data: dir, Settings: settings}, log)
	if err != nil {
		return nil, nil, err
	}
	api, err := client.New(client.Config{Endpoint: running.URL, KeyID: id, Secret: secret})
	if err != nil {
		return nil, nil, errors.Join(err, running.Close())
	}
	return running, api, nil
}
