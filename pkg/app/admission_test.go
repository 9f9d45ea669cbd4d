package app_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	sendPath    = "/v1/queues/q/messages"
	receivePath = "/v1/queues/q/receive"
	oneMessage  = `{"messages":[{"body":"hello"}]}`
)

func withQueue(t *testing.T, handler http.Handler) http.Handler {
	t.Helper()
	require.Equal(t, http.StatusCreated, call(handler, http.MethodPut, "/v1/queues/q", `{"maxBytes":4194304}`).Code)
	return handler
}

// stall begins a send that announces a body and withholds it, until the returned function is called.
func stall(handler http.Handler, length int64) (end func()) {
	body, writer := io.Pipe()
	r := request(http.MethodPost, sendPath, body)
	r.ContentLength = length
	go serve(handler, r)
	synctest.Wait()
	return func() {
		writer.CloseWithError(io.ErrUnexpectedEOF)
		synctest.Wait()
	}
}

func TestExcessSendsAreRefusedWhileReceivesAndAcksGoOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t, "KURIR_MAX_REQUESTS", "2")
		handler := withQueue(t, a.Handler())
		defer stall(handler, 100)()
		require.Equal(t, http.StatusOK, call(handler, http.MethodPost, sendPath, oneMessage).Code, "just below the limit")
		end := stall(handler, 100)

		refused := call(handler, http.MethodPost, sendPath, oneMessage)
		assert.Equal(t, http.StatusServiceUnavailable, refused.Code)
		assert.Equal(t, "1", refused.Header().Get("Retry-After"))
		assert.Contains(t, refused.Body.String(), `"code":"busy"`)
		assert.EqualValues(t, 1, a.History.LastHour("", metric.Refused)[metric.Minutes-1])

		_, receipt, _ := strings.Cut(call(handler, http.MethodPost, receivePath, "{}").Body.String(), `"receipt":"`)
		receipt, _, _ = strings.Cut(receipt, `"`)
		assert.Contains(t, call(handler, http.MethodPost, "/v1/queues/q/ack", `{"receipts":["`+receipt+`"]}`).Body.String(), `"ok":true`)
		assert.Equal(t, http.StatusOK, call(handler, http.MethodGet, "/healthz", "").Code)
		assert.Equal(t, http.StatusOK, call(handler, http.MethodGet, "/readyz", "").Code)

		end()
		assert.Equal(t, http.StatusOK, call(handler, http.MethodPost, sendPath, oneMessage).Code)
	})
}

func TestMNSIsRefusedInItsOwnWordsAndStillDeletes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const path, message = "/queues/q/messages", "<Message><MessageBody>hello</MessageBody></Message>"
		handler := withQueue(t, newApp(t, "KURIR_MAX_REQUESTS", "1").Handler())
		require.Equal(t, http.StatusCreated, mnsCall(handler, http.MethodPost, path, message).Code)
		defer stall(handler, 100)()

		refused := mnsCall(handler, http.MethodPost, path, message)
		assert.Equal(t, http.StatusTooManyRequests, refused.Code)
		assert.Equal(t, "1", refused.Header().Get("Retry-After"))
		assert.Contains(t, refused.Body.String(), "<Code>TooManyRequests</Code>")

		_, handle, _ := strings.Cut(mnsCall(handler, http.MethodGet, path, "").Body.String(), "<ReceiptHandle>")
		handle, _, _ = strings.Cut(handle, "<")
		assert.Equal(t, http.StatusNoContent, mnsCall(handler, http.MethodDelete, path+"?ReceiptHandle="+handle, "").Code)
	})
}

func TestWaitingReceiversTakeNoRoomFromSends(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const waiting = 50
		handler := withQueue(t, newApp(t, "KURIR_MAX_REQUESTS", "1", "KURIR_MAX_WAITING", fmt.Sprint(waiting)).Handler())
		answers := make(chan string, waiting)
		for range waiting {
			go func() { answers <- call(handler, http.MethodPost, receivePath, `{"waitSeconds":30}`).Body.String() }()
		}
		synctest.Wait()
		require.Empty(t, answers)
		assert.Equal(t, http.StatusServiceUnavailable, call(handler, http.MethodPost, receivePath, `{"waitSeconds":30}`).Code)
		for range waiting {
			require.Equal(t, http.StatusOK, call(handler, http.MethodPost, sendPath, oneMessage).Code)
			assert.Contains(t, <-answers, "hello")
		}
	})
}

