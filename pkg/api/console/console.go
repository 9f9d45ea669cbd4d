// Package console is the web console: pages that are rendered on the server, need no script and
// keep no state between requests.
//
// Pages are built with gomponents. html/template calls methods by name, which stops the linker from
// dropping unused ones and adds over 5 MB to each Lambda function.
package console

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Prefix starts the path of every page.
const Prefix = model.ConsolePath

const (
	home        = Prefix + "/"
	signInPath  = Prefix + "/sign-in"
	signOutPath = Prefix + "/sign-out"

	securityPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type door struct {
	*api.Host
	origins *http.CrossOriginProtection
}

// call is one request, with its session once that is known.
type call struct {
	*http.Request
	session
	host   *api.Host
	broker *broker.Broker
	w      http.ResponseWriter
	query  url.Values
	began  time.Time
}

// page is an answer: content to put in the layout, or else a redirect to Next.
type page struct {
	title   string
	content g.Node
	status  int
	result
}

// notice is a line at the top of a page.
type notice struct {
	Tone tone   `json:"tone"`
	Text string `json:"text"`
}

func redirect(path string) *page { return &page{result: result{Next: path}} }

// goTo redirects to a page that reports a success.
func (c *call) goTo(path, format string, args ...any) *page {
	return &page{result: result{Next: path, Notice: notice{good, c.sayf(format, args...)}}}
}

// warning makes a redirect's notice one that did not go as the user hoped.
func (p *page) warning() *page {
	p.Notice.Tone = warn
	return p
}

// NewHandler returns the handler of everything under Prefix. It expects the whole path, and sets
// itself up on the first request, so that a cold start does not pay for it.
func NewHandler(host *api.Host) http.Handler {
	mux := sync.OnceValue(door{Host: host, origins: http.NewCrossOriginProtection()}.mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		protect(w.Header())
		mux().ServeHTTP(w, r)
	})
}

func protect(header http.Header) {
	header.Set("Content-Security-Policy", securityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}

func (d door) mux() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range routes() {
		pattern := route.Method + " " + route.Path
		if route.Path == home {
			pattern += "{$}"
		}
		mux.Handle(pattern, d.handler(route))
	}
	for _, asset := range []*asset{styles, icon} {
		mux.Handle("GET "+asset.path, asset)
	}
	mux.Handle(home, d.handler(route{handle: func(c *call) (*page, error) {
		return nil, model.Errorf(model.NotFound, "there is no page %.256q", c.URL.Path)
	}}))
	return mux
}

func (d door) handler(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{Request: r, host: d.Host, broker: d.Broker, w: w, query: r.URL.Query(), began: time.Now()}
		answer, err := d.dispatch(c, route)
		if err != nil {
			answer = errorPage(c, c.explain(err))
		}
		if answer.content != nil {
			c.write(answer, c.takeNotice())
			return
		}
		c.leaveNotice(answer.Notice)
		http.Redirect(w, r, answer.Next, http.StatusSeeOther)
	}
}

func (d door) dispatch(c *call, route route) (*page, error) {
	if err := d.Network.CheckRequest(c.Request); err != nil {
		return nil, err
	}
	if d.origins.Check(c.Request) != nil {
		return nil, model.Errorf(model.Forbidden, "a page of another site may not use the console")
	}
	if route.Open {
		c.visit()
	} else if err := c.resume(); model.CodeOf(err) == model.Unauthenticated {
		return askToSignIn(c, route), nil
	} else if err != nil {
		return nil, err
	}
	if err := cmp.Or(route.allows(c), api.Admit(c.w, c.who)); err != nil {
		return nil, err
	}
	if c.Method != http.MethodPost {
		return route.handle(c)
	}
	if err := c.readForm(cmp.Or(route.maxBytes, maxFormBytes)); err != nil {
		return nil, err
	}
	if route.Open {
		return route.handle(c)
	}
	return c.actOnce(route.handle)
}

func (c *call) readForm(limit int64) error {
	errTooLarge := model.Errorf(model.TooLarge, "the form holds more than %d bytes", limit)
	if c.ContentLength > limit {
		// To keep the connection, the server would wait for the body before it answered.
		c.w.Header().Set("Connection", "close")
		return errTooLarge
	}
	c.Body = http.MaxBytesReader(c.w, c.Body, limit)
	err := c.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if err != nil {
		return invalid("the form cannot be read: %v", err)
	}
	if !c.issued(c.PostForm.Get(tokenField)) {
		return model.Errorf(model.Forbidden, "this form is from another session, so nothing was done: go back, reload the page and try again")
	}
	if c.who.KeyID == "" {
		return nil
	}
	// The key may have been revoked while the form was on its way.
	return c.broker.Keys.Confirm(c.Context(), c.who)
}

func (c *call) explain(err error) *model.Error {
	return c.host.Explain(c.Context(), model.NewID(time.Now()).String(), err)
}

func (c *call) write(p *page, above notice) {
	var text bytes.Buffer
	_ = layout(c, p, above).Render(&text) // only a writer can fail, and this one does not
	c.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	c.w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = text.WriteTo(c.w) // a client that has gone cannot be told
}

// WriteError answers as the console does, for a host that refuses a request on its behalf.
func WriteError(w http.ResponseWriter, r *http.Request, err *model.Error) {
	protect(w.Header())
	c := &call{Request: r, w: w}
	c.write(errorPage(c, err), notice{})
}

func errorPage(c *call, err *model.Error) *page {
	status := api.Status(err.Code)
	return &page{title: http.StatusText(status), status: status, result: result{Failure: err}, content: h.Div(h.Class("card narrow"),
		h.H1(g.Text(http.StatusText(status))), alert(c, err), h.P(button(home, "Go to the start")),
	)}
}

func invalid(format string, args ...any) error {
	return model.Errorf(model.InvalidArgument, format, args...)
}
