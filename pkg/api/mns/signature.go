package mns

import (
	"context"
	"crypto/hmac"
	"crypto/md5" //nolint:gosec // the protocol's digest
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
)

const maxClockSkew = 15 * time.Minute

// v4KeyPrefixes holds the V4 schemes. The second is that of private-cloud builds of the Java SDK.
var v4KeyPrefixes = map[string]string{"MNS4-HMAC-SHA256": "aliyun_v4", "APSARA-MNS4-HMAC-SHA256": "apsara_v4"}

// authorization is the header of that name. Scope is empty for V2.
type authorization struct {
	scheme, keyID, signature string
	// scope is the day, the region, the service and a terminator.
	scope []string
}

// authenticate never waits for a stranger's body.
func authenticate(ctx context.Context, keys *auth.Keys, r *http.Request) (model.Caller, error) {
	claim, err := parseAuthorization(r.Header.Get("Authorization"))
	if err != nil {
		return model.Caller{}, err
	}
	date, err := checkDate(mnssign.Date(r.Header))
	if err != nil {
		return model.Caller{}, err
	}
	if r.Header.Get("X-Mns-Version") == "" {
		return model.Caller{}, missingVersion.errorf("the request needs the header x-mns-version: %s", mnssign.Version)
	}
	key, err := keys.Find(ctx, claim.keyID)
	if err != nil {
		return model.Caller{}, err
	}
	err = claim.verify(r, date, key.Secret)
	if err != nil && claim.signsLostDigest(r, date, key.Secret) {
		err = nil
	}
	return key.Caller, err
}

// signsLostDigest reports whether the signature holds with the Content-MD5 that a front may have
// dropped. Only a request on Lambda has GetBody: its body came with the event, so reading it waits for nobody.
func (a *authorization) signsLostDigest(r *http.Request, date time.Time, secret string) bool {
	if r.GetBody == nil || r.Header.Get("Content-Md5") != "" {
		return false
	}
	digest := md5.New() //nolint:gosec // the protocol's digest
	body, err := r.GetBody()
	if err == nil {
		_, err = io.Copy(digest, body)
	}
	sum, restored := digest.Sum(nil), r.Clone(r.Context())
	return err == nil && slices.ContainsFunc([][]byte{hex.AppendEncode(nil, sum), sum}, func(form []byte) bool {
		restored.Header.Set("Content-Md5", base64.StdEncoding.EncodeToString(form))
		return a.verify(restored, date, secret) == nil
	})
}

func parseAuthorization(header string) (a authorization, err error) {
	if header == "" {
		return a, missingAuthorization.errorf("the request has no Authorization header")
	}
	var credentials string
	a.scheme, credentials, _ = strings.Cut(header, " ")
	if a.scheme == "MNS" {
		a.keyID, a.signature, _ = strings.Cut(credentials, ":")
	} else if prefix, known := v4KeyPrefixes[a.scheme]; known {
		credential, signature, _ := strings.Cut(credentials, ",")
		credential, hasCredential := strings.CutPrefix(credential, "Credential=")
		signature, hasSignature := strings.CutPrefix(strings.TrimSpace(signature), "Signature=")
		parts := strings.SplitN(credential, "/", 5)
		if hasCredential && hasSignature && len(parts) == 5 && parts[3] == "mns" && parts[4] == prefix+"_request" {
			a.keyID, a.scope, a.signature = parts[0], parts[1:], signature
		}
	}
	if a.keyID == "" || a.signature == "" {
		return a, invalidAuthorization.errorf(`the Authorization header must be "MNS {key id}:{signature}" or ` +
			`"MNS4-HMAC-SHA256 Credential={key id}/{day}/{region}/mns/aliyun_v4_request,Signature={signature}"`)
	}
	return a, nil
}

func checkDate(header string) (time.Time, error) {
	if header == "" {
		return time.Time{}, missingDate.errorf("the request has no Date or x-mns-date header")
	}
	date, err := http.ParseTime(header)
	if err != nil {
		return date, invalidDate.errorf("the date must look like %q, not %.64q", http.TimeFormat, header)
	}
	if now := time.Now(); now.Sub(date).Abs() > maxClockSkew {
		return date, timeExpired.errorf("the request's date is more than %.0f minutes from the server's, which is %s",
			maxClockSkew.Minutes(), now.UTC().Format(http.TimeFormat))
	}
	return date, nil
}

func (a *authorization) verify(r *http.Request, date time.Time, secret string) (err error) {
	var text []byte
	var want string
	if a.scope == nil {
		text = mnssign.StringToSign(r.Method, r.Header, resource(r))
		want = mnssign.V2(secret, text)
	} else {
		// The day is the request's own, so that a key derived for one day signs for no other.
		a.scope[0] = date.UTC().Format("20060102")
		if text, err = a.v4StringToSign(r, date); err != nil {
			return err
		}
		want = a.v4Signature(secret, text)
	}
	if !hmac.Equal([]byte(a.signature), []byte(want)) {
		return signatureMismatch.errorf("the secret is wrong, or the request changed on its way; the server signed %.2000q", text)
	}
	return nil
}

func (a *authorization) v4StringToSign(r *http.Request, date time.Time) ([]byte, error) {
	path, query, _ := strings.Cut(resource(r), "?")
	pairs := map[string]string{}
	err := eachParameter(query, func(key, value string) error {
		key = escapeV4(strings.ToLower(key))
		if _, repeated := pairs[key]; repeated {
			return invalidQuery.errorf("%.40s is given twice", key)
		}
		pairs[key] = strings.TrimSuffix(key+"="+escapeV4(value), "=")
		return nil
	})
	sorted := slices.Sorted(maps.Keys(pairs))
	for i, key := range sorted {
		sorted[i] = pairs[key]
	}
	start := strings.Join([]string{
		a.scheme, date.UTC().Format("20060102T150405Z"), strings.Join(a.scope, "/"),
		r.Method, strings.ReplaceAll(escapeV4(path), "%2F", "/"), strings.Join(sorted, "&"), "",
	}, "\n")
	return append(mnssign.AppendHeaders([]byte(start), r.Header, "Content-Md5", "Content-Type"), '\n'), err
}

func (a *authorization) v4Signature(secret string, text []byte) string {
	key := []byte(v4KeyPrefixes[a.scheme] + secret)
	for _, part := range a.scope {
		key = hmacSHA256(key, []byte(part))
	}
	return hex.EncodeToString(hmacSHA256(key, text))
}

func hmacSHA256(key, text []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(text)
	return mac.Sum(nil)
}

// escapeV4 escapes all but the unreserved characters of RFC 3986.
func escapeV4(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
