package console

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/model"
)

// secretLife is how long a repeat still shows the secret that a form made. After a double click the
// browser shows only the second answer.
const secretLife = 10 * time.Second

// result is what a form did. It is stored, to answer the same post again.
type result struct {
	// Next is the page to go on to, which shows Notice once.
	Next   string `json:"next,omitempty"`
	Notice notice `json:"notice,omitzero"`
	// Shown is set if the form made a secret.
	Shown *shownOnce `json:"shown,omitempty"`
	// Failure may have left the action half done.
	Failure *model.Error `json:"failure,omitempty"`
}

// shownOnce describes a new secret. Only Secret is kept apart, and briefly.
type shownOnce struct {
	Title string `json:"title"`
	Use   string `json:"use,omitempty"`
	// Label names the secret, and KeyID is the key that it belongs to, if any.
	Label string `json:"label"`
	KeyID string `json:"keyId,omitempty"`
	// IfLost says how to get another.
	IfLost string `json:"ifLost"`
	Secret string `json:"-"`
}

// actOnce calls handle, unless the same form was posted with the same values before. Each page that
// is rendered has a token of its own, so the user who fills in a form anew is not held back.
func (c *call) actOnce(handle func(*call) (*page, error)) (answer *page, err error) {
	digest := sha256.Sum256([]byte(c.PostForm.Encode()))
	key, ledger := c.sign("post", c.URL.RequestURI(), string(digest[:])), c.broker.Once
	secretKey := key + "/secret"
	first, ledgerErr := ledger.Do(c.Context(), key, sessionLife, func(ctx context.Context) []byte {
		c.Request = c.WithContext(ctx)
		if answer, err = handle(c); err != nil {
			answer = errorPage(c, c.explain(err))
		}
		if answer.Shown != nil {
			c.report(ledger.Put(ctx, secretKey, secretLife, []byte(answer.Shown.Secret)))
		}
		return answer.toRemember()
	})
	switch {
	case answer != nil:
		c.report(ledgerErr)
		return answer, nil
	case ledgerErr != nil:
		return nil, ledgerErr
	}
	answer = &page{}
	if err := json.Unmarshal(first, &answer.result); err != nil {
		return nil, err
	}
	switch {
	case answer.Failure != nil:
		return nil, model.Errorf(answer.Failure.Code, "this form was already sent, and is not tried again. It failed: %s", answer.Failure.Message)
	case answer.Shown != nil:
		secret, err := ledger.Result(c.Context(), secretKey)
		answer.Shown.Secret = string(secret)
		return secretPage(*answer.Shown, answer.Next), err
	}
	if answer.Notice.Text != "" {
		answer.Notice.Text += " (The form arrived again, and was acted on only once.)"
	}
	return answer, nil
}

// toRemember returns nil for a page that changed nothing: a question, or a refusal.
func (p *page) toRemember() []byte {
	if p.Next == "" && p.status < http.StatusInternalServerError {
		return nil
	}
	stored, _ := json.Marshal(p.result) // it holds only strings
	return stored
}

// report logs an error that must not cost the user the answer.
func (c *call) report(err error) {
	if err != nil {
		_ = c.explain(err)
	}
}

// secretPage shows a secret in the answer to the form that made it, the only place where it appears.
func secretPage(shown shownOnce, next string) *page {
	content := note(notice{Tone: warn, Text: "This form was already sent, and its secret was already shown. Nothing was done again. " + shown.IfLost})
	if shown.Secret != "" {
		content = g.Group{
			note(notice{Tone: warn, Text: "Copy it now: it is not shown again. " + shown.Use}),
			h.Dl(h.Class("secret"), g.If(shown.KeyID != "", fact("Access key id", code(shown.KeyID))), fact(shown.Label, code(shown.Secret))),
		}
	}
	return &page{title: shown.Title, result: result{Next: next, Shown: &shown}, content: h.Div(h.Class("card narrow"),
		h.H1(g.Text(shown.Title)), content, h.Div(h.Class("actions"), primaryButton(next, "Done")),
	)}
}
