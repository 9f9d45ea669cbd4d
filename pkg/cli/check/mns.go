package check

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const requestIDHeader = "x-mns-request-id"

func (r *run) queueURL() string { return r.Endpoint + "/queues/" + url.PathEscape(r.name) }

// mns makes a signed call. An empty queue's MessageNotExist is no failure.
func (r *run) mns(ctx context.Context, method, location, body string, header ...string) (answer, error) {
	request, err := r.Key.NewRequest(ctx, method, location, []byte(body))
	if err != nil {
		return answer{}, err
	}
	if len(header) == 2 {
		request.Header.Set(header[0], header[1])
		r.Key.Sign(request, time.Now())
	}
	got, err := r.do(request)
	if err != nil || got.status < http.StatusMultipleChoices {
		return got, err
	}
	var failure struct{ Code, Message string }
	switch {
	case xml.Unmarshal(got.body, &failure) != nil || failure.Code == "":
		return got, got.unexpected()
	case failure.Code == "MessageNotExist" && method == http.MethodGet:
		return got, nil
	}
	return got, fmt.Errorf("%s: %s", failure.Code, failure.Message)
}

func (r *run) signedHeaders(ctx context.Context) error {
	listed, err := r.mns(ctx, http.MethodGet, r.Endpoint+"/queues", "", "X-Mns-Prefix", r.name)
	if err != nil {
		return err
	}
	if !bytes.Contains(listed.body, []byte("<QueueURL>")) {
		return listed.unexpected()
	}
	_, err = r.mns(ctx, http.MethodPost, r.queueURL()+"/messages", "<Message><MessageBody>check</MessageBody></Message>")
	return err
}

// exactQuery's parameters are out of order and in mixed case, as SDKs write them.
func (r *run) exactQuery(ctx context.Context) error {
	_, err := r.mns(ctx, http.MethodGet, r.queueURL()+"/messages?peekonly=true&numOfMessages=2", "")
	return err
}

func (r *run) deleteWithBody(ctx context.Context) error {
	queue := r.api.Queue(r.name)
	receipt, err := r.pass(ctx, queue.Sender, wire.Draft{})
	if err != nil {
		return err
	}
	if _, err := r.mns(ctx, http.MethodDelete, r.queueURL()+"/messages",
		"<ReceiptHandles><ReceiptHandle>"+html.EscapeString(receipt)+"</ReceiptHandle></ReceiptHandles>"); err != nil {
		return err
	}
	again, err := queue.Ack(ctx, receipt)
	if err == nil && again[0].Code != model.StaleReceipt {
		err = errors.New("the DELETE was answered with success, but the message was not deleted")
	}
	return err
}

// lowerCaseHeaders reads the bytes of an HTTP/1.1 answer, since net/http changes the case of names.
func (r *run) lowerCaseHeaders(ctx context.Context) error {
	request, err := r.Key.NewRequest(ctx, http.MethodGet, r.queueURL(), nil)
	if err != nil {
		return err
	}
	conn, err := dial(ctx, request.URL)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := request.Write(conn); err != nil {
		return err
	}
	var raw bytes.Buffer
	response, err := http.ReadResponse(bufio.NewReader(io.TeeReader(io.LimitReader(conn, maxAnswer), &raw)), request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case response.Header.Get(requestIDHeader) == "":
		return fmt.Errorf("the answer has no %s header", requestIDHeader)
	case !bytes.Contains(raw.Bytes(), []byte("\n"+requestIDHeader+":")):
		return fmt.Errorf("%s arrives with capital letters", requestIDHeader)
	}
	return nil
}

func dial(ctx context.Context, to *url.URL) (net.Conn, error) {
	address := to.Host
	if to.Port() == "" {
		address = net.JoinHostPort(to.Hostname(), to.Scheme)
	}
	if to.Scheme == "https" {
		return new(tls.Dialer).DialContext(ctx, "tcp", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}
