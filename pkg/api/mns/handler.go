// Package mns is the door for Alibaba's MNS API, version 2015-06-06.
package mns

import (
	"context"
	"crypto/rand"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
)

// NewHandler returns the door. It must be mounted at the root, since requests sign their path.
func NewHandler(host *api.Host) http.Handler { return handler{host} }

type handler struct{ host *api.Host }

// call is one request and its answer.
type call struct {
	host    *api.Host
	request *http.Request
	id      string
	who     model.Caller
	target
	// document, and the body of each message in it, lie in body and last only as long as the call.
	body     []byte
	document element

	header http.Header
	status int
	out    writer
}

// maxKeptBuffers keeps a rare large request or response from staying in the pool.
const maxKeptBuffers = 256 << 10

// buffers are what a call passes on to a later one.
type buffers struct{ request, response []byte }

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer(h.host, w, r, (*call).serve)
}

// WriteError answers in the door's shape, for a host that refuses a request itself.
func WriteError(w http.ResponseWriter, r *http.Request, err *model.Error) {
	answer(&api.Host{}, w, r, func(*call, context.Context, http.ResponseWriter) error { return err })
}

func answer(host *api.Host, w http.ResponseWriter, r *http.Request, serve func(*call, context.Context, http.ResponseWriter) error) {
	spare := spareBuffers.Get().(*buffers)
	c := &call{
		host: host, request: r, id: newRequestID(), body: spare.request,
		header: w.Header(), status: http.StatusNoContent, out: writer{buffer: spare.response[:0]},
	}
	if err := serve(c, r.Context(), w); err != nil {
		c.fail(err)
	}
	body := c.out.finish()

	// Header.Set would capitalise these, and the Python SDK looks for them in lower case.
	c.header["x-mns-request-id"] = []string{c.id}
	c.header["x-mns-version"] = []string{mnssign.Version}
	if len(body) > 0 {
		c.header["Content-Type"] = []string{mnssign.ContentType}
		c.header["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	w.WriteHeader(c.status)
	if len(body) > 0 {
		_, _ = w.Write(body) // a client that has gone needs no answer
	}
	if cap(c.body)+cap(body) <= maxKeptBuffers {
		spare.request, spare.response = c.body, body
		spareBuffers.Put(spare)
	}
}

func (c *call) serve(ctx context.Context, w http.ResponseWriter) (err error) {
	if c.who, err = authenticate(ctx, c.host.Broker.Keys, c.request); err != nil {
		c.host.Metrics.Add("", metric.Refused, 1)
		return err
	}
	if err := api.Admit(w, c.who); err != nil {
		return err
	}
	if c.target, err = parseTarget(resource(c.request)); err != nil {
		return err
	}
	c.body, err = readBody(w, c.request, c.body)
	if err == nil && c.request.ContentLength != 0 {
		// The key may have been revoked while the body was on its way.
		err = c.host.Broker.Keys.Confirm(ctx, c.who)
	}
	if err != nil {
		return err
	}
	if c.document, err = parseDocument(c.body); err != nil {
		return err
	}
	operation, err := c.route()
	if err != nil {
		return err
	}
	return operation.serve(c, ctx)
}

// reply starts an answer with a body. Without it, the answer is 204.
func (c *call) reply(status int, root string) {
	c.status = status
	c.out.begin(root)
}

// origin returns the endpoint as the client knows it. Only that client sees it, so a forged
// X-Forwarded-Proto does no harm.
func (c *call) origin() string {
	forwarded, _, _ := strings.Cut(c.request.Header.Get("X-Forwarded-Proto"), ",")
	if strings.EqualFold(forwarded, "https") || forwarded == "" && c.request.TLS != nil {
		return "https://" + c.request.Host
	}
	return "http://" + c.request.Host
}

func newRequestID() string {
	var id [12]byte
	_, _ = rand.Read(id[:]) // it never fails
	return string(model.AppendUpperHex(make([]byte, 0, 2*len(id)), id[:]))
}
