// Package doctor checks an issuer as relying parties see it, and says how to fix what is wrong.
//
// Call [Examine] for a full report, or [Inspect] for documents that have been fetched already.
//
// # Adding a check
//
// A check is a method of exam, which holds the options and all that has been fetched so far. checkCaching in headers.go
// is a short one to copy.
//
//  1. Write the method in the file for its subject: certificate.go, metadata.go, keys.go, headers.go, token.go, cluster.go.
//  2. Report with e.fail if tokens won't verify, with e.warn if only some relying parties are troubled, and else with e.ok.
//     Each takes the check's name first, and the first two then take the fix. They make remote text safe to print.
//  3. Call the method from checkIssuer, after the step that fetches what it reads. If it depends on an option, as those of
//     a token or a cluster do, call it from [Examine]; e.keys may be nil there. Findings are reported in the order of the calls.
//  4. Add a row to a table in doctor_test.go, which breaks a sound issuer and names the findings to expect. The sound issuer is
//     test/fakeissuer, which must pass the new check. test/integration/doctor_command_test.go counts the findings about real ones.
//  5. List the check in docs/doctor.md and CHANGELOG.md.
//
// To add a relying party, add an entry to parties in party.go. Checks that only it needs go in party_limits.go.
package doctor

import (
	"context"
	"net/url"
	"time"

	"github.com/go-jose/go-jose/v4/json"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Options say what to check. Only Client is required.
type Options struct {
	Client *relyingparty.Client
	// Token is checked against the published keys. It is sent nowhere.
	Token string
	// Audience, if set, is the one that the relying party wants Token to have.
	Audience string
	// Cluster gives the keys and the issuer that ought to be published.
	Cluster jwks.Source
	Parties []Party
}

// exam is one run of the checks.
type exam struct {
	Options
	issuer string
	now    time.Time
	report Report

	// The checks fill in the rest as they go. Each stays empty if it couldn't be fetched or parsed.
	discovery       *document
	metadata        *relyingparty.Metadata
	discoveryFields map[string]json.RawMessage
	// tokenIssuer is the issuer that the discovery document names, if its entry has a tokenIssuer apart from its url.
	tokenIssuer string
	jwks        *document
	keys        *keySet
	token       *token.JWT
	// privateIPs has one address for each host name that resolved only to private addresses.
	privateIPs map[string]string
}

// Examine runs every check that the options and the issuer's answers allow.
func Examine(ctx context.Context, options Options) Report {
	issuer := options.Client.Config().Issuer
	e := &exam{
		Options:    options,
		issuer:     issuer,
		now:        time.Now(),
		report:     Report{Issuer: issuer},
		privateIPs: map[string]string{},
	}
	e.checkIssuer(ctx)
	e.report.TokenIssuer = printable(e.tokenIssuer)
	if e.Token != "" {
		e.checkToken()
	}
	if e.Cluster != nil {
		e.checkCluster(ctx)
	}
	for _, party := range e.Parties {
		e.checkParty(ctx, party)
	}
	return e.report
}

// checkIssuer takes a relying party's steps from the issuer to its keys, and stops where that party would have to.
func (e *exam) checkIssuer(ctx context.Context) {
	address, err := url.Parse(e.Client.Config().DiscoveryURL)
	if err != nil {
		e.fail("discovery", "correct the URL", "%v", err)
		return
	}
	e.discovery = e.checkAnswer(ctx, "discovery", e.get(ctx, address))
	if e.discovery == nil {
		return
	}
	if readable := e.checkMetadata(); !readable {
		return
	}

	address, err = relyingparty.ParseJWKSURI(e.metadata.JWKSURI)
	if err != nil {
		e.fail("jwks_uri", fixJWKSURI, "the document's jwks_uri %v", err)
		return
	}
	// The request comes first, because it shows whether the name resolves to a private address.
	answer := e.get(ctx, address)
	e.checkJWKSURI(address)
	e.jwks = e.checkAnswer(ctx, "jwks", answer)
	if e.jwks == nil {
		return
	}
	if readable := e.checkKeys(); !readable {
		return
	}

	e.checkAlgorithms()
	e.checkReplicas(ctx)
	e.checkMediaTypes()
	e.checkRequests(ctx)
	e.checkCaching()
}

func (e *exam) issuerURL() *url.URL {
	parsed, _ := url.Parse(e.issuer) // The client has checked it.
	return parsed
}
