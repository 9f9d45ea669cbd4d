package transport

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/webhook"
)

const gatewayConnections = 64

// Gateway is a Provider that posts each Notice as JSON, signed as a Standard Webhook, to a service
// of the operator's own. The address guard does not apply: no user chooses the URL.
type Gateway struct {
	url    *url.URL
	secret webhook.Secret
	client *Client
}

// NewGateway returns the gateway at an http:// or https:// URL.
func NewGateway(location, secret string) (*Gateway, error) {
	parsed, err := url.Parse(strings.TrimSpace(location))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, errors.New("a gateway is an http:// or https:// URL")
	}
	key, err := webhook.ParseSecret(secret)
	if err != nil {
		return nil, err
	}
	return &Gateway{url: parsed, secret: key, client: NewClient(nil, nil, gatewayConnections)}, nil
}

// Send implements Provider.
func (g *Gateway) Send(ctx context.Context, notice *Notice) error {
	body, err := json.Marshal(notice)
	if err != nil {
		return err
	}
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"kurir"}, webhook.TopicHeader: {notice.Topic}}
	webhook.SetSignature(header, notice.ID, time.Now(), body, g.secret)
	_, failure := g.client.Post(ctx, model.MaxPushTimeout, g.url, header, body)
	if failure == nil {
		return nil
	}
	switch failure.Status {
	case http.StatusBadRequest, http.StatusGone, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		failure.Fault = Permanent
	default:
		// A wrong secret or path is the operator's to mend, and the messages should wait for that.
		failure.Fault = Unavailable
	}
	return failure
}