func TestBodiesShareABudget(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		handler := withQueue(t, newApp(t).Handler())
		huge := request(http.MethodPost, sendPath, strings.NewReader(oneMessage))
		huge.ContentLength = 1 << 40
		assert.Equal(t, http.StatusRequestEntityTooLarge, serve(handler, huge).Code, "trying again would not help")

		defer stall(handler, 32<<20)()
		end := stall(handler, 32<<20-int64(len(oneMessage)))
		unannounced := func(body string) int {
			return serve(handler, request(http.MethodPost, sendPath, io.MultiReader(strings.NewReader(body)))).Code
		}
		assert.Equal(t, http.StatusOK, call(handler, http.MethodPost, sendPath, oneMessage).Code)
		assert.Equal(t, http.StatusOK, unannounced(oneMessage))
		assert.Equal(t, http.StatusServiceUnavailable, call(handler, http.MethodPost, sendPath, oneMessage+" ").Code)
		assert.Equal(t, http.StatusServiceUnavailable, unannounced(oneMessage+" "))

		end()
		assert.Equal(t, http.StatusOK, unannounced(oneMessage+" "))
		assert.Contains(t, call(handler, http.MethodGet, "/v1/queues/q", "").Body.String(), `"total":3`)
	})
}

// otherAccount makes an account with a queue q, and returns a function that calls as it and gives the status.
func otherAccount(t *testing.T, handler http.Handler) func(method, path, body string) int {
	t.Helper()
	var key struct{ Secret string }
	require.NoError(t, json.Unmarshal(call(handler, http.MethodPut, "/v1/keys/other", `{"account":"other","role":"admin"}`).Body.Bytes(), &key))
	as := func(method, path, body string) int {
		r := request(method, path, strings.NewReader(body))
		r.SetBasicAuth("other", key.Secret)
		return serve(handler, r).Code
	}
	require.Equal(t, http.StatusCreated, as(http.MethodPut, "/v1/queues/q", ""))
	return as
}

func TestBodiesThatAreAnnouncedAndNotSentHoldUpNobody(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		handler := withQueue(t, newApp(t).Handler())
		other := otherAccount(t, handler)
		defer stall(handler, 32<<20)()
		defer stall(handler, 32<<20)()
		assert.Equal(t, http.StatusOK, other(http.MethodPost, sendPath, oneMessage+strings.Repeat(" ", 8<<20)), "another account at once")
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, http.StatusOK, call(handler, http.MethodPost, sendPath, oneMessage).Code, "the same account after a second")
	})
}

func TestABodyThatComesLateIsChargedAsItArrives(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		handler, large := withQueue(t, newApp(t).Handler()), oneMessage+strings.Repeat(" ", 1<<20)
		late := listen(t, handler).begin(t, http.MethodPost, sendPath, len(large))
		time.Sleep(2 * time.Second)
		defer stall(handler, 32<<20)()
		defer stall(handler, 32<<20-100<<10)()
		go func() { _, _ = io.WriteString(late, large) }()
		assert.Equal(t, http.StatusServiceUnavailable, readStatus(t, late))
	})
}

func TestAnAccountThatUsesAllItsRequestsLeavesRoomForAnother(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const wait = `{"waitSeconds":5}`
		handler := withQueue(t, newApp(t, "KURIR_MAX_REQUESTS", "4", "KURIR_MAX_WAITING", "4").Handler())
		other := otherAccount(t, handler)
		for range 10 {
			defer stall(handler, 100)()
			go call(handler, http.MethodPost, receivePath, wait)
			synctest.Wait()
		}
		assert.Equal(t, http.StatusServiceUnavailable, call(handler, http.MethodPost, sendPath, oneMessage).Code)
		assert.Equal(t, http.StatusServiceUnavailable, call(handler, http.MethodPost, receivePath, wait).Code)
		assert.Equal(t, http.StatusOK, other(http.MethodPost, receivePath, wait))
		assert.Equal(t, http.StatusOK, other(http.MethodPost, sendPath, oneMessage))
	})
}

