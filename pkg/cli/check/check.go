// Package check tries a deployed endpoint end to end, and says what fails and what to do about it.
// Most steps look for harm done by whatever stands in front of the server.
package check

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/mnssign"
)

// Config says what to check.
type Config struct {
	// Endpoint is the server's URL, without a final slash.
	Endpoint string
	// Key must be an admin's.
	Key mnssign.Key
	// Wait is the length of the long poll, in whole seconds.
	Wait time.Duration
	// Patience is how long a step may take, beyond Wait.
	Patience time.Duration
	// PushTo, unless empty, is a URL that is sent one push.
	PushTo string
}

// Outcome is how a step ended.
type Outcome string

// The outcomes. A step is skipped only after one that it builds on has failed.
const (
	Passed  Outcome = "ok"
	Failed  Outcome = "failed"
	Skipped Outcome = "skipped"
)

// Result is what one step found.
type Result struct {
	Step    string  `json:"step"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitzero"`
	Advice  string  `json:"advice,omitzero"`
	Millis  int64   `json:"millis"`
}

type step struct {
	name string
	// needs names the step that must have passed.
	needs  string
	try    func(*run, context.Context) error
	advice string
}

const (
	reach         = "reachable"
	credentials   = "credentials"
	resources     = "create resources"
	signedHeaders = "MNS signed headers"

	otherFront = " On Lambda, try the other front: sam deploy --parameter-overrides Front=HttpApi, or Front=FunctionUrl."
)

var steps = []step{
	{reach, "", (*run).reach, "Check KURIR_ENDPOINT, and that the server runs. A Function URL must have the auth type NONE."},
	{"clock", reach, (*run).clock, "Set the clock of this machine or of the server: receivers refuse pushes that are 5 minutes off."},
	{credentials, reach, (*run).identify, "Use an admin's key, and let the Authorization header through. Behind a proxy that ends TLS, set --trusted-proxies."},
	{resources, credentials, (*run).create, "Read the log of the server, or of the api function: it may not reach its store."},
	{"JSON send, receive, delete", resources, (*run).jsonRoundTrip, "Let request and response bodies through unchanged, and read the server's log."},
	{signedHeaders, resources, (*run).signedHeaders, "Let the path and the Authorization, Date, Content-Type, Content-MD5 and x-mns-* headers through unchanged." + otherFront},
	{"MNS exact query", signedHeaders, (*run).exactQuery, "SDKs sign the query as they wrote it, so the proxy must not sort or encode it again." + otherFront},
	{"MNS DELETE with a body", signedHeaders, (*run).deleteWithBody, "BatchDeleteMessage needs the proxy to pass the body of a DELETE. Until it does, delete messages one by one." + otherFront},
	{"MNS lower-case response headers", signedHeaders, (*run).lowerCaseHeaders, "Alibaba's Python SDK finds x-mns-request-id only in lower case: make the proxy keep the case of header names." + otherFront},
	{"long poll", resources, (*run).longPoll, "Raise the proxy's response timeout above 30 s, or have receivers wait less." + otherFront},
	{"certificate URL", credentials, (*run).certificateURL, "Set --public-url (KURIR_PUBLIC_URL) to where receivers reach this server, and leave /certificates/ open to all."},
	{"topic to queue", resources, (*run).deliverNow, "Read the server's log. On Lambda, see that the stream mappings are enabled, and read the relay function's log."},
	{"delayed topic to queue", resources, (*run).deliverLater, "Read the server's log. On Lambda, read the logs of the relay, push and sweep functions."},
}

var (
	pushStep = step{"HTTP push", resources, (*run).push,
		"The URL must answer a POST with 2xx, and the server must reach it. A non-public address needs --allow-endpoints."}
	cleanUp = step{"clean up", "", (*run).remove, "Remove what is left with kurir queue delete and kurir topic delete."}
)

// run is one check. Its queue and its topic have the same name.
type run struct {
	Config
	api  *client.Client
	http *http.Client
	// name is empty until something may have been created.
	name   string
	prefix string

	// note is what the current step has to say, although it passed.
	note string
}

// Run reports each step as it ends, and removes what it made even if ctx ends. It returns an error
// unless all passed.
func Run(ctx context.Context, config Config, report func(Result)) error {
	web := &http.Client{
		Transport:     http.DefaultTransport.(*http.Transport).Clone(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	// A retry would hide a failure.
	api, err := client.New(client.Config{Endpoint: config.Endpoint, KeyID: config.Key.ID, Secret: config.Key.Secret, HTTPClient: web, MaxTries: 1})
	if err != nil {
		return err
	}
	defer api.Close()
	config.Endpoint = strings.TrimSuffix(config.Endpoint, "/v1")
	r := &run{Config: config, api: api, http: web}

	passed, failed := map[string]bool{"": true}, []string{}
	take := func(ctx context.Context, s step) {
		result := Result{Step: s.name, Outcome: Skipped, Detail: "needs: " + s.needs}
		if passed[s.needs] {
			result = r.take(ctx, s)
		}
		if ctx.Err() != nil {
			return
		}
		passed[s.name] = result.Outcome == Passed
		if result.Outcome == Failed {
			failed = append(failed, s.name)
		}
		report(result)
	}
	for _, s := range steps {
		take(ctx, s)
	}
	if config.PushTo != "" {
		take(ctx, pushStep)
	}
	if r.name != "" {
		take(context.WithoutCancel(ctx), cleanUp)
	}
	if len(failed) > 0 {
		return fmt.Errorf("the check failed: %s", strings.Join(failed, "; "))
	}
	return ctx.Err()
}

func (r *run) take(ctx context.Context, s step) Result {
	ctx, cancel := context.WithTimeout(ctx, r.Wait+r.Patience)
	defer cancel()
	r.note = ""
	began := time.Now()
	err := s.try(r, ctx)
	result := Result{Step: s.name, Outcome: Passed, Detail: r.note, Millis: time.Since(began).Milliseconds()}
	if err != nil {
		result.Outcome, result.Detail, result.Advice = Failed, err.Error(), s.advice
	}
	if errors.Is(err, context.DeadlineExceeded) {
		result.Detail = fmt.Sprintf("it did not finish within %v", r.Wait+r.Patience)
	}
	return result
}

func randomWord() string { return strings.ToLower(rand.Text()[:10]) }
