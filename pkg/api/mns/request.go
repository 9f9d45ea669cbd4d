package mns

import (
	"bytes"
	"crypto/md5" //nolint:gosec // the protocol's digest
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api"
)

// maxRequestBytes has room for a full batch, and the most properties, with every character escaped.
const maxRequestBytes = 2 << 20

// The paths of the API.
const (
	accountPath       = "/"
	openServicePath   = "/commonbuy/openservice"
	queuesPath        = "/queues"
	queuePath         = "/queues/{queue}"
	queueMessagesPath = "/queues/{queue}/messages"
	topicsPath        = "/topics"
	topicPath         = "/topics/{topic}"
	topicMessagesPath = "/topics/{topic}/messages"
	subscriptionsPath = "/topics/{topic}/subscriptions"
	subscriptionPath  = "/topics/{topic}/subscriptions/{subscription}"
)

var paths = []string{
	queueMessagesPath, topicMessagesPath, queuePath, queuesPath, topicPath, topicsPath,
	subscriptionPath, subscriptionsPath, accountPath, openServicePath,
}

// The query parameters of the API.
const (
	accountMeta       = "accountmeta"
	metaOverride      = "metaoverride"
	peekOnly          = "peekonly"
	numOfMessages     = "numOfMessages"
	waitSeconds       = "waitseconds"
	receiptHandle     = "ReceiptHandle"
	visibilityTimeout = "VisibilityTimeout"
)

// target is what a request line names.
type target struct {
	// path is one of paths. Name is the queue or topic in it.
	path, name, subscription string
	// query has no entry for a switch that is false.
	query map[string]string
}

// resource returns the path and query as the client signed them.
func resource(r *http.Request) string {
	uri := r.RequestURI
	if !strings.HasPrefix(uri, "/") {
		uri = r.URL.RequestURI()
	}
	// An SDK whose endpoint ends in a slash sends //queues, but signs /queues.
	if strings.HasPrefix(uri, "//") {
		return uri[1:]
	}
	return uri
}

func parseTarget(resource string) (t target, err error) {
	path, query, _ := strings.Cut(resource, "?")
	for _, pattern := range paths {
		if names, matches := matchPath(pattern, path); matches {
			t.path, t.name, t.subscription = pattern, names[0], names[1]
			t.query, err = parseQuery(query)
			return t, err
		}
	}
	return t, invalidURL.errorf("the MNS API has no path %.300q", path)
}

func matchPath(pattern, path string) (names [2]string, matches bool) {
	for found := 0; pattern != "" || path != ""; {
		var want, got string
		want, pattern, _ = strings.Cut(pattern, "/")
		got, path, _ = strings.Cut(path, "/")
		if strings.HasPrefix(want, "{") && got != "" {
			name, err := url.PathUnescape(got)
			if err != nil {
				return names, false
			}
			names[found] = name
			found++
		} else if want != got {
			return names, false
		}
	}
	return names, true
}

// eachParameter decodes a query as the SDKs write it, which leaves + as it is.
func eachParameter(query string, use func(key, value string) error) error {
	for pair := range strings.SplitSeq(query, "&") {
		if pair == "" {
			continue
		}
		key, escaped, _ := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil {
			return invalidQuery.errorf("the value of %.40q is not properly escaped", key)
		}
		if err := use(key, strings.TrimSpace(value)); err != nil {
			return err
		}
	}
	return nil
}

func parseQuery(query string) (map[string]string, error) {
	if query == "" {
		return nil, nil
	}
	values := make(map[string]string, 2)
	return values, eachParameter(query, func(key, value string) error {
		name, err := parseChoice("", key, numOfMessages, waitSeconds, receiptHandle, visibilityTimeout, peekOnly, metaOverride, accountMeta)
		if err != nil {
			return invalidQuery.errorf("the MNS API has no parameter %.40q", key)
		}
		if _, repeated := values[name]; repeated {
			return invalidQuery.errorf("%s is given twice", name)
		}
		if name == peekOnly || name == metaOverride || name == accountMeta {
			if on, err := parseBool(name, value); !on {
				return err
			}
		}
		values[name] = value
		return nil
	})
}

var errRequestTooLarge = invalidArgument.errorf("the request has more than %d bytes, which is the limit", maxRequestBytes)

// readBody reads into room, if that is large enough.
func readBody(w http.ResponseWriter, r *http.Request, room []byte) ([]byte, error) {
	if r.ContentLength > maxRequestBytes {
		return nil, errRequestTooLarge
	}
	body := bytes.NewBuffer(room[:0])
	if r.Body != nil && r.Body != http.NoBody {
		body.Grow(int(min(max(r.ContentLength, 0), api.BodyBuffer)) + bytes.MinRead)
		_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return nil, errRequestTooLarge
		}
		if err != nil {
			return nil, invalidArgument.errorf("the request's body broke off, or came too slowly")
		}
	}
	if digest := r.Header.Get("Content-Md5"); digest != "" && !digestMatches(digest, body.Bytes()) {
		return nil, invalidDigest.errorf("Content-MD5 does not match the %d bytes that arrived", body.Len())
	}
	return body.Bytes(), nil
}

// digestMatches accepts base64 of the digest's bytes or of its hex digits: SDKs differ.
func digestMatches(header string, body []byte) bool {
	sum := md5.Sum(body) //nolint:gosec // the protocol's digest
	given, err := base64.StdEncoding.DecodeString(header)
	return err == nil && (bytes.Equal(given, sum[:]) || bytes.EqualFold(given, hex.AppendEncode(make([]byte, 0, 2*md5.Size), sum[:])))
}
