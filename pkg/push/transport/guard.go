package transport

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"code.dny.dev/ssrf"
)

const (
	dialTimeout = 30 * time.Second
	// nextAddressAfter leaves time, within the default push timeout, to try a host's other addresses.
	nextAddressAfter = 2 * time.Second
)

// nat64 holds IPv6 addresses that a gateway turns into the IPv4 address in their last four bytes.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// Resolver looks up a host's addresses, as *net.Resolver does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// DialFunc opens a connection.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Guard keeps pushes away from addresses that are not public. The zero value allows no exception
// and uses the system's network.
type Guard struct {
	Allowed []netip.Prefix
	// Refusal, unless empty, is all that is said of a refused address, to one who is not the operator.
	Refusal  string
	Resolver Resolver
	// Dial is only given addresses that passed the check.
	Dial DialFunc
}

// Check returns an error unless the address is public or allowed.
func (g *Guard) Check(address netip.Addr) error {
	plain := address.WithZone("").Unmap()
	if nat64.Contains(plain) {
		plain = netip.AddrFrom4([4]byte(plain.AsSlice()[12:]))
	}
	within := func(prefixes []netip.Prefix) bool {
		return slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(plain) })
	}
	public := plain.Is4() && !within(ssrf.IPv4DeniedPrefixes) ||
		ssrf.IPv6GlobalUnicast.Contains(plain) && !within(ssrf.IPv6DeniedPrefixes)
	if public || within(g.Allowed) {
		return nil
	}
	if g.Refusal != "" {
		return Failf(Unavailable, "%s", g.Refusal)
	}
	return Failf(Unavailable, "%s is not a public address; the server's --allow-endpoints (KURIR_ALLOW_ENDPOINTS) can allow it", plain)
}

// CheckHost returns an error if the host has addresses and none passes Check. A name that does not
// resolve may yet come to, and is checked when it is dialled.
func (g *Guard) CheckHost(ctx context.Context, host string) error {
	ctx, cancel := context.WithTimeout(ctx, nextAddressAfter)
	defer cancel()
	_, err := g.resolve(ctx, host)
	if refusal, refused := errors.AsType[*Failure](err); refused {
		return refusal
	}
	return nil
}

// DialContext connects to the first of the host's addresses that passes the check and answers. It
// dials the very address that it checked, so a DNS answer that changes gains nothing.
func (g *Guard) DialContext(ctx context.Context, network, hostPort string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	addresses, err := g.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	dial := g.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	var first error
	for i, address := range addresses {
		patience := nextAddressAfter
		if i == len(addresses)-1 {
			patience = dialTimeout
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		conn, err := dial(ctx, network, net.JoinHostPort(address.Unmap().String(), port))
		cancel()
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// resolve returns the host's addresses that pass the check: at least one, or an error.
func (g *Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{literal}, g.Check(literal)
	}
	found, err := cmp.Or[Resolver](g.Resolver, net.DefaultResolver).LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	err = &net.DNSError{Name: host, IsNotFound: true}
	var passed []netip.Addr
	for _, address := range found {
		if err = g.Check(address); err == nil {
			passed = append(passed, address)
		}
	}
	if len(passed) == 0 {
		return nil, err
	}
	return passed, nil
}
