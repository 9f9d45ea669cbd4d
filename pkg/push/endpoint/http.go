package endpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/webhook"
)

// traceHeaders are the properties that travel as headers of the same name.
var traceHeaders = []string{model.TraceParent, "tracestate", "baggage"}

const (
	maxTraceBytes = 8 << 10
	attemptHeader = "kurir-attempt"
)

const (
	maxHeaders     = 20
	maxHeaderBytes = 8 << 10
)

// reservedHeaders frame the request or are signed.
var reservedHeaders = []string{
	"host", "connection", "content-length", "content-md5", "content-type", "date", "expect", "keep-alive",
	"proxy-connection", "te", "trailer", "transfer-encoding", "upgrade", attemptHeader,
}

// NewSecret returns a Standard Webhooks secret.
func NewSecret() string {
	var key [32]byte
	rand.Read(key[:])
	return webhook.SecretPrefix + base64.StdEncoding.EncodeToString(key[:])
}

func parseURL(text, defaultPath string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" || strings.Contains(text, " ") {
		return nil, badEndpoint("the endpoint is not a valid http:// or https:// URL")
	}
	if port := parsed.Port(); port != "" {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return nil, badEndpoint("the endpoint's port must be between 1 and 65535")
		}
	}
	if strings.HasPrefix(parsed.Path, "/mns-reserverd-") { //nolint:misspell // MNS's own spelling
		return nil, badEndpoint("paths that start with /mns-reserverd- are reserved")
	}
	if parsed.Path == "" {
		parsed.Path = defaultPath
	}
	return parsed, nil
}

func (e *Endpoints) checkAddress(ctx context.Context, sub *model.Subscription, to address) error {
	if sub.PublicOnly {
		if err := e.config.SubscriberGuard.CheckHost(ctx, to.url.Hostname()); err != nil {
			return badEndpoint("%v", err)
		}
		return nil
	}
	if literal, err := netip.ParseAddr(to.url.Hostname()); err == nil {
		if err := e.guard.Check(literal); err != nil {
			return badEndpoint("%v", err)
		}
	}
	return nil
}

func checkHTTP(sub *model.Subscription, to address) error {
	if sub.ContentType != "" {
		if kind, _, err := mime.ParseMediaType(sub.ContentType); err != nil || !strings.Contains(kind, "/") {
			return model.Errorf(model.InvalidArgument, "%q is not a content type such as application/json", sub.ContentType)
		}
	}
	if err := checkHeaders(sub, to.url.User != nil); err != nil {
		return err
	}
	if sub.Secret != "" {
		if _, err := webhook.ParseSecret(sub.Secret); err != nil {
			return model.Errorf(model.InvalidArgument, "%v", err)
		}
	}
	return nil
}

// checkHeaders' errors never quote a value.
func checkHeaders(sub *model.Subscription, urlHasUser bool) error {
	size, seen := 0, map[string]bool{}
	for name, value := range sub.Headers {
		lower := strings.ToLower(name)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return model.Errorf(model.InvalidArgument, "%.64q is not a header name", name)
		case !httpguts.ValidHeaderFieldValue(value):
			return model.Errorf(model.InvalidArgument, "the header %.64s holds a line break or another control character", name)
		case strings.HasPrefix(lower, "x-mns-"), strings.HasPrefix(lower, "webhook-"), slices.Contains(reservedHeaders, lower):
			return model.Errorf(model.InvalidArgument, "the header %.64s is set by the server and cannot be replaced", name)
		case seen[lower]:
			return model.Errorf(model.InvalidArgument, "the header %.64s is given twice", name)
		}
		size, seen[lower] = size+len(name)+len(value), true
	}
	switch {
	case len(sub.Headers) > maxHeaders || size > maxHeaderBytes:
		return model.Errorf(model.InvalidArgument, "a subscription may have %d headers, of %d bytes in all", maxHeaders, maxHeaderBytes)
	case sub.Signing == model.MNSSigning && (urlHasUser || seen["authorization"]):
		return model.Errorf(model.InvalidArgument, "the mns signature takes the Authorization header, so neither the URL nor a "+
			"header can set it; sign with %s instead", model.WebhookSigning)
	case urlHasUser && seen["authorization"]:
		return model.Errorf(model.InvalidArgument, "give credentials in the URL or in an Authorization header, not both")
	}
	return nil
}

// usualHeaders is the most that fit Go's smallest map with room for a push's own.
const usualHeaders = 14

