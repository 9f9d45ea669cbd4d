// Package webhook verifies kurir's HTTP pushes, under either signing scheme. It brings in no
// other module.
package webhook

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // the MNS signature is defined over SHA-1
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/mnssign"
)

// The headers of a push, spelt as they are sent: some MNS receivers mind the letter case.
const (
	IDHeader        = "webhook-id"
	TimestampHeader = "webhook-timestamp"
	SignatureHeader = "webhook-signature"

	CertificateHeader  = "x-mns-signing-cert-url"
	DigestHeader       = "Content-md5"
	MessageIDHeader    = "x-mns-message-id"
	TagHeader          = "x-mns-message-tag"
	TopicHeader        = "x-mns-topic-name"
	SubscriptionHeader = "x-mns-subscription-name"
)

// SecretPrefix starts a Standard Webhooks secret.
const SecretPrefix = "whsec_"

// Secret is the key that a Standard Webhooks secret holds.
type Secret []byte

// ParseSecret reads a secret, with or without SecretPrefix.
func ParseSecret(text string) (Secret, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(text), SecretPrefix))
	if err != nil || len(key) < 24 || len(key) > 64 {
		return nil, errors.New("a signing secret is " + SecretPrefix + " followed by the base64 of 24 to 64 random bytes")
	}
	return key, nil
}

// SetSignature sets the Standard Webhooks headers of a request, with a signature for each secret.
func SetSignature(header http.Header, id string, at time.Time, body []byte, secrets ...Secret) {
	timestamp := strconv.FormatInt(at.Unix(), 10)
	signatures := make([]string, len(secrets))
	for i, secret := range secrets {
		signatures[i] = secret.sign(id, timestamp, body)
	}
	values := []string{id, timestamp, strings.Join(signatures, " ")}
	for i, name := range [...]string{IDHeader, TimestampHeader, SignatureHeader} {
		header[name] = values[i : i+1 : i+1]
	}
}

func (s Secret) sign(id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// MNSDigest returns the SHA-1 digest that the MNS scheme signs. The resource is the path and query
// as they stand on the request line.
func MNSDigest(method, resource string, header http.Header) []byte {
	digest := sha1.Sum(mnssign.StringToSign(method, header, resource)) //nolint:gosec // as above
	return digest[:]
}
