package mns_test

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// sink is a ResponseWriter that costs next to nothing.
type sink struct {
	bytes.Buffer
	header http.Header
	status int
}

func (s *sink) Header() http.Header    { return s.header }
func (s *sink) WriteHeader(status int) { s.status = status }

// BenchmarkCycle sends, receives and deletes 256-byte messages through the door, the broker and the store.
func BenchmarkCycle(b *testing.B) {
	for _, size := range []int{1, 10} {
		b.Run("batch="+strconv.Itoa(size), func(b *testing.B) {
			d, w := newDoor(b), &sink{header: http.Header{}}
			send, receive, remove := d.request("POST "+messages, ""), d.request("GET "+messages+"?numOfMessages=10", ""), d.request("DELETE "+messages, "")
			call := func(r *http.Request, document []byte, status int) {
				r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(document)), int64(len(document))
				w.Reset()
				d.handler.ServeHTTP(w, r)
				if w.status != status {
					require.FailNow(b, w.String())
				}
			}
			batch := []byte(tag("Messages", strings.Repeat(tag("Message", body(strings.Repeat("x", 256))), size)))
			var handles []byte
			b.ReportAllocs()
			for b.Loop() {
				call(send, batch, http.StatusCreated)
				call(receive, nil, http.StatusOK)
				handles = append(handles[:0], "<ReceiptHandles>"...)
				for _, rest := range bytes.Split(w.Bytes(), []byte("<ReceiptHandle>"))[1:] {
					handles = append(append(append(handles, "<ReceiptHandle>"...), rest[:bytes.IndexByte(rest, '<')]...), "</ReceiptHandle>"...)
				}
				call(remove, append(handles, "</ReceiptHandles>"...), http.StatusNoContent)
			}
		})
	}
}
