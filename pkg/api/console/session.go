package console

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	g "maragu.dev/gomponents"

	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	sessionLife = 12 * time.Hour
	noticeLife  = time.Minute
	// maxNoticeBytes leaves a notice room in a cookie.
	maxNoticeBytes = 2000

	sessionCookie = "kurir_session"
	visitCookie   = "kurir_visit"
	noticeCookie  = "kurir_notice"
	tokenField    = "token"

	// unsentParameter tells the sign-in page that a form was turned away.
	unsentParameter = "unsent"
)

var errSignedOut = model.Errorf(model.Unauthenticated, "sign in first")

// session is who is signed in. Who is zero on the sign-in page.
type session struct {
	who model.Caller
	// nonce tells this session from others of the same key.
	nonce string
	// token is new on each page, and must come back with its forms.
	token string
	// signingKey is shared by all instances.
	signingKey []byte
}

func (s *session) sign(parts ...string) string {
	mac := hmac.New(sha256.New, s.signingKey)
	_, _ = fmt.Fprintf(mac, "%q", parts)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (c *call) loadSigningKey() (err error) {
	c.signingKey, err = c.broker.Secret(c.Context(), "console")
	return err
}

// begin sets the session cookie: KEY.EXPIRY.NONCE.SIGNATURE. The signature also covers the key's
// secret, so it is void once that changes.
func (c *call) begin(id, secret string) error {
	if _, err := c.broker.Keys.Authenticate(c.Context(), id, secret); err != nil {
		c.host.Metrics.Add("", metric.Refused, 1)
		return err
	}
	if err := c.loadSigningKey(); err != nil {
		return err
	}
	expiry, nonce := strconv.FormatInt(time.Now().Add(sessionLife).Unix(), 10), rand.Text()
	c.setCookie(sessionCookie, strings.Join([]string{id, expiry, nonce, c.sign(sessionCookie, id, expiry, nonce, secret)}, "."), sessionLife)
	return nil
}

// resume reads the session cookie. The key is looked up each time, for its role as it is now.
func (c *call) resume() error {
	parts := strings.Split(c.cookie(sessionCookie), ".")
	if len(parts) != 4 {
		return errSignedOut
	}
	id, expiry, nonce, signature := parts[0], parts[1], parts[2], parts[3]
	if end, err := strconv.ParseInt(expiry, 10, 64); err != nil || time.Now().Unix() >= end {
		return errSignedOut
	}
	key, err := c.broker.Keys.Find(c.Context(), id)
	if err == nil {
		err = c.loadSigningKey()
	}
	if err != nil {
		return err
	}
	if !hmac.Equal([]byte(signature), []byte(c.sign(sessionCookie, id, expiry, nonce, key.Secret))) {
		return errSignedOut
	}
	if ended, err := c.broker.Once.Result(c.Context(), signedOutKey(nonce)); ended != nil || err != nil {
		return cmp.Or(err, errSignedOut)
	}
	c.who, c.nonce = key.Caller, nonce
	c.token = c.tokenOf(rand.Text())
	return nil
}

func signedOutKey(nonce string) string { return "signed-out/" + nonce }

func (s *session) tokenOf(page string) string { return page + "." + s.sign(tokenField, s.nonce, page) }

// issued reports whether a page of this session or visit had the token.
func (s *session) issued(token string) bool {
	want := s.token
	if s.nonce != "" {
		page, _, _ := strings.Cut(token, ".")
		want = s.tokenOf(page)
	}
	return hmac.Equal([]byte(token), []byte(want))
}

// visit gives the sign-in form a token, which a cookie must repeat.
func (c *call) visit() {
	if c.token = c.cookie(visitCookie); c.token == "" {
		c.token = rand.Text()
		c.setCookie(visitCookie, c.token, 0)
	}
}

func (c *call) leaveNotice(n notice) {
	if n.Text != "" {
		text := base64.RawURLEncoding.EncodeToString([]byte(string(n.Tone) + " " + clip(n.Text, maxNoticeBytes)))
		c.setCookie(noticeCookie, text+"."+c.sign(noticeCookie, c.nonce, text), noticeLife)
	}
}

func (c *call) takeNotice() notice {
	text, signature, found := strings.Cut(c.cookie(noticeCookie), ".")
	if !found || c.who.KeyID == "" {
		return notice{}
	}
	c.setCookie(noticeCookie, "", -time.Second)
	if !hmac.Equal([]byte(signature), []byte(c.sign(noticeCookie, c.nonce, text))) {
		return notice{}
	}
	decoded, _ := base64.RawURLEncoding.DecodeString(text) // it is signed, so we encoded it
	shade, words, _ := strings.Cut(string(decoded), " ")
	return notice{tone(shade), words}
}

func (c *call) cookie(name string) string {
	cookie, err := c.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie deletes the cookie if life is negative, and keeps it until the browser closes if it is zero.
func (c *call) setCookie(name, value string, life time.Duration) {
	// Lax lets a link in an alert open a page. No GET changes anything.
	http.SetCookie(c.w, &http.Cookie{ //nolint:gosec // Secure would lock out plain HTTP on loopback
		Name: name, Value: value, Path: Prefix, MaxAge: int(life / time.Second),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: c.host.Network.Encrypted(c.Request),
	})
}

func askToSignIn(c *call, route route) *page {
	next := url.Values{"next": {c.URL.RequestURI()}}
	if c.URL.RequestURI() == home || c.URL.Path == signOutPath {
		return redirect(signInPath)
	}
	if c.Method == http.MethodPost {
		next.Set(unsentParameter, "1")
		if !route.asks {
			next.Set("next", c.originOr(home))
		}
	}
	return redirect(signInPath + "?" + next.Encode())
}

// originOr returns the page whose button made this request, or fallback if that is unknown.
func (c *call) originOr(fallback string) string {
	from, err := url.Parse(c.Referer())
	if err != nil || destination(from.RequestURI()) == home && from.Path != home {
		return fallback
	}
	return destination(from.RequestURI())
}

// destination returns next if that is a page of the console, and else the overview.
func destination(next string) string {
	parsed, err := url.ParseRequestURI(next)
	if err != nil || !strings.HasPrefix(next, home) || strings.Contains(parsed.Path, "..") || strings.Contains(parsed.Path, `\`) {
		return home
	}
	return next
}

func signInForm(c *call) (*form, error) {
	var id, secret string
	return &form{
		title: "Sign in", button: "Sign in", intro: "Use an access key. You can do here what the key can do.",
		detail: g.If(c.query.Has(unsentParameter), note(notice{warn, "Your session had ended, so the form that you sent was not acted on. Sign in, and send it again."})),
		fields: []field{
			{name: "id", label: "Access key id", required: true, autocomplete: "username", read: into(&id)},
			{name: "secret", label: "Secret", required: true, autocomplete: "current-password", input: passwordInput, read: into(&secret)},
		},
		submit: func() (*page, error) {
			return redirect(destination(c.query.Get("next"))), c.begin(id, secret)
		},
	}, nil
}

// signOut also voids the copies of the cookie.
func signOut(c *call) (*page, error) {
	if err := c.broker.Once.Put(c.Context(), signedOutKey(c.nonce), sessionLife, []byte{}); err != nil {
		return nil, err
	}
	c.setCookie(sessionCookie, "", -time.Second)
	return redirect(signInPath), nil
}
