package console_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const origin = "http://127.0.0.1"

var (
	root       = brokertest.Root
	tokenInput = regexp.MustCompile(`name="token" value="([^"]*)"`)
)

// browser calls the handler in process, and keeps cookies and the latest form token.
type browser struct {
	testing.TB
	*api.Host
	handler http.Handler
	jar     *cookiejar.Jar
	token   string
}

type answer struct {
	status int
	header http.Header
	body   string
}

// text is the body as a reader sees it, near enough.
func (a answer) text() string { return html.UnescapeString(a.body) }

func visit(t testing.TB, host *api.Host) *browser {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return &browser{TB: t, Host: host, handler: console.NewHandler(host), jar: jar}
}

func signedIn(t testing.TB, options ...func(*broker.Config)) *browser {
	return visit(t, brokertest.NewHost(t, options...)).signIn(brokertest.RootKey.KeyID, brokertest.RootKey.Secret)
}

func (b *browser) signIn(id, secret string) *browser {
	b.get("/sign-in")
	b.submit("/sign-in", "id", id, "secret", secret)
	return b
}

// as returns another browser, signed in with a new key.
func (b *browser) as(grant model.Caller) *browser {
	key, err := b.Broker.Keys.Put(b.Context(), root, grant)
	require.NoError(b, err)
	return visit(b.TB, b.Host).signIn(key.KeyID, key.Secret)
}

// do makes one request for a path below the prefix. Fields are names and values in turn.
func (b *browser) do(method, path string, fields []string, edits ...func(*http.Request)) answer {
	form := url.Values{"token": {b.token}}
	for pair := range slices.Chunk(fields, 2) {
		form.Add(pair[0], pair[1])
	}
	r := httptest.NewRequest(method, origin+console.Prefix+path, strings.NewReader(form.Encode()))
	r.RemoteAddr = "127.0.0.1:1"
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, cookie := range b.jar.Cookies(r.URL) {
		r.AddCookie(cookie)
	}
	for _, edit := range edits {
		edit(r)
	}
	w := httptest.NewRecorder()
	b.handler.ServeHTTP(w, r)
	response := w.Result()
	defer response.Body.Close()
	b.jar.SetCookies(r.URL, response.Cookies())
	if found := tokenInput.FindStringSubmatch(w.Body.String()); found != nil {
		b.token = found[1]
	}
	return answer{w.Code, w.Header(), w.Body.String()}
}

func (b *browser) get(path string) answer { return b.do(http.MethodGet, path, nil) }

func (b *browser) post(path string, fields ...string) answer {
	return b.do(http.MethodPost, path, fields)
}

// read returns the text of a page that must be there.
func (b *browser) read(path string) string {
	b.Helper()
	page := b.get(path)
	require.Equal(b, http.StatusOK, page.status, page.body)
	return page.text()
}

// submit posts a form that must succeed, and returns the text of the page that it leads to.
func (b *browser) submit(path string, fields ...string) string {
	b.Helper()
	return b.follow(b.post(path, fields...))
}

func (b *browser) backlog(ref model.Ref) []model.Delivery {
	messages, _, err := b.Broker.Inspector.Browse(b.Context(), root, ref, inspect.MessagePage{})
	require.NoError(b, err)
	return messages
}

// open loads a form, and returns what a browser would post if it were left as it is.
func (b *browser) open(path string) *openForm {
	b.Helper()
	page := b.get(path)
	require.Equal(b, http.StatusOK, page.status, page.body)
	return b.formIn(path, page)
}

func (b *browser) formIn(path string, page answer) *openForm {
	_, main, _ := strings.Cut(page.body, "<main")
	f := &openForm{b, path, url.Values{}}
	for _, control := range controls {
		for _, found := range control.FindAllStringSubmatch(main, -1) {
			f.values.Set(found[1], html.UnescapeString(found[2]))
		}
	}
	return f
}

var controls = []*regexp.Regexp{
	regexp.MustCompile(`<input[^>]* name="([^"]+)"[^>]* value="([^"]*)"`),
	regexp.MustCompile(`(?s)<textarea[^>]* name="([^"]+)"[^>]*>\n(.*?)</textarea>`),
	regexp.MustCompile(`<select[^>]* name="([^"]+)"[^>]*>(?:<option value="[^"]*">[^<]*</option>)*<option value="([^"]*)" selected`),
}

// openForm is a form in a tab that stays open.
type openForm struct {
	*browser
	path   string
	values url.Values
}

// send changes fields, given as names and values in turn, and posts the form.
func (f *openForm) send(fields ...string) answer {
	for pair := range slices.Chunk(fields, 2) {
		f.values.Set(pair[0], pair[1])
	}
	body := f.values.Encode()
	return f.do(http.MethodPost, f.path, nil, func(r *http.Request) {
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	})
}

// follow returns the text of the page that an answer leads to.
func (b *browser) follow(page answer) string {
	b.Helper()
	if page.status == http.StatusSeeOther {
		return b.read(strings.TrimPrefix(page.header.Get("Location"), console.Prefix))
	}
	require.Equal(b, http.StatusOK, page.status, page.body)
	return page.text()
}

// nextPage returns where a page's Next button leads, or "".
func nextPage(text string) string {
	found := regexp.MustCompile(`href="/console([^"]*)">Next page`).FindStringSubmatch(text)
	if found == nil {
		return ""
	}
	return found[1]
}

type sharedStore struct{ store.Store }

func (sharedStore) Shared() bool { return true }
