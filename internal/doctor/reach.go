package doctor

import (
	"context"
	"net"
	"net/http/httptrace"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
)

const fixJWKSURI = "set --service-account-jwks-uri to an https address that relying parties can reach"

// checkJWKSURI fails a private jwks_uri if relying parties come from the internet.
func (e *exam) checkJWKSURI(address *url.URL) {
	shown := relyingparty.Shown(address.String())
	private := e.whyPrivate(address.Hostname())
	cloud := slices.IndexFunc(e.Parties, func(party Party) bool { return party.cloud })
	switch {
	case private == "":
		e.ok("jwks_uri", "%s", shown)
	case cloud >= 0 && e.tokenIssuer == "":
		e.fail("jwks_uri", fixJWKSURI, "%s %s, out of %s's reach", shown, private, e.Parties[cloud].title)
	case e.whyPrivate(e.issuerURL().Hostname()) == "":
		e.fail("jwks_uri", fixJWKSURI, "%s %s, but the issuer is public", shown, private)
	default:
		e.ok("jwks_uri", "%s %s, and the issuer is private too", shown, private)
	}
}

// checkReach reports whether a cloud can fetch the discovery document from the internet.
func (e *exam) checkReach(party Party) {
	if private := e.whyPrivate(e.issuerURL().Hostname()); private != "" {
		e.fail(party.name, "make a public https URL the first --service-account-issuer, and publish the documents there",
			"the issuer %s, out of %s's reach", private, party.title)
	} else if !e.discoversUnderIssuer() {
		e.warn(party.name, "run doctor again without --discovery-url",
			"%s reads %s, which was not checked", party.title, route.Join(e.issuer, route.ConfigurationPath))
	}
}

// discoversUnderIssuer reports whether the discovery document is read where a relying party would look for it.
func (e *exam) discoversUnderIssuer() bool {
	return e.Client.Config().DiscoveryURL == route.Join(e.issuer, route.ConfigurationPath)
}

// whyPrivate says why the internet can't reach host, or returns "".
func (e *exam) whyPrivate(host string) string {
	if issuerurl.IsPrivate(host) {
		return "is private"
	}
	if ip := e.privateIPs[host]; ip != "" {
		return "resolves here to the private address " + ip
	}
	return ""
}

// watchDNS traces the requests made with the returned context. If host resolves only to private addresses, it stores the first.
func watchDNS(ctx context.Context, host string) (context.Context, *atomic.Pointer[string]) {
	var private atomic.Pointer[string]
	// Behind a proxy, it is the proxy's name that is resolved.
	var ours atomic.Bool
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		DNSStart: func(info httptrace.DNSStartInfo) { ours.Store(info.Host == host) },
		DNSDone: func(info httptrace.DNSDoneInfo) {
			public := func(a net.IPAddr) bool { return !issuerurl.IsPrivate(a.String()) }
			if ours.Load() && len(info.Addrs) > 0 && !slices.ContainsFunc(info.Addrs, public) {
				private.Store(new(info.Addrs[0].String()))
			}
		},
	}), &private
}
