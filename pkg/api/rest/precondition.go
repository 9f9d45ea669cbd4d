package rest

import (
	"regexp"
	"strings"
	"sync"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
)

const (
	ifMatch     = "If-Match"
	ifNoneMatch = "If-None-Match"
)

// versioned is an answer that has an ETag.
type versioned interface{ ETag() string }

// firstETag matches the start of a list of entity tags, as RFC 9110 defines them.
var firstETag = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(W/)?"([^"\x00-\x20\x7f]*)"[ \t]*(?:,[ \t,]*|$)`)
})

// putMode reads a PUT's precondition.
func (c *call) putMode() (broker.PutMode, error) {
	// A header that is there but empty, as from an unset variable, must not mean "whatever it is now".
	matching, others := c.Header.Values(ifMatch), c.Header.Values(ifNoneMatch)
	match, noneMatch := strings.Join(matching, ","), strings.Join(others, ",")
	switch {
	case matching != nil && others != nil:
		return broker.Upsert, invalid("give either %s or %s, not both", ifMatch, ifNoneMatch)
	case match == "*":
		return broker.Update, nil
	case noneMatch == "*":
		return broker.Create, nil
	case matching != nil:
		strong, _, err := parseETags(ifMatch, match)
		return resource.IfVersion(strong...), err
	case others != nil:
		strong, weak, err := parseETags(ifNoneMatch, noneMatch)
		return resource.UnlessVersion(append(strong, weak...)...), err
	}
	return broker.Upsert, nil
}

func parseETags(header, list string) (strong, weak []string, err error) {
	for rest := strings.TrimLeft(list, " \t,"); rest != "" || strong == nil && weak == nil; {
		tag := firstETag().FindStringSubmatch(rest)
		switch {
		case tag == nil:
			return nil, nil, invalid(`%s must be * or ETags in their double quotes, such as "1f3a", but is: %.100s`, header, list)
		case tag[1] == "":
			strong = append(strong, tag[2])
		default:
			weak = append(weak, tag[2])
		}
		rest = rest[len(tag[0]):]
	}
	return strong, weak, nil
}

// refuseIfMatch keeps a caller from relying on a condition that the route would ignore.
func (c *call) refuseIfMatch() error {
	if given := c.Header.Values(ifMatch); given != nil && given[0] != "*" {
		return invalid("only the PUT of a resource takes an ETag in %s", ifMatch)
	}
	return nil
}
