package endpoint

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

// minSecret is the shortest text that is hidden. Anything shorter would match ordinary words and
// status codes.
const minSecret = 6

// minPathToken is the shortest part of a path that is hidden by itself. Shorter ones are mostly words.
const minPathToken = 16

const (
	hidden = "[hidden]"
	// hiddenPath stands for the endpoint's path, which RevealPath puts back.
	hiddenPath = "[path]"
)

// Redact hides the subscription's credentials in text, which an endpoint may have echoed.
func Redact(sub *model.Subscription, text string) string {
	if text == "" {
		return ""
	}
	text, wasCut := strings.CutSuffix(text, transport.CutMark)
	path := pathOf(sub.Endpoint)
	for _, secret := range secretsOf(sub) {
		standIn := hidden
		if secret == path {
			standIn = hiddenPath
		}
		text = strings.ReplaceAll(text, secret, standIn)
		// The text may have been cut off in the middle of one.
		for n := min(len(secret)-1, len(text)); n >= minSecret; n-- {
			if start, found := strings.CutSuffix(text, secret[:n]); found {
				text = start + hidden
				break
			}
		}
	}
	if wasCut {
		text += transport.CutMark
	}
	return text
}

// RevealPath puts the path of an endpoint back into text that Redact returned, for a reader who may see it.
func RevealPath(endpoint, text string) string {
	if !strings.Contains(text, hiddenPath) {
		return text
	}
	return strings.ReplaceAll(text, hiddenPath, cmp.Or(pathOf(endpoint), hiddenPath))
}

func pathOf(endpoint string) string {
	to, err := url.Parse(strings.TrimSpace(endpoint))
	if err != nil {
		return ""
	}
	return to.EscapedPath()
}

// secretsOf returns the longest first, so that a part does not break up the whole.
func secretsOf(sub *model.Subscription) []string {
	secrets := []string{sub.Secret, sub.OldSecret}
	for _, value := range sub.Headers {
		_, token, _ := strings.Cut(value, " ")
		secrets = append(secrets, value, token)
	}
	if to, err := url.Parse(strings.TrimSpace(sub.Endpoint)); err == nil {
		// Some webhooks keep their token in the path, and only an admin may read that.
		secrets = append(secrets, to.Path, to.EscapedPath(), to.RawQuery)
		for part := range strings.SplitSeq(to.Path+"/"+to.EscapedPath(), "/") {
			if len(part) >= minPathToken {
				secrets = append(secrets, part)
			}
		}
		for _, values := range to.Query() {
			for _, value := range values {
				secrets = append(secrets, value, url.QueryEscape(value))
			}
		}
		if to.User != nil {
			password, _ := to.User.Password()
			secrets = append(secrets, to.User.Username(), password,
				base64.StdEncoding.EncodeToString([]byte(to.User.Username()+":"+password)))
		}
	}
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < minSecret })
	slices.SortFunc(secrets, func(p, b string) int { return cmp.Compare(len(b), len(p)) })
	return secrets
}
