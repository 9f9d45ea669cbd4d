//go:build conformance

package console_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/test/target"
)

// TestConformanceEveryForm takes each route that accepts a post, finds its form in the browser, and
// sends it both twice at once and out of date.
func TestConformanceEveryForm(t *testing.T) {
	tg, proxy := startTwoBehindTLS(t)
	chromium, endpoint := startChromium(t), startEndpoint(t)
	var stages []*stage
	for i, route := range console.Routes() {
		if route.Method == http.MethodPost {
			stages = append(stages, &stage{t: t, tg: tg, route: route, name: fmt.Sprint("r", i), endpoint: endpoint})
		}
	}
	_ = parallel.Each(len(stages), func(i int) error {
		stages[i].furnish()
		return nil
	})
	tg.Call(http.MethodPut, "/v1/topics/kurir.events/subscriptions/alert", `{"endpoint":"`+endpoint+`"}`)
	require.False(t, t.Failed())

	mine, other := openTab(chromium, t, proxy.URL), openTab(chromium, t, proxy.URL)
	signedIn := false
	for _, s := range stages {
		t.Run(strings.TrimPrefix(s.route.Path, console.Prefix+"/"), func(t *testing.T) {
			s.t, mine.t, other.t = t, t, t
			if s.route.Open {
				signedIn = false
				enterTwice(mine, s, tg)
				return
			}
			if !signedIn {
				mine.open("/sign-in")
				mine.fill("Access key id", tg.KeyID, "Secret", tg.Secret)
				mine.click("Sign in")
			}
			signedIn = !strings.HasSuffix(s.route.Path, "/sign-out")
			page := mine.findForm(s)
			if mine.edits() {
				editBesideAColleague(mine, other, s, page)
			}
			other.open(page)
			postTwice(mine, s, proxy)
			postOutOfDate(other, s)
		})
	}
}

// enterTwice double-clicks a form that begins a session.
func enterTwice(b *browser, s *stage, tg *target.Target) {
	page := s.fill(s.route.Path)
	if page == "/portal" {
		s.call(http.MethodPut, "/topics/"+s.name, "")
		page += regexp.MustCompile(`\?link=\w+`).FindString(s.call(http.MethodPost, "/topics/"+s.name+"/portal", ""))
	}
	b.open(page)
	b.set(map[string]string{"id": tg.KeyID, "secret": tg.Secret})
	b.press(s)
	assert.Contains(b.t, evaluate[string](b, "document.body.textContent"), "Sign out")
}

// submitter is a script for the button that posts to the stage's route.
func submitter(s *stage) string {
	return fmt.Sprintf(`[...document.querySelectorAll("button")].find(b => b.form.method == "post" &&
		new URL(b.getAttribute("formaction") ?? b.form.action, location).pathname == %q)`, console.Prefix+s.fill(s.route.Path))
}

// findForm opens the first page that has the route's form, and returns its path.
func (b *browser) findForm(s *stage) string {
	pages := []string{s.fill(s.route.Path) + "?from=2000-01-01"}
	if !slices.ContainsFunc(console.Routes(), func(r console.Route) bool { return r.Method == http.MethodGet && r.Path == s.route.Path }) {
		pages = nil
		parent := s.route.Path[:strings.LastIndex(s.route.Path, "/")]
		for _, r := range console.Routes() {
			if r.Method == http.MethodGet && !r.Open && strings.HasPrefix(r.Path, parent) {
				pages = append(pages, s.fill(r.Path))
			}
		}
		// Lists of messages have the most buttons.
		slices.SortStableFunc(pages, func(a, b string) int { return strings.Count(b, "/messages") - strings.Count(a, "/messages") })
	}
	for _, page := range pages {
		b.open(page)
		if b.offers(s) {
			return page
		}
	}
	require.FailNow(b.t, "no page has this form", pages)
	return ""
}

// offers reports whether the page has the route's form. No job lasts until a browser finds its Stop
// button, so that form is made here, with the page's own token.
func (b *browser) offers(s *stage) bool {
	if s.route.Path == console.Prefix+"/jobs/stop" {
		evaluate[bool](b, fmt.Sprintf(`{
			const form = document.querySelector("form.account");
			form.action = %q;
			form.append(Object.assign(document.createElement("input"), {type: "hidden", name: "id", value: %q}));
			true
		}`, console.Prefix+s.fill(s.route.Path), strings.Repeat("0", 32)))
	}
	return evaluate[bool](b, "!!"+submitter(s))
}

func (b *browser) edits() bool {
	return evaluate[bool](b, `!!document.querySelector("[name^='was.']")`)
}

// values returns what the fields of the page hold, by name.
func (b *browser) values() map[string]string {
	return evaluate[map[string]string](b, `Object.fromEntries([...document.querySelectorAll("main .field > [id^=field-][name]")].map(e => [e.name, e.value]))`)
}

// set gives values to those of the named fields that the page has.
func (b *browser) set(values map[string]string) {
	for name, value := range values {
		evaluate[bool](b, fmt.Sprintf(`(document.querySelectorAll("#field-%s").forEach(e => e.value = %q), true)`, name, value))
	}
}

