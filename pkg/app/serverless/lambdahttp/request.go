// Package lambdahttp serves an http.Handler to the events of a Function URL or API Gateway. Unlike
// the usual adapters it keeps what MNS depends on: the query as it was signed, and response header
// names as the handler spelled them.
package lambdahttp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// gatewayTimeout is a second short of the least time that API Gateway waits for a function.
const gatewayTimeout = 28 * time.Second

// Event is a request in payload format 2.0, or 1.0 as a REST API sends it.
type Event struct {
	RawPath         string            `json:"rawPath"`
	RawQueryString  string            `json:"rawQueryString"`
	Headers         map[string]string `json:"headers"`
	Cookies         []string          `json:"cookies"`
	Body            string            `json:"body"`
	IsBase64Encoded bool              `json:"isBase64Encoded"`
	RequestContext  struct {
		DomainName string `json:"domainName"`
		HTTP       struct {
			Method   string `json:"method"`
			SourceIP string `json:"sourceIp"`
		} `json:"http"`
		Identity struct {
			SourceIP string `json:"sourceIp"`
		} `json:"identity"`
	} `json:"requestContext"`

	// Only format 1.0 has these. It has lost the query's order and spelling.
	HTTPMethod string     `json:"httpMethod"`
	Path       string     `json:"path"`
	Query      url.Values `json:"multiValueQueryStringParameters"`
}

// Serve answers an event. The request's context ends before the gateway gives up, if there is one.
func Serve(ctx context.Context, handler http.Handler, event *Event) (*Response, error) {
	method := cmp.Or(event.RequestContext.HTTP.Method, event.HTTPMethod)
	if method == "" {
		return nil, errors.New("the event is not from a Function URL or API Gateway: it has no HTTP method")
	}
	if !strings.Contains(event.RequestContext.DomainName, ".lambda-url.") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, gatewayTimeout)
		defer cancel()
	}
	w := &recorder{header: http.Header{}}
	if r, err := event.request(ctx, method); err != nil {
		http.Error(w, "the request is malformed: "+err.Error(), http.StatusBadRequest)
	} else {
		handler.ServeHTTP(w, r)
	}
	return w.response(event.HTTPMethod != ""), nil
}

// Origin returns the URL, without a path, at which the event's caller reached the front.
func (e *Event) Origin() string {
	return cmp.Or(e.header("x-forwarded-proto"), "https") + "://" + cmp.Or(e.header("host"), e.RequestContext.DomainName)
}

// header finds a name in AWS's lower case, or as sam local and format 1.0 spell it.
func (e *Event) header(name string) string {
	return cmp.Or(e.Headers[name], e.Headers[http.CanonicalHeaderKey(name)])
}

func (e *Event) request(ctx context.Context, method string) (r *http.Request, err error) {
	body := []byte(e.Body)
	if e.IsBase64Encoded {
		if body, err = base64.StdEncoding.DecodeString(e.Body); err != nil {
			return nil, err
		}
	}
	if r, err = http.NewRequestWithContext(ctx, method, "/", bytes.NewReader(body)); err != nil {
		return nil, err
	}
	r.RequestURI = cmp.Or(e.RawPath, e.Path)
	if query := cmp.Or(e.RawQueryString, e.Query.Encode()); query != "" {
		r.RequestURI += "?" + query
	}
	if r.URL, err = url.ParseRequestURI(r.RequestURI); err != nil {
		return nil, err
	}
	for name, value := range e.Headers {
		r.Header.Set(name, value)
	}
	if len(e.Cookies) > 0 {
		r.Header.Set("Cookie", strings.Join(e.Cookies, "; "))
	}
	r.Host = cmp.Or(r.Header.Get("Host"), e.RequestContext.DomainName)
	r.Header.Del("Host")
	r.RemoteAddr = net.JoinHostPort(cmp.Or(e.RequestContext.HTTP.SourceIP, e.RequestContext.Identity.SourceIP), "0")
	// Neither front takes plain HTTP.
	r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	return r, nil
}
