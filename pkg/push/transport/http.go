package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// MaxRetryAfter is the longest that a receiver can ask to be left alone.
	MaxRetryAfter = time.Hour
	// MaxResponse is how much of an answer's body is kept.
	MaxResponse = 256

	// RetryHeader makes the message a dead letter at once, if a failure's answer sets it to "never".
	RetryHeader = "Kurir-Retry"

	maxHeaderBytes = 32 << 10
	// An answer's body is read for so long and so far, to keep the connection; then it is cut off.
	maxBodyBytes = 16 << 10
	maxBodyTime  = 250 * time.Millisecond
)

// Client posts pushes. It follows no redirect and uses no proxy, since either would lead past the guard.
type Client struct{ transport *http.Transport }

// NewClient returns a client that keeps up to maxIdle connections. dial and config may be nil.
func NewClient(dial DialFunc, config *tls.Config, maxIdle int) *Client {
	// HTTP/2 would lower the case of headers that some MNS receivers look up exactly.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return &Client{&http.Transport{
		DialContext: withinPush(dial), DialTLSContext: withinPush(secured(dial, config)), Protocols: &protocols,
		MaxIdleConns: maxIdle, MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: 30 * time.Second,
		MaxResponseHeaderBytes: maxHeaderBytes, DisableCompression: true,
	}}
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Answer is what a receiver said to a push that it took.
type Answer struct {
	Status int
	// Response is the start of the body.
	Response string
}

// Post sends one request, which fails unless the answer is 2xx. It takes over header.
func (c *Client) Post(ctx context.Context, timeout time.Duration, to *url.URL, header http.Header, body []byte) (Answer, *Failure) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	ctx = context.WithValue(ctx, deadlineKey{}, deadline)
	if to.User != nil {
		password, _ := to.User.Password()
		(&http.Request{Header: header}).SetBasicAuth(to.User.Username(), password)
	}
	request := http.Request{Method: http.MethodPost, URL: to, Header: header}
	setBody(&request, body)
	response, err := c.transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		failure := AsFailure(err)
		if errors.Is(err, io.EOF) {
			failure.Reason = "the endpoint closed the connection without an answer"
		}
		if failure.Local {
			c.Close() // idle connections hold sockets too
		}
		return Answer{}, failure
	}
	defer response.Body.Close()

	var answer []byte
	// After a 101 the body is the bare connection, which no context interrupts.
	if response.ContentLength != 0 && response.StatusCode != http.StatusSwitchingProtocols {
		defer time.AfterFunc(maxBodyTime, cancel).Stop()
		answer, _ = io.ReadAll(io.LimitReader(response.Body, maxBodyBytes)) // the status has decided already
	}
	start := excerpt(response.Header.Get("Content-Type"), answer)
	if response.StatusCode/100 == 2 {
		return Answer{Status: response.StatusCode, Response: start}, nil
	}
	failure := refusal(response)
	failure.Response = start
	return Answer{}, failure
}

func refusal(response *http.Response) *Failure {
	status := response.StatusCode
	failure := Failf(Rejected, "the endpoint answered %d", status)
	if text := http.StatusText(status); text != "" {
		failure.Reason += " " + text
	}
	failure.Status = status
	switch {
	case strings.EqualFold(response.Header.Get(RetryHeader), "never"):
		failure.Fault = Permanent
		failure.Reason += ", and asked for no retry"
	case status == http.StatusTooManyRequests, status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		failure.Fault = Unavailable
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		failure.RetryAfter = retryAfter(response.Header.Get("Retry-After"))
	}
	if location, err := response.Location(); err == nil && status/100 == 3 {
		// A redirect often repeats the subscription's own credentials and query.
		bare := url.URL{Scheme: location.Scheme, Host: location.Host, Path: location.Path}
		failure.Reason += "; the redirect to " + bare.String() + " is not followed"
	}
	return failure
}

func retryAfter(value string) time.Duration {
	seconds, _ := strconv.ParseInt(value, 10, 64) // 0 if it is no number, the largest if it is too large
	wait := model.Seconds(seconds)
	if at, err := http.ParseTime(value); err == nil {
		wait = time.Until(at)
	}
	return min(max(wait, 0), MaxRetryAfter)
}
