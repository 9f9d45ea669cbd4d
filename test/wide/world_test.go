package wide_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/test/target"
)

// world is a server on a filled store.
type world struct {
	b     *testing.B
	url   string
	known facts
	// client keeps cookies, and follows no redirect.
	client http.Client
	// token is that of the console's latest page.
	token   string
	closers []func()
}

// usual holds what the placeholders of the route tables stand for.
var usual = facts{
	"queue": "big", "topic": "busy", "subscription": "s", "group": "g", "key": "k00000", "schedule": "c00000", "code": "otp",
	"id": "{published}", "message": "{published}", "consumer": "c",
}

func newWorld(b *testing.B, url string, known facts) *world {
	jar, err := cookiejar.New(nil)
	require.NoError(b, err)
	w := &world{b: b, url: url, known: maps.Clone(known), client: http.Client{
		Transport: &http.Transport{}, Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	maps.Copy(w.known, usual)
	w.known["url"], w.known["absent"] = url, model.NewID(time.Now().Add(-time.Minute)).String()
	return w
}

func (w *world) close() {
	w.client.CloseIdleConnections()
	for _, closer := range slices.Backward(w.closers) {
		closer()
	}
}

// made holds the placeholders that take a call: its line, and the JSON field of the answer that is meant.
var made = map[string][2]string{
	"queueLease":   {`POST /v1/queues/big/receive {"waitSeconds":5}`, "receipt"},
	"groupLease":   {`POST /v1/topics/busy/groups/g/receive {"waitSeconds":5}`, "receipt"},
	"queueReceipt": {`GET /v1/queues/big/held?limit=1`, "receipt"},
	"topicReceipt": {`GET /v1/topics/busy/held?limit=1`, "receipt"},
	"halfReceipt":  {`GET /v1/topics/busy/transactions?limit=1`, "receipt"},
	"link":         {`POST /v1/topics/busy/portal`, "url"},
	"liteTopic":    {`PUT /v1/topics/lite/groups/g/consumers/c {"liteTopics":["a"]}`, "liteTopics"},
	// On a small store this job ends before its answer, and stopping it finds none.
	"job": {`POST /v1/topics/busy/groups/g/replay {"from":"2020-01-01T00:00:00Z"}`, "job"},
}

var placeholder = regexp.MustCompile(`\{[a-zA-Z]+\}`)

// expand replaces the placeholders in a line.
func (w *world) expand(line string) string {
	return placeholder.ReplaceAllStringFunc(line, func(match string) string {
		name := match[1 : len(match)-1]
		if value, known := w.known[name]; known {
			return w.expand(value)
		}
		require.Contains(w.b, made, name)
		answer, err := w.do(w.jsonRequest(made[name][0]))
		require.NoError(w.b, err, name)
		found := regexp.MustCompile(`"` + made[name][1] + `":\[?"([^"]+)"`).FindStringSubmatch(answer)
		if found == nil {
			require.Equal(w.b, "job", name, answer)
			return w.known["absent"]
		}
		return strings.TrimPrefix(found[1], w.url)
	})
}

// split reads a line of the form METHOD PATH BODY.
func split(line string) (method, path, body string) {
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ = strings.Cut(rest, " ")
	return method, path, body
}

func (w *world) request(line string) *http.Request {
	method, path, body := split(w.expand(line))
	r, err := http.NewRequestWithContext(w.b.Context(), method, w.url+path, strings.NewReader(body))
	require.NoError(w.b, err)
	return r
}

func (w *world) jsonRequest(line string) *http.Request {
	r := w.request(line)
	r.SetBasicAuth(target.KeyID, target.Secret)
	return r
}

// do fails on a refusal, other than a 404 for the id that does not exist.
func (w *world) do(r *http.Request) (string, error) {
	response, err := w.client.Do(r)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	expected := response.StatusCode == http.StatusNotFound && strings.Contains(r.URL.String(), w.known["absent"])
	if response.StatusCode >= http.StatusBadRequest && !expected {
		err = cmp.Or(err, fmt.Errorf("%s: %.2000s", response.Status, answer))
	}
	return string(answer), err
}

func (w *world) later(r *http.Request) func() error {
	return func() error {
		_, err := w.do(r)
		return err
	}
}

// eachKind repeats a line that has @ for each of the given paths.
func eachKind(paths []string, lines ...string) (all []string) {
	for _, path := range paths {
		for _, line := range lines {
			all = append(all, strings.Replace(line, "@", path, 1))
		}
	}
	return all
}

// overHTTP returns an operation for each line, and one for each GET route, unless a line that starts with !
// stands for it. Routes are patterns of http.ServeMux.
func overHTTP(door string, routes, lines []string, prepare func(w *world, line string) func() error) (ops []operation) {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.Handle(route, http.NotFoundHandler())
	}
	routeOf := func(line string) string {
		method, path, _ := split(strings.Replace(line, "{link}", "/console/portal", 1))
		path, _, _ = strings.Cut(path, "#") // a fragment only has a placeholder made
		_, route := mux.Handler(httptest.NewRequest(method, path, nil))
		return route
	}
	for _, route := range slices.Backward(routes) {
		replaced := slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "!") && routeOf(line[1:]) == route })
		if strings.HasPrefix(route, http.MethodGet) && !replaced {
			lines = slices.Insert(lines, 0, strings.TrimSuffix(route, "{$}"))
		}
	}
	for _, line := range lines {
		line = strings.TrimPrefix(line, "!")
		ops = append(ops, operation{
			door: door, line: line, covers: routeOf(line), reads: strings.HasPrefix(line, http.MethodGet),
			prepare: func(w *world) func() error { return prepare(w, line) },
		})
	}
	return ops
}
