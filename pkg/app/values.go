package app

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"unicode"
)

// Word is a setting without the white space that a file or a shell may have put around it.
type Word string

// UnmarshalText implements encoding.TextUnmarshaler.
func (w *Word) UnmarshalText(text []byte) error {
	*w = Word(strings.TrimSpace(string(text)))
	return nil
}

// ErrEmpty refuses an empty flag. That is mostly an unset shell variable, and must not stand for
// everything or for the default.
var ErrEmpty = errors.New("it cannot be empty; give it a value, or leave it out")

// Scope is a Word that says which names may be changed, and so cannot be empty.
type Scope string

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Scope) UnmarshalText(text []byte) error {
	if *s = Scope(strings.TrimSpace(string(text))); *s == "" {
		return ErrEmpty
	}
	return nil
}

// Words is a list parted by commas or white space.
type Words []string

// UnmarshalText implements encoding.TextUnmarshaler. It appends, so that a flag may be repeated.
func (w *Words) UnmarshalText(text []byte) error {
	*w = append(*w, listItems(text)...)
	return nil
}

func listItems(text []byte) []string {
	return strings.FieldsFunc(string(text), func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

// Secret is a Word that is printed and logged as a mask. Convert it to a string to use it.
type Secret string

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Secret) UnmarshalText(text []byte) error { return (*Word)(s).UnmarshalText(text) }

// MarshalText implements encoding.TextMarshaler, which loggers use.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (Secret) String() string { return "[secret]" }

// GoString implements fmt.GoStringer.
func (s Secret) GoString() string { return s.String() }

// URL is an HTTP or HTTPS address that paths can be appended to.
type URL string

// UnmarshalText implements encoding.TextUnmarshaler.
func (u *URL) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(strings.TrimRight(strings.TrimSpace(string(text)), "/"))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" ||
		parsed.User != nil || strings.ContainsAny(string(text), "?#") {
		return errors.New("expected a URL such as https://mq.example.com, without a user, query or fragment")
	}
	*u = URL(parsed.String())
	return nil
}

// Prefixes is a list of networks and single addresses, parted by commas or white space.
type Prefixes []netip.Prefix

// UnmarshalText implements encoding.TextUnmarshaler. It appends, so that a flag may be repeated.
func (p *Prefixes) UnmarshalText(text []byte) error {
	for _, item := range listItems(text) {
		prefix, err := parsePrefix(item)
		if err != nil {
			return fmt.Errorf("%q is neither an IP address nor a network such as 10.0.0.0/8", item)
		}
		*p = append(*p, prefix)
	}
	return nil
}

func parsePrefix(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().Prefix(address.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	// Peers are compared as plain IPv4 addresses, which a mapped network would never contain.
	const mappedBits = 96
	if prefix.Addr().Is4In6() && prefix.Bits() >= mappedBits {
		return prefix.Addr().Unmap().Prefix(prefix.Bits() - mappedBits)
	}
	return prefix.Masked(), err
}
