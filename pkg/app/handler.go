package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/rest"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	healthPath   = "/healthz"
	readyPath    = "/readyz"
	readyTimeout = 3 * time.Second
)

var errBusy = &model.Error{Code: model.Busy, Message: "the server has no room for this request now; try again"}

// Route serves a path and all that is below it.
type Route struct {
	Path    string
	Handler http.Handler
	// WriteError answers in the route's own format. Nil means the JSON API's.
	WriteError func(http.ResponseWriter, *http.Request, *model.Error)
	// Admits says that Handler calls api.Admit once it knows its caller. The requests of any other
	// route share their room as if the route were an account.
	Admits bool
}

// handler routes by hand: http.ServeMux cleans paths and redirects, and MNS signs them as they are.
type handler struct {
	*App
	routes    []Route
	admission *admission
}

// Handler returns everything that is served over HTTP, with a host's own routes in front. Each
// call makes a handler with budgets of its own.
func (a *App) Handler(hostRoutes ...Route) http.Handler {
	return &handler{App: a, routes: a.Routes(hostRoutes...), admission: newAdmission(a.settings, a.Metrics)}
}

// Routes returns what Handler tries, in order.
func (a *App) Routes(hostRoutes ...Route) []Route {
	routes := slices.Concat(hostRoutes, []Route{{Path: readyPath, Handler: http.HandlerFunc(a.serveReady)}}, a.doors())
	for i := range routes {
		if routes[i].WriteError == nil {
			routes[i].WriteError = rest.WriteError
		}
	}
	return routes
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == healthPath {
		writeOK(w)
		return
	}
	route, x := h.route(r.URL.Path), h.admission.begin(w, r)
	defer x.release()
	if !route.Admits && x.Admit(route.Path) != nil {
		route.WriteError(w, r, errBusy)
		return
	}
	defer h.survive(x, r, route)
	if x.reads {
		ctx, answered := h.Broker.Answering(r.Context())
		defer answered()
		r = r.WithContext(ctx)
	}
	if !x.body.isSmall() {
		// net/http uses the original Body after the handler returns, so only a copy of the request changes.
		r = r.WithContext(r.Context())
		r.Body = &x.body
	}
	route.Handler.ServeHTTP(x, r)
	if x.overdrawn {
		clear(w.Header())
		x.refuse()
		route.WriteError(w, r, errBusy)
	}
}

// route returns the first route that covers the path. The last one takes what is left.
func (h *handler) route(path string) *Route {
	last := len(h.routes) - 1
	for i := range last {
		if within(path, h.routes[i].Path) {
			return &h.routes[i]
		}
	}
	return &h.routes[last]
}

func within(path, root string) bool {
	below, found := strings.CutPrefix(path, strings.TrimSuffix(root, "/"))
	return found && (below == "" || below[0] == '/')
}

// survive turns a panic into an internal error, or breaks the connection if the answer has begun.
func (h *handler) survive(x *exchange, r *http.Request, route *Route) {
	cause := recover()
	if cause == nil {
		return
	}
	if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
		explained := h.explain(r, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		if !x.answered {
			clear(x.Header())
			route.WriteError(x.ResponseWriter, r, explained)
			return
		}
	}
	panic(http.ErrAbortHandler)
}

func (a *App) explain(r *http.Request, err error) *model.Error {
	return a.Explain(r.Context(), model.NewID(time.Now()).String(), err)
}

// Fail answers a request to one of a host's own routes with an error, in the JSON API's format.
func (a *App) Fail(w http.ResponseWriter, r *http.Request, err error) {
	rest.WriteError(w, r, a.explain(r, err))
}

// RootOnly lets through GET requests that carry the root key, by the JSON API's rules.
func (a *App) RootOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := cmp.Or(a.Network.CheckRequest(r), a.checkRoot(r)); err != nil {
			a.Fail(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (a *App) checkRoot(r *http.Request) error {
	id, secret, given := r.BasicAuth()
	if !given {
		return model.Errorf(model.Unauthenticated, "this needs the root key, as HTTP Basic credentials (id:secret)")
	}
	who, err := a.Broker.Keys.Authenticate(r.Context(), id, secret)
	switch {
	case err != nil:
		return err
	case !who.Root:
		return model.Errorf(model.Forbidden, "this needs the root key")
	case r.Method != http.MethodGet:
		return model.Errorf(model.InvalidArgument, "this path takes only GET")
	}
	return nil
}

func (a *App) serveReady(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	if err := a.Broker.Ready(ctx); err != nil {
		a.Log.WarnContext(ctx, "not ready", "error", err)
		http.Error(w, "the store does not answer", http.StatusServiceUnavailable)
		return
	}
	writeOK(w)
}

func writeOK(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "ok\n")
}
