package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// net/http sends an answer that is over its 4 KiB buffer in two parts, and each wakes the client.
// Answers between these sizes are sent in one.
const (
	minCoalesced = 3 << 10
	maxCoalesced = 128 << 10
)

var coalescingBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

type coalescingListener struct{ *net.TCPListener }

func (l coalescingListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &coalescingConn{TCPConn: conn}, nil
}

type coalescingConn struct {
	*net.TCPConn
	// mu is needed because TLS may write an alert from another goroutine.
	mu sync.Mutex
	// held takes the writes, unless it is nil.
	held *bytes.Buffer
}

func (c *coalescingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held != nil {
		return c.held.Write(p)
	}
	return c.TCPConn.Write(p)
}

func (c *coalescingConn) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = coalescingBuffers.Get().(*bytes.Buffer)
}

// release sends what was held. A failure closes the connection, as net/http believes that all was sent.
func (c *coalescingConn) release() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.TCPConn.Write(c.held.Bytes())
	c.held.Reset()
	coalescingBuffers.Put(c.held)
	c.held = nil
	if err != nil {
		c.Close()
	}
	return err
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	if secure, is := conn.(*tls.Conn); is {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, conn)
}

// coalescing wraps the handler of a server that has a coalescingListener, and withConn as its ConnContext.
func coalescing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(coalescingWriter{w, r.Context().Value(connKey{}).(*coalescingConn)}, r)
	})
}

type coalescingWriter struct {
	http.ResponseWriter
	conn *coalescingConn
}

// Unwrap is for http.ResponseController.
func (w coalescingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w coalescingWriter) Write(p []byte) (int, error) {
	if len(p) < minCoalesced || len(p) > maxCoalesced {
		return w.ResponseWriter.Write(p)
	}
	w.conn.hold()
	n, err := w.ResponseWriter.Write(p)
	return n, cmp.Or(err, http.NewResponseController(w.ResponseWriter).Flush(), w.conn.release())
}