func (b *browser) press(s *stage) string {
	require.True(b.t, b.offers(s))
	return b.load(chromedp.Evaluate[chromedp.Void](`document.querySelector("main [type=checkbox]")?.click(); ` + submitter(s) + ".click()"))
}

// complete fills in what a form needs.
func (b *browser) complete(s *stage) {
	if !b.edits() {
		b.set(map[string]string{
			"name": s.name, "id": s.name, "endpoint": s.endpoint, "body": "pass", "ids": s.delivered, "cron": "0 0 29 2 *", "receipt": s.receipt,
		})
	}
	if strings.HasPrefix(s.subject(), "/topics/") {
		b.set(map[string]string{"topic": s.name})
	}
}

// changes returns a new value for each field that takes one of its own accord.
func (b *browser) changes(s *stage, by int) map[string]string {
	changed := evaluate[map[string]string](b, fmt.Sprintf(
		`Object.fromEntries([...document.querySelectorAll("[type=number]")].map(e => [e.name, String(+e.value + %d)]))`, by))
	now := b.values()
	for name, value := range map[string]string{
		"endpoint": s.endpoint + "/mended", "filter": "paid", "description": "new", "format": "JSON", "fifo": "yes",
		"role": "producer", "prefix": fmt.Sprint("p", by), "expiresAt": "2999-01-01T00:00:00Z",
		"cron": fmt.Sprint(by, " 0 29 2 *"), "timeZone": "Asia/Jakarta", "body": "other", "tag": "new",
	} {
		if _, has := now[name]; has {
			changed[name] = value
		}
	}
	return changed
}

func editBesideAColleague(mine, colleague *browser, s *stage, page string) {
	t := mine.t
	theirs := mine.changes(s, 1)
	field := "prefix"
	if s.has("schedule") {
		field = "cron"
	} else if !s.has("key") {
		field = evaluate[string](mine, `document.querySelector("[type=number]").name`)
	}
	own := map[string]string{field: theirs[field]}
	delete(theirs, field)
	require.NotEmpty(t, theirs)
	colleague.open(page)
	colleague.set(theirs)
	require.Contains(t, colleague.press(s), "Saved.")
	mine.set(own)
	require.Contains(t, mine.press(s), "Saved.")
	mine.open(page)
	maps.Copy(theirs, own)
	assert.Subset(t, mine.values(), theirs, "both changes hold")

	colleague.open(page)
	colleague.set(map[string]string{field: colleague.changes(s, 2)[field]})
	require.Contains(t, colleague.press(s), "Saved.")
	before := s.snapshot()
	mine.set(map[string]string{field: mine.changes(s, 3)[field]})
	assert.Contains(t, mine.press(s), "Someone else changed")
	assert.Equal(t, before, s.snapshot())
}

var shownSecret = regexp.MustCompile(`<dl class="secret">.*</dl>`)

// result returns what an answer says was done, and whether it says that it is a repeat.
func result(answer *httptest.ResponseRecorder) (said string, repeat bool) {
	said = fmt.Sprint(answer.Code, answer.Header().Get("Location"), shownSecret.FindString(answer.Body.String()))
	for _, cookie := range answer.Result().Cookies() {
		if encoded, _, _ := strings.Cut(cookie.Value, "."); cookie.Name == "kurir_notice" && encoded != "" {
			text, _ := base64.RawURLEncoding.DecodeString(encoded)
			notice, _, again := strings.Cut(string(text), " (The form arrived again")
			said, repeat = said+" says "+notice, again
		}
	}
	return said, repeat
}

func postTwice(b *browser, s *stage, proxy *front) {
	t := b.t
	b.complete(s)
	text := b.press(s)
	require.Equal(t, http.StatusOK, b.status, text)
	post := proxy.lastPost()
	first, firstRepeats := result(post.answers[0])
	second, secondRepeats := result(post.answers[1])
	assert.Equal(t, first, second, "both answers tell of the same act")
	if strings.Contains(first, " says ") {
		assert.NotEqual(t, firstRepeats, secondRepeats, "one of the two acted")
	}
	before := s.snapshot()
	reloaded := post.again()
	if third, _ := result(reloaded); !strings.Contains(reloaded.Body.String(), "its secret was already shown") {
		assert.Equal(t, first, third)
	}
	assert.Equal(t, before, s.snapshot(), "a reload changes nothing")
}

// postOutOfDate sends a form that was opened before what it acts on was replaced, deleted or created.
func postOutOfDate(b *browser, s *stage) {
	want := http.StatusConflict
	switch {
	case s.subject() == "":
		return // it shows nothing that could be out of date
	case strings.Contains(s.route.Path, "/new/"):
	case evaluate[bool](b, `!!document.querySelector("[name=subject]")`):
		s.remove()
		s.create()
	default:
		require.False(b.t, evaluate[bool](b, `!!document.querySelector(".narrow")`), "a form that asks first must know its subject")
		s.remove()
		want = http.StatusNotFound
	}
	before := s.snapshot()
	b.complete(s)
	text := b.press(s)
	assert.Equal(b.t, want, b.status, text)
	assert.Equal(b.t, before, s.snapshot())
}