// httpSender posts one subscription's messages.
type httpSender struct {
	*Endpoints
	sub *model.Subscription
	url *url.URL
	via *transport.Client

	key         *signingKey
	certificate string
	secrets     []webhook.Secret
}

func (e *Endpoints) newHTTPSender(ctx context.Context, sub *model.Subscription, to *url.URL) (*httpSender, error) {
	s := &httpSender{Endpoints: e, sub: sub, url: to, via: e.client}
	if sub.PublicOnly {
		s.via = e.config.SubscriberClient
	}
	if sub.Signing == model.MNSSigning {
		var err error
		if s.key, err = e.keys.current(ctx, sub.Account); err != nil {
			return nil, err
		}
		location, err := e.certificateURL(ctx, s.key.Certificate)
		s.certificate = base64.StdEncoding.EncodeToString([]byte(location))
		return s, err
	}
	texts := []string{sub.Secret}
	if sub.OldSecret != "" && e.now().Before(sub.OldSecretUntil) {
		texts = append(texts, sub.OldSecret)
	}
	for _, text := range texts {
		secret, err := webhook.ParseSecret(text)
		if err != nil {
			return nil, err
		}
		s.secrets = append(s.secrets, secret)
	}
	return s, nil
}

func (s *httpSender) Send(ctx context.Context, batch []*Push) {
	for _, p := range batch {
		body := render(s.sub, p.Message)
		header := s.header(p.Message)
		set(header, attemptHeader, strconv.Itoa(p.Attempt))
		if s.key == nil {
			s.signWebhook(header, p.Message, body)
		} else if err := s.signMNS(header, p.Message, body); err != nil {
			p.Failure = transport.Failf(transport.Rejected, "the push could not be signed: %v", err)
			continue
		}
		started := time.Now()
		p.Answer, p.Failure = s.via.Post(ctx, s.sub.Timeout, s.url, header, body)
		p.Latency = time.Since(started)
	}
}

// set keeps the name's letter case, and trims the value as the wire will, so that signatures hold.
func set(header http.Header, name, value string) {
	if value = strings.Trim(value, " \t"); value != "" {
		header[name] = []string{value}
	}
}

func (s *httpSender) header(message *model.Message) http.Header {
	header := make(http.Header, usualHeaders)
	set(header, "User-Agent", "kurir")
	if s.key != nil {
		set(header, "User-Agent", "Aliyun Notification Service Agent") // receivers' firewalls match on it
	}
	for name, value := range s.sub.Headers {
		header.Set(name, value)
	}
	for _, name := range traceHeaders {
		if value, found := message.Property(name); found && len(value) <= maxTraceBytes && httpguts.ValidHeaderFieldValue(value) {
			header.Set(name, value)
		}
	}
	set(header, "Content-Type", cmp.Or(s.sub.ContentType, contentTypes[s.sub.Format]))
	set(header, webhook.TopicHeader, s.sub.Topic)
	set(header, webhook.SubscriptionHeader, s.sub.Name)
	set(header, webhook.TagHeader, message.Tag)
	set(header, "x-mns-publish-time", strconv.FormatInt(message.Sent.UnixMilli(), 10))
	return header
}

func (s *httpSender) signWebhook(header http.Header, message *model.Message, body []byte) {
	webhook.SetSignature(header, strings.TrimSpace(message.ID), s.now(), body, s.secrets...)
}

func (s *httpSender) signMNS(header http.Header, message *model.Message, body []byte) error {
	now := s.now()
	if s.sub.Format == model.SimplifiedFormat {
		set(header, webhook.DigestHeader, upperMD5(body))
	} else {
		set(header, webhook.DigestHeader, mnssign.ContentMD5(body))
	}
	set(header, "Date", now.UTC().Format(http.TimeFormat))
	set(header, webhook.CertificateHeader, s.certificate)
	set(header, webhook.MessageIDHeader, message.ID)
	set(header, "x-mns-request-id", model.NewID(now).String())
	set(header, "x-mns-version", mnssign.Version)
	set(header, "x-mns-topic-owner", s.sub.Account)
	set(header, "x-mns-subscriber", s.sub.Account)
	signature, err := s.keys.sign(s.key, webhook.MNSDigest(http.MethodPost, s.url.RequestURI(), header))
	set(header, "Authorization", base64.StdEncoding.EncodeToString(signature))
	return err
}
