package console_test

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
)

func (b *browser) isSignedOut() bool {
	page := b.get("/")
	return page.status == http.StatusSeeOther && page.header.Get("Location") == "/console/sign-in"
}

func TestSignIn(t *testing.T) {
	t.Parallel()
	b := visit(t, brokertest.NewHost(t))
	assert.Equal(t, "/console/sign-in?next=%2Fconsole%2Fqueues%3Fq%3Da", b.get("/queues?q=a").header.Get("Location"))
	assert.Equal(t, http.StatusForbidden, b.post("/sign-in", "id", "testid", "secret", "testsecret").status, "without a token")
	b.get("/sign-in")

	wrong := b.post("/sign-in", "id", "testid", "secret", "misremembered")
	assert.Equal(t, http.StatusUnauthorized, wrong.status)
	assert.Contains(t, wrong.body, `value="testid"`)
	assert.NotContains(t, wrong.body, "misremembered")

	key := []string{"id", " testid ", "secret", "testsecret"}
	plain := b.do(http.MethodPost, "/sign-in", key, func(r *http.Request) { r.RemoteAddr = "192.0.2.1:1" })
	assert.Equal(t, http.StatusForbidden, plain.status)
	assert.Contains(t, plain.body, "--allow-plaintext")
	assert.True(t, b.isSignedOut())

	secure := b.do(http.MethodPost, "/sign-in", key, func(r *http.Request) { r.TLS = &tls.ConnectionState{} })
	assert.Regexp(t, `^kurir_session=\S+; Path=/console; Max-Age=43200; HttpOnly; Secure; SameSite=Lax$`, secure.header.Get("Set-Cookie"))
	assert.NotContains(t, secure.header.Get("Set-Cookie"), "testsecret")

	b.submit("/sign-in", key...)
	assert.Contains(t, b.get("/").header.Get("Content-Security-Policy"), "default-src 'none'")
	address, _ := url.Parse(origin + "/console/")
	thief := visit(t, b.Host)
	thief.jar.SetCookies(address, b.jar.Cookies(address))
	assert.False(t, thief.isSignedOut())
	b.submit("/sign-out")
	assert.True(t, b.isSignedOut())
	assert.True(t, thief.isSignedOut(), "a copy of the cookie")
}

func TestAFormThatOutlivesItsSessionSaysSo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := signedIn(t)
		form := b.open("/new/queue")
		time.Sleep(12 * time.Hour)
		turnedAway := form.send("name", "late")
		assert.Contains(t, b.follow(turnedAway), "the form that you sent was not acted on")
		signIn := strings.TrimPrefix(turnedAway.header.Get("Location"), console.Prefix)
		assert.Contains(t, b.submit(signIn, "id", "testid", "secret", "testsecret"), "<h1>New queue")
		assert.Contains(t, b.read("/queues"), "No queues yet")
	})
}

func FuzzSignInLeadsOnlyToTheConsole(f *testing.F) {
	for _, next := range []string{
		"", "/console/queues?q=a.b", "//example.test", "https://example.test/console/", "/console/../v1", "/console/%2e%2e/v1", `/console/\`, "/console/\r\nX: y",
	} {
		f.Add(next)
	}
	host := brokertest.NewHost(f)
	f.Fuzz(func(t *testing.T, next string) {
		b := visit(t, host)
		b.get("/sign-in")
		page := b.post("/sign-in?next="+url.QueryEscape(next), "id", "testid", "secret", "testsecret")
		base, _ := url.Parse(origin)
		landed, err := base.Parse(page.header.Get("Location"))
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(landed.String(), origin+"/console/"), landed)
		assert.NotContains(t, landed.Path, "..")
		if next == "/console/queues?q=a.b" {
			assert.Equal(t, origin+next, landed.String())
		}
	})
}

func TestASessionEnds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		admin := signedIn(t)
		grant := model.Caller{KeyID: "oncall", Role: model.Admin}
		b := admin.as(grant)
		assert.Contains(t, admin.submit("/keys/oncall/edit", "role", "producer"), "Saved.")
		assert.Equal(t, http.StatusForbidden, b.get("/keys").status, "a new role holds at once")
		admin.submit("/keys/oncall/delete")
		assert.True(t, b.isSignedOut(), "revoked")
		admin.as(grant)
		assert.True(t, b.isSignedOut(), "made again with another secret")

		address, _ := url.Parse(origin + "/console/")
		cookies := admin.jar.Cookies(address)
		kept := cookies[slices.IndexFunc(cookies, func(c *http.Cookie) bool { return c.Name == "kurir_session" })].Value
		status := func(value string) int {
			return admin.do(http.MethodGet, "/", nil, func(r *http.Request) { r.Header.Set("Cookie", "kurir_session="+value) }).status
		}
		assert.Equal(t, http.StatusOK, status(kept))
		assert.Equal(t, http.StatusSeeOther, status(strings.Replace(kept, "testid", "oncall", 1)), "another key's id")
		time.Sleep(12 * time.Hour)
		assert.Equal(t, http.StatusSeeOther, status(kept), "expired")
		assert.Equal(t, http.StatusSeeOther, status(strings.Replace(kept, ".", ".9", 1)), "with a later expiry")
	})
}

func TestEveryRouteNeedsASessionAndItsOwnToken(t *testing.T) {
	t.Parallel()
	admin := signedIn(t)
	admin.submit("/new/queue", "name", "q")
	admin.submit("/new/topic", "name", "t")
	admin.submit("/new/group", "topic", "t", "name", "g")
	admin.submit("/new/subscription", "topic", "t", "name", "s", "endpoint", "q", "type", "queue")
	for _, parent := range []string{"/queues/q", "/topics/t"} {
		admin.submit(parent+"/new-schedule", "name", "yearly", "cron", "@yearly")
	}
	stranger, forger := visit(t, admin.Host), admin.as(model.Caller{KeyID: "forger", Role: model.Admin})
	producer := admin.as(model.Caller{KeyID: "k", Role: model.Producer})
	narrow := admin.as(model.Caller{KeyID: "narrow", Role: model.Admin, Prefix: "other"})
	foreign := admin.as(model.Caller{KeyID: "foreign", Role: model.Admin, Account: "42"})
	fill := strings.NewReplacer(console.Prefix, "", "{queue}", "q", "{topic}", "t", "{group}", "g", "{subscription}", "s", "{schedule}", "yearly", "{key}", "k", "{message}", admin.publish())

	for _, route := range console.Routes() {
		if route.Open {
			continue
		}
		path := fill.Replace(route.Path)
		expect := func(b *browser, status int, edits ...func(*http.Request)) {
			assert.Equal(t, status, b.do(route.Method, path, []string{"all", "yes"}, edits...).status, "%s %s", route.Method, path)
		}
		assert.Contains(t, stranger.do(route.Method, path, nil).header.Get("Location"), "/console/sign-in", path)
		if route.Method == http.MethodGet {
			expect(admin, http.StatusOK)
		} else {
			forger.token = admin.token
			expect(forger, http.StatusForbidden)
			expect(admin, http.StatusForbidden, func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") })
		}
	}
	for _, b := range []*browser{narrow, foreign} {
		assert.Contains(t, b.read("/subscriptions"), "No subscriptions yet.")
	}
	assert.Equal(t, http.StatusForbidden, narrow.post("/new/queue", "name", "mine").status)
	assert.NotContains(t, producer.read("/queues/q"), "/edit")
}
