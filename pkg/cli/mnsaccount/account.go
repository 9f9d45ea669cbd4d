// Package mnsaccount reads a live MNS account, and gives its resources and messages in the types of
// kurir's JSON API.
package mnsaccount

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	maxTries  = 5
	maxAnswer = 64 << 20
)

// Account calls one MNS endpoint as one key. What the endpoint refuses is a *client.Error with MNS's code.
type Account struct {
	endpoint, token string
	key             mnssign.Key
	http            http.Client
}

// New makes no request. The token is for a temporary key, and otherwise empty.
func New(endpoint string, key mnssign.Key, token string) *Account {
	return &Account{endpoint: endpoint, key: key, token: token, http: http.Client{
		Timeout:       time.Minute,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 128, IdleConnTimeout: model.MaxWait},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// call repeats a request that found MNS busy or out of reach. Into may be nil.
func (a *Account) call(ctx context.Context, method, path string, header http.Header, body []byte, into any) error {
	answer, err := backoff.Retry(ctx, func() ([]byte, error) {
		answer, err := a.try(ctx, method, path, header, body)
		if refusal, is := errors.AsType[*client.Error](err); is && refusal.Status < http.StatusInternalServerError &&
			refusal.Status != http.StatusTooManyRequests && refusal.Code != "QpsLimitExceeded" {
			err = backoff.Permanent(err)
		}
		return answer, err
	}, backoff.WithMaxTries(maxTries))
	if err != nil || into == nil {
		return err
	}
	if err := xml.Unmarshal(answer, into); err != nil {
		return fmt.Errorf("the answer from %s is not MNS's: %w", a.endpoint, err)
	}
	return nil
}

func (a *Account) try(ctx context.Context, method, path string, header http.Header, body []byte) ([]byte, error) {
	request, err := a.key.NewRequest(ctx, method, a.endpoint+path, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	if a.token != "" {
		request.Header.Set("Security-Token", a.token)
	}
	a.key.Sign(request, time.Now())
	response, err := a.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return answer, err
	}
	var failure struct{ Code, Message string }
	detail := fmt.Sprintf("%s: %.300q", response.Status, answer)
	if xml.Unmarshal(answer, &failure) == nil && failure.Code != "" {
		detail = failure.Code + ": " + failure.Message
	}
	return nil, &client.Error{Status: response.StatusCode, Code: model.Code(failure.Code), Detail: "MNS answered " + detail}
}

// list reads every page of a list whose root element is root.
func list[T any](ctx context.Context, a *Account, path, root, prefix string) (all []T, err error) {
	header := http.Header{"X-Mns-With-Meta": {"true"}}
	if prefix != "" {
		header.Set("X-Mns-Prefix", prefix)
	}
	for {
		var page struct {
			XMLName    xml.Name
			NextMarker string
			Items      []T `xml:",any"`
		}
		if err := a.call(ctx, http.MethodGet, path, header, nil, &page); err != nil {
			return nil, err
		}
		if page.XMLName.Local != root {
			return nil, fmt.Errorf("the answer from %s is not MNS's: it holds %.64q, not %s", a.endpoint, page.XMLName.Local, root)
		}
		all = append(all, page.Items...)
		if page.NextMarker == "" {
			return all, nil
		}
		header.Set("X-Mns-Marker", page.NextMarker)
	}
}
