// Package doctor checks an issuer as relying parties see it, and says how to fix what is wrong.
//
// Call [Examine]. What stops verification is a failure, and what only troubles some parties is a warning.
package doctor

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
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

// Status is the outcome of a check.
type Status string

// The outcomes. A check is skipped only after another has failed.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Fail Status = "fail"
	Skip Status = "skip"
)

// Finding is the result of one check. Its text is safe to print.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is set for each warning and failure.
	Fix string `json:"fix,omitempty"`
}

// Report is the findings in the order of a relying party's steps.
type Report struct {
	Issuer string `json:"issuer"`
	// TokenIssuer is set if Issuer is the url of an entry that has one.
	TokenIssuer string    `json:"tokenIssuer,omitempty"`
	Failures    int       `json:"failures"`
	Warnings    int       `json:"warnings"`
	Findings    []Finding `json:"findings"`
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

func (e *exam) ok(check, format string, args ...any) {
	e.add(Finding{check, OK, fmt.Sprintf(format, args...), ""})
}

func (e *exam) warn(check, fix, format string, args ...any) {
	e.report.Warnings++
	e.add(Finding{check, Warn, fmt.Sprintf(format, args...), fix})
}

func (e *exam) fail(check, fix, format string, args ...any) {
	e.report.Failures++
	e.add(Finding{check, Fail, fmt.Sprintf(format, args...), fix})
}

func (e *exam) skipWithoutKeys(check string) {
	e.add(Finding{check, Skip, "the rest needs the published keys", ""})
}

// faults counts what has been found wrong, so that a check can tell whether it added to that.
func (e *exam) faults() int { return e.report.Failures + e.report.Warnings }

// safe escapes and bounds remote text.
func safe(s string) string { return sanitize.Escape(sanitize.Redact(fmt.Sprintf("%.2000s", s))) }

// add is the one way into the findings, so all their text is safe.
func (e *exam) add(finding Finding) {
	finding.Detail, finding.Fix = safe(finding.Detail), safe(finding.Fix)
	e.report.Findings = append(e.report.Findings, finding)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Summary gives the numbers of failures and warnings in words.
func (r Report) Summary() string {
	return count(r.Failures, "failure") + ", " + count(r.Warnings, "warning")
}
