// Package rest is the JSON API. One table of routes gives both the handler and its OpenAPI document.
package rest

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Prefix starts the path of every route.
const Prefix = "/v1"

const (
	jsonType    = "application/json"
	problemType = "application/problem+json"
)

var encoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true))

type door struct {
	*api.Host
	origins *http.CrossOriginProtection
}

// call is one authenticated request.
type call struct {
	*http.Request
	broker *broker.Broker
	who    model.Caller
	query  url.Values
	// status, unless 0, overrides the usual one of a success or a failure.
	status int
}

// NewHandler returns the handler of everything under Prefix. It expects the whole path.
func NewHandler(host *api.Host) http.Handler {
	d := door{Host: host, origins: http.NewCrossOriginProtection()}
	paths := map[string]map[string]*route{}
	for _, r := range routes() {
		if paths[r.Path] == nil {
			paths[r.Path] = map[string]*route{}
		}
		paths[r.Path][r.Method] = r
	}
	mux := http.NewServeMux()
	for pattern, methods := range paths {
		serve := func(w http.ResponseWriter, r *http.Request) { d.serve(w, r, methods) }
		mux.HandleFunc(pattern, serve)
		mux.HandleFunc(pattern+"/{$}", serve)
	}
	mux.HandleFunc("GET "+documentPath, d.serveDocument)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { d.serve(w, r, nil) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The mux would redirect a path with an empty name in it to some other resource.
		if given := r.URL.EscapedPath(); path.Clean(given) != strings.TrimSuffix(given, "/") {
			d.serve(w, r, nil)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (d door) serve(w http.ResponseWriter, r *http.Request, methods map[string]*route) {
	c := &call{Request: r, broker: d.Broker}
	answer, err := d.dispatch(w, c, methods)
	if err != nil {
		d.fail(w, r, c.status, err)
		return
	}
	if _, empty := answer.(none); empty {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	body, err := json.Marshal(answer, encoding)
	if err != nil {
		d.fail(w, r, 0, err)
		return
	}
	if resource, is := answer.(versioned); is {
		w.Header().Set("ETag", resource.ETag())
	}
	write(w, cmp.Or(c.status, http.StatusOK), jsonType, append(body, '\n'))
}

func (d door) dispatch(w http.ResponseWriter, c *call, methods map[string]*route) (_ any, err error) {
	if c.who, err = d.authenticate(c.Context(), c.Request); err != nil {
		return nil, err
	}
	if err := api.Admit(w, c.who); err != nil {
		return nil, err
	}
	if methods == nil {
		return nil, model.Errorf(model.NotFound, "there is no path %.256q; %s lists them", c.URL.Path, documentPath)
	}
	route := methods[c.Method]
	if route == nil {
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		w.Header().Set("Allow", allowed)
		c.status = http.StatusMethodNotAllowed
		return nil, model.Errorf(model.InvalidArgument, "this path takes %s, not %.16s", allowed, c.Method)
	}
	if c.query, err = parseQuery(c.URL.RawQuery, route.query); err != nil {
		return nil, err
	}
	if c.Method != http.MethodGet && !slices.Contains(route.headers, ifMatch) {
		if err := c.refuseIfMatch(); err != nil {
			return nil, err
		}
	}
	return route.handle(c)
}

func (d door) authenticate(ctx context.Context, r *http.Request) (model.Caller, error) {
	if err := d.Network.CheckRequest(r); err != nil {
		return model.Caller{}, err
	}
	// A browser that was once given a key would add it to a form that any other site posts.
	if d.origins.Check(r) != nil {
		return model.Caller{}, model.Errorf(model.Forbidden, "a page of another origin may not call this API")
	}
	id, secret, given := r.BasicAuth()
	if !given {
		return model.Caller{}, model.Errorf(model.Unauthenticated, "give an access key by HTTP Basic, as in curl -u ID:SECRET")
	}
	return d.Broker.Keys.Authenticate(ctx, id, secret)
}

func (d door) fail(w http.ResponseWriter, r *http.Request, status int, err error) {
	known := d.Explain(r.Context(), model.NewID(time.Now()).String(), err)
	if known.Code == model.Unauthenticated {
		d.Metrics.Add("", metric.Refused, 1)
	}
	if status < http.StatusBadRequest {
		status = api.Status(known.Code)
	}
	writeProblem(w, status, known)
}

// WriteError answers as this door does, for a host that refuses a request on its behalf.
func WriteError(w http.ResponseWriter, _ *http.Request, err *model.Error) {
	writeProblem(w, api.Status(err.Code), err)
}

func writeProblem(w http.ResponseWriter, status int, err *model.Error) {
	switch err.Code {
	case model.Unauthenticated:
		w.Header().Set("WWW-Authenticate", `Basic realm="kurir", charset="UTF-8"`)
	case model.Busy:
		w.Header().Set("Retry-After", "1")
	}
	problem := wire.Problem{Title: http.StatusText(status), Status: status, Code: err.Code, Detail: err.Message}
	body, _ := json.Marshal(problem, encoding) // strings and a number always encode
	write(w, status, problemType, append(body, '\n'))
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone cannot be told
}
