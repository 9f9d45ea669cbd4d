package topology

import (
	"regexp"
	"slices"
	"strings"
)

var (
	urlParts     = regexp.MustCompile(`(?s)^([^:/?]+://[^/?]*)([^?]*)(?:\?(.*))?$`)
	alphanumeric = regexp.MustCompile(`[A-Za-z0-9]+`)
	// ordinary matches what people name things: something short, a number, a word in capitals, or
	// words in lower or camel case. A version may follow a word.
	ordinary = regexp.MustCompile(`^(.{1,4}|[0-9]{1,11}|([A-Z]{1,15}|[A-Z]?[a-z]{2,19}([A-Z][a-z]{2,19})*[A-Z]{0,3})[0-9]{0,2})$`)
)

// maskTokens hides what may be a secret in a URL: each segment of the path that looks random, as in
// a Slack webhook, and every value in the query.
func maskTokens(endpoint string) string {
	parts := urlParts.FindStringSubmatch(endpoint)
	if parts == nil {
		return endpoint
	}
	origin, path, query := parts[1], parts[2], parts[3]
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if looksRandom(segment) {
			segments[i] = keptPassword
		}
	}
	masked := origin + strings.Join(segments, "/")
	if query == "" {
		return masked + endpoint[len(origin)+len(path):]
	}
	return masked + "?" + maskQuery(query)
}

func looksRandom(segment string) bool {
	return slices.ContainsFunc(alphanumeric.FindAllString(segment, -1), func(run string) bool { return !ordinary.MatchString(run) })
}

// maskQuery also hides a name that has no value, since that may be the token.
func maskQuery(query string) string {
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		pairs[i] = keptPassword
		// Base64 without a name may end in =.
		if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" {
			pairs[i] = name + "=" + keptPassword
		}
	}
	return strings.Join(pairs, "&")
}

func hasMaskedToken(endpoint string) bool {
	parts := urlParts.FindStringSubmatch(endpoint)
	if parts == nil {
		return false
	}
	return slices.Contains(strings.Split(parts[2], "/"), keptPassword) ||
		slices.ContainsFunc(strings.Split(parts[3], "&"), func(pair string) bool {
			return pair == keptPassword || strings.HasSuffix(pair, "="+keptPassword)
		})
}
