package rest_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/model"
)

// versionedPaths has two different settings for each kind of resource.
var versionedPaths = map[string][2]string{
	"/queues/q":                 {`{"maxBytes":2000}`, `{"maxBytes":3000}`},
	"/topics/other":             {`{"maxBytes":2000}`, `{"maxBytes":3000}`},
	"/topics/t/groups/g":        {`{"maxAttempts":2}`, `{"maxAttempts":3}`},
	"/topics/t/subscriptions/s": {`{"endpoint":"http://127.0.0.1:1/a"}`, `{"endpoint":"http://127.0.0.1:1/b"}`},
	"/keys/k":                   {`{"role":"producer"}`, `{"role":"admin"}`},
	"/sms-templates/otp":        {`{"text":"a"}`, `{"text":"b"}`},
}

func (a answer) etag() string { return a.Header().Get("ETag") }

func TestAPutWithAnotherETagChangesNothing(t *testing.T) {
	t.Parallel()
	for path, settings := range versionedPaths {
		t.Run(path, func(t *testing.T) {
			d, put := newDoor(t), "PUT "+path
			d.must("PUT /topics/t", "")
			conflicts := func(header, value string) {
				t.Helper()
				d.do(put, settings[1], header, value).fails(http.StatusPreconditionFailed, model.VersionConflict)
			}
			conflicts("If-Match", `"none"`)
			first := d.must(put, settings[0], "If-None-Match", `"none"`).etag()
			read := d.must("GET "+path, "")
			assert.Equal(t, first, read.etag())
			assert.Contains(t, read.Body.String(), `"version":`+first)

			conflicts("If-Match", `"other", "a,b"`)
			conflicts("If-Match", "W/"+first)
			conflicts("If-None-Match", `"other", W/`+first)
			assert.Equal(t, first, d.must(put, settings[0], "If-Match", first).etag(), "the same settings keep their version")

			second := d.must(put, settings[1], "If-Match", `W/"x", ,"y",`+first).etag()
			assert.NotEqual(t, first, second)
			conflicts("If-Match", first)

			d.do("DELETE "+path, "", "If-Match", first).fails(http.StatusBadRequest, model.InvalidArgument, "only the PUT")
			d.must("DELETE "+path, "")
			assert.NotEqual(t, second, d.must(put, settings[1]).etag(), "one that is made anew has a new version")

			var winners atomic.Int32
			var racers sync.WaitGroup
			latest := d.must("GET "+path, "").etag()
			for range 8 {
				racers.Go(func() {
					if d.do(put, settings[0], "If-Match", latest).Code == http.StatusOK {
						winners.Add(1)
					}
				})
			}
			racers.Wait()
			assert.EqualValues(t, 1, winners.Load())
		})
	}
}

func TestAMalformedPreconditionIsRefused(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	for _, value := range []string{"", ",", "abc", `"a" "b"`, `"a`, `w/"a"`, `*, "a"`} {
		d.do("PUT /queues/q", "", "If-Match", value).fails(http.StatusBadRequest, model.InvalidArgument, "double quotes")
	}
	d.do("PUT /queues/q", "", "If-Match", "*", "If-None-Match", "*").fails(http.StatusBadRequest, model.InvalidArgument, "not both")
	d.do("GET /queues/q", "").fails(http.StatusNotFound, model.QueueNotFound)
}
