// Package client calls kurir's JSON API. The documents that it sends and returns are in package wire.
package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-json-experiment/json"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const (
	defaultTries = 4
	// defaultTimeout leaves room for the longest wait of a receive.
	defaultTimeout  = 2 * model.MaxWait
	idleConnections = 128
	// writeBuffer lets a usual batch leave in one write.
	writeBuffer = 32 << 10
)

// Config says where a server is and who calls it.
type Config struct {
	// Endpoint is the server's URL, such as http://127.0.0.1:7480.
	Endpoint      string
	KeyID, Secret string
	// HTTPClient defaults to one that gives each try a minute. Redirects are never followed.
	HTTPClient *http.Client
	// MaxTries bounds the tries of a call that is safe to repeat. The default is 4, and 1 never retries.
	MaxTries uint
	// Unshared gives each call a request of its own. It is for an HTTPClient that reads values from a
	// call's context, such as a trace: a request that calls share has none of their values.
	Unshared bool
}

// Client calls one server as one key. It is safe for concurrent use, as are its handles.
type Client struct {
	config Config
	base   string
	http   http.Client

	sends    gatherer[wire.Sent]
	receives gatherer[wire.Message]
	acks     gatherer[wire.Result]
}

// New returns a Client. It makes no request.
func New(config Config) (*Client, error) {
	endpoint, err := url.Parse(strings.TrimSpace(config.Endpoint))
	// The error leaves out the endpoint, which may hold a password.
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.User != nil || endpoint.RawQuery != "" || endpoint.Fragment != "" {
		return nil, errors.New("the endpoint must be a URL such as http://127.0.0.1:7480, without a user or a query")
	}
	if config.KeyID == "" || config.Secret == "" {
		return nil, errors.New("an access key id and its secret are needed")
	}
	// net/http bypasses HTTP_PROXY for localhost only in lower case, and a proxy would see the key.
	endpoint.Host = strings.ToLower(endpoint.Host)
	c := &Client{config: config, base: strings.TrimSuffix(strings.TrimRight(endpoint.String(), "/"), "/v1") + "/v1"}
	if !config.Unshared {
		shared := new(waking)
		c.sends.enable(shared)
		c.receives.enable(shared)
		c.acks.enable(shared)
	}
	if config.HTTPClient != nil {
		c.http = *config.HTTPClient
	} else {
		c.http = http.Client{Timeout: defaultTimeout, Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: model.MaxWait, WriteBufferSize: writeBuffer,
		}}
	}
	// A redirect would turn a POST into a GET, and its success would hide that nothing was done.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// Close closes the connections that are idle. The client stays usable.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// place is a path on a server. Its err is what was wrong with a name in it.
type place struct {
	client *Client
	path   string
	err    error
}

func (c *Client) at(path string) place { return place{client: c, path: path} }

func (p place) at(suffix string) place {
	p.path += suffix
	return p
}

func (p place) named(name string) place {
	if strings.Trim(name, ".") == "" {
		p.err = model.Errorf(model.InvalidName, "%q is not a name", name)
	}
	return p.at("/" + url.PathEscape(name))
}

// repetition says whether a request may be sent again when its outcome is unknown.
type repetition bool

const (
	repeatable repetition = true
	onlyOnce   repetition = false
)

type request struct {
	method string
	query  url.Values
	header http.Header
	body   any
	repeat repetition
	// parts are the calls whose items are in the body.
	parts []*part
}

func get[Out any](ctx context.Context, from place) (Out, error) {
	out, _, err := call[Out](ctx, from, request{method: http.MethodGet, repeat: repeatable})
	return out, err
}

func post[Out any](ctx context.Context, to place, body any, repeat repetition) (Out, error) {
	out, _, err := call[Out](ctx, to, request{method: http.MethodPost, body: body, repeat: repeat})
	return out, err
}

func (p place) command(ctx context.Context, body any, repeat repetition) error {
	_, err := post[struct{}](ctx, p, body, repeat)
	return err
}

func (p place) delete(ctx context.Context) error {
	_, _, err := call[struct{}](ctx, p, request{method: http.MethodDelete, repeat: repeatable})
	return err
}

func call[Out any](ctx context.Context, to place, r request) (out Out, status int, err error) {
	if to.err != nil {
		return out, 0, to.err
	}
	body, err := encode(r.body)
	if err != nil {
		return out, 0, err
	}
	mayBeDone := false
	answer, err := backoff.Retry(ctx, func() (answer []byte, err error) {
		// What a caller has given up must not be sent later, when it could land behind that caller's next call.
		if slices.ContainsFunc(r.parts, (*part).isGone) {
			return nil, backoff.Permanent(errAlone)
		}
		status, answer, err = to.try(ctx, &r, body)
		switch {
		case err == nil, r.method == http.MethodDelete && mayBeDone && IsNotFound(err):
			return answer, nil
		case neverRan(err):
			return nil, err
		case r.repeat == repeatable && transient(err):
			mayBeDone = true
			return nil, err
		default:
			return nil, backoff.Permanent(err)
		}
	}, backoff.WithBackOff(newBackoff()), backoff.WithMaxTries(cmp.Or(to.client.config.MaxTries, defaultTries)))
	if permanent, is := errors.AsType[*backoff.PermanentError](err); is {
		err = permanent.Err // the last try's error comes back still wrapped
	}
	if err != nil || status == http.StatusNoContent || r.method == http.MethodDelete {
		return out, status, err
	}
	if err := json.Unmarshal(answer, &out); err != nil {
		return out, status, fmt.Errorf("the answer from %s is not kurir's: %w", to.client.base, err)
	}
	return out, status, nil
}

// encoded is a request's body that is JSON already.
type encoded []byte

func encode(body any) ([]byte, error) {
	if ready, is := body.(encoded); is || body == nil {
		return ready, nil
	}
	text, err := json.Marshal(body)
	if err != nil {
		return nil, fmt.Errorf("encode the request: %w", err)
	}
	return text, nil
}

func newBackoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 200 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 5 * time.Second,
	}
}

func (p place) try(ctx context.Context, r *request, body []byte) (status int, answer []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, r.method, p.client.base+p.path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	maps.Copy(req.Header, r.header)
	req.Header.Set("Content-Type", "application/json")
	req.SetBasicAuth(p.client.config.KeyID, p.client.config.Secret)
	response, err := p.client.http.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return response.StatusCode, nil, readError(response)
	}
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// neverRan reports whether the request surely did nothing: it found no server, or was throttled in front of it.
func neverRan(err error) bool {
	if failed, is := errors.AsType[*net.OpError](err); is {
		return failed.Op == "dial"
	}
	return statusOf(err) == http.StatusTooManyRequests
}
