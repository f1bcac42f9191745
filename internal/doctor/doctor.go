// Package doctor checks an issuer as relying parties see it, and says how to fix what is wrong.
//
// Call [Examine]. What stops verification is a failure, and what only troubles some parties is a warning.
package doctor

import (
	"context"
	"net/url"
	"slices"
	"time"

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

// exam is one run. What couldn't be had stays nil.
type exam struct {
	Options
	issuer string
	// tokenIssuer is what the document names, if issuer is the url of an entry that has one.
	tokenIssuer string
	now         time.Time
	report      Report

	discovery, jwks *document
	metadata        *relyingparty.Metadata
	fields          members // Of the discovery document.
	keys            *keySet
	token           *token.JWT
	// resolved holds, for each host name that led only to private addresses, one of them.
	resolved map[string]string
}

// Examine runs every check that the options and the issuer's answers allow.
func Examine(ctx context.Context, options Options) Report {
	e := &exam{Options: options, issuer: options.Client.Config().Issuer, now: time.Now(), resolved: map[string]string{}}
	e.report.Issuer = e.issuer
	e.walk(ctx)
	e.report.TokenIssuer = safe(e.tokenIssuer)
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

// walk goes from the issuer to its keys, and stops where a relying party would have nothing to go on.
func (e *exam) walk(ctx context.Context) {
	address, err := url.Parse(e.Client.Config().DiscoveryURL)
	if err != nil {
		e.fail("discovery", "correct the URL", "%v", err)
		return
	}
	e.discovery = e.fetch(ctx, "discovery", address)
	if e.discovery == nil || !e.checkMetadata() {
		return
	}
	address, err = relyingparty.ParseJWKSURI(e.metadata.JWKSURI)
	if err != nil {
		e.fail("jwks_uri", fixJWKSURI, "the document's jwks_uri %v", err)
		return
	}
	// Whether a name is private shows when it is resolved, but the finding belongs before the fetch's.
	before := len(e.report.Findings)
	e.jwks = e.fetch(ctx, "jwks", address)
	fetched := slices.Clone(e.report.Findings[before:])
	e.report.Findings = e.report.Findings[:before]
	e.checkJWKSURI(address)
	e.report.Findings = append(e.report.Findings, fetched...)
	if e.jwks == nil || !e.checkKeys() {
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
