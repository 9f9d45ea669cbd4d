package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/webhook"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type listenCommand struct {
	Topic   string `required:"" help:"The topic that pushes come from. Without --secret or --certificate-prefix, it is subscribed to while this runs."`
	Address string `default:"127.0.0.1:0" placeholder:"HOST:PORT" help:"Where to listen. By default a free port on loopback."`
	URL     string `placeholder:"URL" help:"Where the server reaches that address, as through a tunnel."`
	Signing string `default:"standard-webhooks" enum:"standard-webhooks,mns" help:"How to have pushes signed: standard-webhooks or mns."`
	Filtering
	Secret            app.Secret `env:"KURIR_SIGNING_SECRET" placeholder:"whsec_..." help:"Verify the pushes of your own subscription with its secret."`
	CertificatePrefix string     `placeholder:"URL" help:"Or with the certificates under this prefix, which kurir whoami shows."`
	Status            int        `default:"204" help:"The answer to a verified push. Try 500 to watch retries."`
	Count             int        `short:"n" placeholder:"N" help:"Stop after this many verified pushes."`
	Remote
}

func (c *listenCommand) Run(ctx context.Context, streams Streams) error {
	if err := model.InRange("--status", c.Status, http.StatusOK, 599); err != nil {
		return usage("%v", err)
	}
	if _, err := webhook.ParseSecret(string(c.Secret)); err != nil && c.Secret != "" {
		return usage("--secret: %v", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Address)
	if err != nil {
		return err
	}
	defer listener.Close()
	hook := &hook{listenCommand: c, streams: streams, url: "http://" + listener.Addr().String() + "/"}
	hook.verifier.Topic, hook.verifier.Secret, hook.verifier.CertificatePrefix = c.Topic, string(c.Secret), c.CertificatePrefix
	if c.Secret != "" || c.CertificatePrefix != "" {
		streams.say("Listening on %s for pushes from %s. Ctrl-C stops.", hook.url, c.Topic)
		return hook.serve(ctx, listener)
	}
	return c.subscribe(ctx, hook, listener)
}

func (c *listenCommand) subscribe(ctx context.Context, hook *hook, listener net.Listener) error {
	if c.URL == "" && !c.local() {
		return usage("the server is on another machine, so give --address and the --url at which it reaches that; or use kurir tail")
	}
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	settings := wire.SubscriptionSettings{Endpoint: new(cmp.Or(c.URL, hook.url)), Signing: &c.Signing, Filter: c.filter()}
	if c.Signing == string(model.MNSSigning) {
		signing, err := api.Signing(ctx)
		if err != nil {
			return err
		}
		hook.verifier.CertificatePrefix = signing.CertificatePrefix
	} else {
		hook.verifier.Secret = endpoint.NewSecret()
		settings.SigningSecret = &hook.verifier.Secret
	}
	name := temporaryName("listen")
	path := c.Topic + "/" + name
	return temporarily(ctx, api.Topic(c.Topic).Subscription(name).Resource, settings, "subscription delete "+path, func(ctx context.Context) error {
		hook.streams.say("Listening on %s as the subscription %s. Ctrl-C stops and unsubscribes.", hook.url, path)
		return hook.serve(ctx, listener)
	})
}

// hook is the endpoint of kurir listen.
type hook struct {
	*listenCommand
	streams  Streams
	url      string
	verifier webhook.Verifier
	stop     context.CancelFunc

	mu      sync.Mutex
	printed int
	failed  error
}

// heard is a verified push.
type heard struct {
	At         time.Time `json:"at"`
	ID         string    `json:"id"`
	Signing    string    `json:"signing"`
	Body       *string   `json:"body,omitzero"`
	BodyBase64 []byte    `json:"bodyBase64,omitzero"`
}

func (h *hook) serve(ctx context.Context, listener net.Listener) error {
	const patience = 5 * time.Second
	ctx, h.stop = context.WithCancel(ctx)
	server := &http.Server{Handler: h, ReadTimeout: model.MaxPushTimeout}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	_ = server.Shutdown(ctx) // a push that is cut off is retried
	h.mu.Lock()
	defer h.mu.Unlock()
	return errors.Join(h.failed, server.Close())
}

func (h *hook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	verified, err := h.verifier.Verify(r)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.streams.say("%s REFUSED a request from %s: %s", time.Now().Format(time.TimeOnly), r.RemoteAddr, plain(err.Error()))
		http.Error(w, "the push could not be verified", http.StatusUnauthorized)
		return
	}
	// A push is acknowledged only once it has been printed.
	status := http.StatusServiceUnavailable
	if h.failed == nil && (h.Count <= 0 || h.printed < h.Count) {
		h.failed = h.print(r, verified)
		if h.failed == nil {
			status, h.printed = h.Status, h.printed+1
		}
	}
	w.WriteHeader(status)
	if h.failed != nil || h.printed == h.Count {
		h.stop()
	}
}

func (h *hook) print(r *http.Request, verified *webhook.Push) error {
	got := heard{At: time.Now(), ID: verified.ID, Signing: string(model.MNSSigning), BodyBase64: verified.Body}
	if h.verifier.Secret != "" && r.Header.Get(webhook.SignatureHeader) != "" {
		got.Signing = string(model.WebhookSigning)
	}
	if utf8.Valid(verified.Body) {
		got.Body, got.BodyBase64 = new(string(verified.Body)), nil
	}
	if h.JSON {
		return printJSON(h.streams.Out, &got)
	}
	_, err := fmt.Fprintf(h.streams.Out, "%s verified (%s) %s %s\n", got.At.Format(time.TimeOnly), got.Signing, plain(got.ID), plain(string(verified.Body)))
	return err
}
