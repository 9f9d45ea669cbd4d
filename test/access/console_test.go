package access_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/wire"
)

var (
	formToken  = regexp.MustCompile(`name="token" value="([^"]*)"`)
	shortPaths = strings.NewReplacer(console.Prefix, "", "/queues/{queue}", "Q",
		"/topics/{topic}/subscriptions/{subscription}", "S", "/topics/{topic}/groups/{group}", "G", "/topics/{topic}", "T")
)

// browser keeps cookies and the latest form's token, and follows no redirect.
type browser struct {
	http.Client
	token string
}

func (w *world) signIn(as key) *browser {
	if w.browsers[as] == nil {
		jar, err := cookiejar.New(nil)
		require.NoError(w.t, err)
		b := &browser{Client: http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
		w.visit(b, http.MethodGet, console.Prefix+"/sign-in", url.Values{})
		w.visit(b, http.MethodPost, console.Prefix+"/sign-in", url.Values{"id": {as.ID}, "secret": {as.Secret}})
		w.visit(b, http.MethodGet, console.Prefix+"/", url.Values{})
		w.browsers[as] = b
	}
	return w.browsers[as]
}

func (w *world) visit(b *browser, method, path string, form url.Values) (outcome, string) {
	form.Set("token", b.token)
	r, err := http.NewRequest(method, w.server.URL+path, strings.NewReader(form.Encode()))
	require.NoError(w.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := b.Do(r)
	require.NoError(w.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(w.t, err)
	if found := formToken.FindSubmatch(page); found != nil {
		b.token = string(found[1])
	}
	if strings.HasPrefix(response.Header.Get("Location"), console.Prefix+"/sign-in") {
		return unknownKey, ""
	}
	return byStatus(response.StatusCode, string(page))
}

func (w *world) consoleOperations() (operations []operation) {
	for _, route := range console.Routes() {
		row, path := shortPaths.Replace(route.Path), names.Replace(route.Path)
		if row == "/sign-in" && route.Method == http.MethodPost {
			continue // every other operation starts with it
		}
		operations = append(operations, operation{
			name: "console " + row, named: path != route.Path, creates: strings.HasPrefix(row, "/new/"),
			call: func(as key) (outcome, string) {
				if route.Open {
					as = key{} // its token is not the session's
				}
				b, path := w.signIn(as), strings.Replace(path, "{message}", w.published, 1)
				if row == "/portal" {
					b = w.signIn(key{ID: "visitor"})
					path = strings.TrimPrefix(decode[wire.Portal](w, w.must("POST "+topic+"/portal", "")).URL, w.server.URL)
				}
				verdict, page := w.visit(b, route.Method, path, url.Values{
					"all": {"yes"}, "name": {"shop-new"}, "topic": {"shop-t"}, "endpoint": {w.receiver + "/other"}, "body": {"x"},
				})
				if row == "/sign-out" && w.stillValid(as) {
					delete(w.browsers, as)
					if verdict == unknownKey {
						verdict = served // that is where it leads
					}
				}
				if verdict == rejected {
					verdict = served // the form was read, and found wanting
				}
				return verdict, page
			},
		})
	}
	return operations
}

func (w *world) stillValid(as key) bool {
	status, _ := w.json(as, "GET /v1/whoami", "")
	return status == http.StatusOK
}
