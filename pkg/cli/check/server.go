package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const (
	maxAnswer = 1 << 20
	maxSkew   = 5 * time.Minute
	// shortestCut is the earliest that a server ends a long poll, to answer before its gateway gives up.
	shortestCut = 20 * time.Second
)

// answer is a response, read to its end.
type answer struct {
	status int
	header http.Header
	body   []byte
}

func (a answer) unexpected() error { return fmt.Errorf("the answer is %d %.200q", a.status, a.body) }

func (r *run) do(request *http.Request) (answer, error) {
	response, err := r.http.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return answer{response.StatusCode, response.Header, body}, err
}

// get sends no credentials.
func (r *run) get(ctx context.Context, location string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return answer{}, err
	}
	return r.do(request)
}

func (r *run) reach(ctx context.Context) error {
	got, err := r.get(ctx, r.Endpoint+"/healthz")
	if err == nil && got.status != http.StatusOK {
		err = got.unexpected()
	}
	r.note = r.Endpoint
	return err
}

func (r *run) clock(ctx context.Context) error {
	got, err := r.get(ctx, r.Endpoint+"/healthz")
	if err != nil {
		return err
	}
	date, err := http.ParseTime(got.header.Get("Date"))
	if err != nil {
		return errors.New("the answer has no Date header to compare")
	}
	skew := time.Until(date).Truncate(time.Second)
	r.note = fmt.Sprintf("the clocks are %v apart", skew.Abs())
	if skew.Abs() >= maxSkew {
		return errors.New(r.note)
	}
	return nil
}

func (r *run) identify(ctx context.Context) error {
	who, err := r.api.WhoAmI(ctx)
	if err == nil && who.Role != string(model.Admin) {
		err = fmt.Errorf("the key is a %s's", who.Role)
	}
	r.prefix, r.note = who.Prefix, "account "+who.Account
	return err
}

func (r *run) create(ctx context.Context) error {
	r.name = r.prefix + "kurir-check-" + randomWord()
	r.note = r.name
	if _, err := r.api.Queue(r.name).Create(ctx, wire.QueueSettings{VisibilitySeconds: new(int64(model.MaxVisibility.Seconds()))}); err != nil {
		return err
	}
	topic := r.api.Topic(r.name)
	if _, err := topic.Create(ctx, wire.TopicSettings{}); err != nil {
		return err
	}
	_, err := topic.Subscription("queue").Create(ctx, wire.SubscriptionSettings{Type: new(string(model.QueueEndpoint)), Endpoint: &r.name})
	return err
}

func (r *run) remove(ctx context.Context) (left error) {
	for _, err := range []error{r.api.Topic(r.name).Delete(ctx), r.api.Queue(r.name).Delete(ctx)} {
		if err != nil && !client.IsNotFound(err) {
			left = fmt.Errorf("the topic or the queue %s may be left: %v", r.name, err) //nolint:errorlint // a timeout must keep the name
		}
	}
	return left
}

func (r *run) longPoll(ctx context.Context) error {
	for {
		began := time.Now()
		got, err := r.api.Queue(r.name).Receive(ctx, wire.Receive{WaitSeconds: int64(r.Wait.Seconds())})
		held := time.Since(began)
		switch {
		case err != nil:
			return fmt.Errorf("a wait of %v broke off after %.1f s: %w", r.Wait, held.Seconds(), err)
		case len(got.Messages) > 0: // an earlier step failed, and left it
			continue
		case held < min(r.Wait, shortestCut)*9/10:
			return fmt.Errorf("a wait of %v ended after %.1f s", r.Wait, held.Seconds())
		}
		r.note = fmt.Sprintf("held for %.0f s", held.Seconds())
		return nil
	}
}

// certificateURL asks for a certificate that does not exist, since only a push names one that does.
// That kurir itself says so shows that the way is open.
func (r *run) certificateURL(ctx context.Context) error {
	signing, err := r.api.Signing(ctx)
	if err != nil {
		return err
	}
	r.note = signing.CertificatePrefix
	if client.IsLocal(signing.CertificatePrefix) && !client.IsLocal(r.Endpoint) {
		return fmt.Errorf("certificates are said to be under %s, which no other machine can reach", r.note)
	}
	got, err := r.get(ctx, signing.CertificatePrefix+"check.pem")
	if err == nil && (got.status != http.StatusNotFound || !strings.Contains(string(got.body), string(model.NotFound))) {
		err = got.unexpected()
	}
	if err != nil {
		return fmt.Errorf("%s does not lead to kurir: %w", r.note, err)
	}
	return nil
}
