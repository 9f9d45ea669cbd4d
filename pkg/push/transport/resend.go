package transport

import (
	"bytes"
	"io"
	"net/http"
	"time"
)

// resendWithin is how soon a kept connection must break, for the endpoint to have been closing it as idle.
const resendWithin = time.Second

// setBody also lets net/http send the request again if a kept connection turns out to be closed, but
// only once and only at once. Left alone, it would repeat a message that crashes its handler on every
// kept connection, as one attempt.
func setBody(request *http.Request, body []byte) {
	if len(body) == 0 {
		request.Body = http.NoBody // net/http would repeat this without asking, so it gets no key
		return
	}
	if _, set := request.Header["Idempotency-Key"]; !set {
		request.Header["Idempotency-Key"] = nil // not sent, but it permits the repeat
	}
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	until := time.Now().Add(resendWithin)
	request.GetBody = func() (io.ReadCloser, error) {
		if !time.Now().Before(until) {
			return nil, io.EOF
		}
		until = time.Time{}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
}
