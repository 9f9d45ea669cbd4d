package lambdatest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

// gatewayTimeout is how long an HTTP API waits for its function.
const gatewayTimeout = 30 * time.Second

var textual = regexp.MustCompile(`^(text/|application/(json|xml))`)

// Event returns the payload, in format 2.0, that a Function URL or an HTTP API makes of a request.
func Event(r *http.Request, httpAPI bool) (event events.APIGatewayV2HTTPRequest, err error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return event, err
	}
	source, _, _ := net.SplitHostPort(r.RemoteAddr)
	event = events.APIGatewayV2HTTPRequest{
		Version: "2.0", RouteKey: "$default", RawPath: r.URL.EscapedPath(), RawQueryString: r.URL.RawQuery,
		Headers: map[string]string{}, Body: string(body),
		RequestContext: events.APIGatewayV2HTTPRequestContext{
			RouteKey: "$default", Stage: "$default", RequestID: rand.Text(), TimeEpoch: time.Now().UnixMilli(),
			DomainName: "rig.lambda-url." + dynamotest.Region + ".on.aws",
			HTTP: events.APIGatewayV2HTTPRequestContextHTTPDescription{
				Method: r.Method, Path: r.URL.Path, Protocol: r.Proto, SourceIP: source, UserAgent: r.UserAgent(),
			},
		},
	}
	if httpAPI {
		event.RequestContext.DomainName = "rig.execute-api." + dynamotest.Region + ".amazonaws.com"
		event.RawPath = strings.ReplaceAll(event.RawPath, "%2F", "/")
	}
	for name, values := range r.Header {
		if name == "Cookie" {
			event.Cookies = strings.Split(strings.Join(values, "; "), "; ")
		} else {
			event.Headers[strings.ToLower(name)] = strings.Join(values, ",")
		}
	}
	event.Headers["host"], event.Headers["x-forwarded-proto"], event.Headers["x-forwarded-for"] = r.Host, "http", source
	if len(body) > 0 && !textual.MatchString(r.Header.Get("Content-Type")) {
		event.Body, event.IsBase64Encoded = base64.StdEncoding.EncodeToString(body), true
	}
	return event, nil
}

// serveFront is the Function URL or the HTTP API. The function runs on if its caller leaves.
func (s *Stack) serveFront(w http.ResponseWriter, r *http.Request) {
	httpAPI := len(s.Template.OfType("AWS::ApiGatewayV2::Api")) > 0
	for _, name := range s.options.DropHeaders {
		r.Header.Del(name)
	}
	event, err := Event(r, httpAPI)
	if err != nil {
		refuse(w, http.StatusBadRequest)
		return
	}
	if s.options.Local {
		event.Headers = inFlaskCase(event.Headers)
	}
	payload := encode(event)
	if len(payload) > maxPayload {
		refuse(w, http.StatusRequestEntityTooLarge)
		return
	}

	done := make(chan result, 1)
	s.background.Go(func() {
		response, err := s.API.Invoke(payload)
		done <- result{response, err}
	})
	var timeout <-chan time.Time
	if httpAPI {
		timeout = time.After(gatewayTimeout)
	}
	select {
	case <-timeout:
		refuse(w, http.StatusServiceUnavailable)
	case answer := <-done:
		respond(w, answer)
	}
}

func respond(w http.ResponseWriter, answer result) {
	var response events.APIGatewayV2HTTPResponse
	err := answer.err
	if err == nil {
		err = json.Unmarshal(answer.payload, &response)
	}
	body := []byte(response.Body)
	if response.IsBase64Encoded {
		body, err = base64.StdEncoding.DecodeString(response.Body)
	}
	switch {
	case errors.Is(err, errThrottled):
		refuse(w, http.StatusTooManyRequests)
		return
	case err != nil:
		refuse(w, http.StatusBadGateway)
		return
	}
	for name, value := range response.Headers {
		// net/http adds these itself unless it finds them under its own spelling.
		if canonical := http.CanonicalHeaderKey(name); canonical == "Content-Type" || canonical == "Content-Length" || canonical == "Date" {
			name = canonical
		}
		w.Header()[name] = []string{value}
	}
	w.Header()["Set-Cookie"] = response.Cookies
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(body)
}

func refuse(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"message":%q}`, http.StatusText(status))
}

// encode writes JSON as AWS does, leaving < and > alone.
func encode(v any) []byte {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return []byte(text.String())
}