// pipes is a listener in memory, whose deadlines follow a synctest bubble's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

type loopback struct{ net.Conn }

func (loopback) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

func listen(t *testing.T, handler http.Handler) pipes {
	listener, server := make(pipes), &http.Server{Handler: handler, ReadTimeout: app.ReadTimeout}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		server.Close()
		time.Sleep(time.Second) // net/http lingers on a connection whose body it did not read
	})
	return listener
}

// begin opens a connection and writes a request's headers.
func (p pipes) begin(t *testing.T, method, path string, length int) net.Conn {
	client, server := net.Pipe()
	p <- loopback{server}
	_, err := fmt.Fprintf(client, "%s %s HTTP/1.1\r\nHost: kurir\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n",
		method, path, request(method, path, nil).Header.Get("Authorization"), length)
	require.NoError(t, err)
	synctest.Wait()
	return client
}

func readStatus(t *testing.T, conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestASlowWriterGetsTimeInProportionToItsBody(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		handler := withQueue(t, newApp(t, "KURIR_MAX_REQUESTS", "1").Handler())
		server := listen(t, handler)
		large := oneMessage + strings.Repeat(" ", 1<<20)
		patient := server.begin(t, http.MethodPost, sendPath, len(large))
		time.Sleep(30 * time.Second)
		_, err := io.WriteString(patient, large)
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, readStatus(t, patient))

		server.begin(t, http.MethodPost, sendPath, len(large))
		time.Sleep(30 * time.Second)
		assert.Equal(t, http.StatusServiceUnavailable, call(handler, http.MethodPost, sendPath, oneMessage).Code)
		time.Sleep(2 * time.Second)
		assert.Equal(t, http.StatusOK, call(handler, http.MethodPost, sendPath, oneMessage).Code)
	})
}

func TestALongWaitOutlastsTheReadTimeout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const wait = `{"waitSeconds":30}`
		conn, began := listen(t, withQueue(t, newApp(t).Handler())).begin(t, http.MethodPost, receivePath, len(wait)), time.Now()
		_, err := io.WriteString(conn, wait)
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, readStatus(t, conn))
		assert.Equal(t, 30*time.Second, time.Since(began))
	})
}

func TestSlowReadersHoldBoundedMemoryForABoundedTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a, answer, writing := newApp(t), make([]byte, 4<<20), make(chan struct{}, 100)
		handler := withQueue(t, a.Handler(app.Route{Path: "/large", Admits: true, Handler: http.HandlerFunc(
			func(w http.ResponseWriter, _ *http.Request) {
				if api.Admit(w, model.Caller{Account: a.Account}) == nil {
					writing <- struct{}{}
					_, _ = w.Write(answer)
					<-writing
				}
			})}))
		server, other := listen(t, handler), otherAccount(t, handler)
		for range 40 {
			server.begin(t, http.MethodGet, "/large", 0)
		}
		assert.Len(t, writing, 17, "64 MiB, and the one that went over")
		assert.Equal(t, http.StatusServiceUnavailable, call(handler, http.MethodPost, receivePath, "{}").Code)
		assert.Equal(t, http.StatusOK, call(handler, http.MethodPost, sendPath, oneMessage).Code)
		assert.Equal(t, http.StatusOK, other(http.MethodPost, receivePath, "{}"))

		time.Sleep(3 * time.Second)
		assert.Len(t, writing, 16)
		assert.Equal(t, http.StatusOK, call(handler, http.MethodPost, receivePath, "{}").Code)
		time.Sleep(80 * time.Second)
		assert.Empty(t, writing)
	})
}
