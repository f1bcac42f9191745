// Package review answers whether a token is good, for proxies and for TokenReview clients, from the keys that a
// fleet has in memory. Call [New], give it policies with [Reviewer.Apply], and serve it.
package review

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// result is the outcome of a request, and a metric's label.
type result string

const (
	allowed         result = "allowed"
	unauthenticated result = "unauthenticated"
	forbidden       result = "forbidden"
	unavailable     result = "unavailable"
	badRequest      result = "bad_request"
)

var errNoRule = errors.New("no rule of the policy allows the caller")

// Issuers is what rules can name.
type Issuers interface {
	// FirstURL returns the first URL of the issuer that has url among its URLs, or "" if none has.
	FirstURL(url issuerurl.Address) issuerurl.Address
	Templates() []*config.Issuer
}

// Fleet is where a Reviewer finds a token's issuer.
type Fleet interface {
	Issuers
	Signer(iss issuerurl.Iss, keyID string) (_ fleet.Signer, found bool)
}

// Reviewer is the handler of the review listener.
type Reviewer struct {
	issuers Fleet
	checker *token.Checker
	parsed  *token.ParsedKeys
	logger  *slog.Logger
	reviews *prometheus.CounterVec
	current atomic.Pointer[snapshot]
}

// snapshot is the policies in force. Nothing changes it.
type snapshot struct {
	policies map[string]*policy
	// err is why the last edit isn't applied in full.
	err error
}

type policy struct {
	config.Policy
	rules   rules
	counter map[result]prometheus.Counter
}

// New returns a Reviewer with no policies.
func New(issuers Fleet, logger *slog.Logger) *Reviewer {
	r := &Reviewer{
		issuers: issuers,
		checker: token.NewChecker(),
		parsed:  token.NewParsedKeys(),
		logger:  logger,
		reviews: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "issuer_discovery_reviews_total",
			Help: "Reviews by result: allowed, unauthenticated, forbidden, unavailable or bad_request.",
		}, []string{"policy", "result"}),
	}
	r.current.Store(&snapshot{})
	return r
}

// Apply replaces the policies. err has the faults of the edit that they come from, for the status. Call it once at a time.
func (r *Reviewer) Apply(policies []config.Policy, err error) {
	before := r.current.Load()
	next := &snapshot{policies: map[string]*policy{}, err: err}
	for _, described := range policies {
		p := &policy{Policy: described, rules: newRules(described.Allow), counter: map[result]prometheus.Counter{}}
		for _, outcome := range []result{allowed, unauthenticated, forbidden, unavailable, badRequest} {
			p.counter[outcome] = r.reviews.WithLabelValues(p.Name, string(outcome))
		}
		next.policies[p.Name] = p
	}
	r.current.Store(next)
	for name, p := range before.policies {
		if next.policies[name] != nil {
			continue
		}
		// DeletePartialMatch would look at every series for each policy.
		for outcome := range p.counter {
			r.reviews.DeleteLabelValues(name, string(outcome))
		}
	}
}

// verdict is the answer about one token.
type verdict struct {
	result result
	// reason is for the caller and the access log, and so repeats nothing that a token claims.
	reason error

	// user and issuer are set if the token has verified. An allowed user and its groups have the rule's prefix.
	user   *user.DefaultInfo
	issuer issuerurl.Address

	// The rest is set if the caller is allowed.
	claims    *token.Claims
	audiences []string
}

// review asks the fleet and the policy anew each time, so that no yes outlasts its key or its rule.
func (r *Reviewer) review(ctx context.Context, p *policy, rawToken string, audiences []string) verdict {
	var signer fleet.Signer
	keysOf := func(iss issuerurl.Iss, keyID string) (token.Keys, error) {
		var found bool
		signer, found = r.issuers.Signer(iss, keyID)
		switch {
		case found && signer.Ready:
			return token.KeySet{Set: signer.Keys, Parsed: r.parsed}, nil
		case found && p.rules.mayAllow(signer):
			return nil, token.ErrUnavailable
		}
		const expected = "one of the policy's issuers that this server has"
		return nil, &token.Refusal{Reason: token.ErrIssuer, Found: token.Quote(string(iss)), Expected: expected}
	}
	claims, err := r.checker.Check(ctx, rawToken, keysOf, token.Expected{Audiences: audiences, MaxLifetime: p.MaxTokenLifetime})
	if err != nil {
		r.logger.DebugContext(ctx, "refused a token", "policy", p.Name, "err", err)
		if refusal, ok := errors.AsType[*token.Refusal](err); ok {
			return verdict{result: unauthenticated, reason: refusal.Reason}
		}
		return verdict{result: unavailable, reason: token.ErrUnavailable}
	}
	who := token.User(claims)
	granted, ok := p.rules.allow(signer, serviceAccount{claims.Kubernetes.Namespace, claims.Kubernetes.ServiceAccount.Name})
	if !ok {
		r.logger.DebugContext(ctx, "refused a caller that no rule allows", "policy", p.Name, "issuer", signer.URLs[0], "user", who.Name)
		return verdict{result: forbidden, reason: errNoRule, user: who, issuer: signer.URLs[0]}
	}
	who.Name = granted.usernamePrefix + who.Name
	for n, group := range who.Groups {
		who.Groups[n] = granted.usernamePrefix + group
	}
	return verdict{result: allowed, claims: claims, user: who, issuer: granted.issuer, audiences: intersect(audiences, claims.Audience)}
}

// intersect keeps the order of the first list, as kube-apiserver keeps that of the request.
func intersect(first, second []string) []string {
	return slices.DeleteFunc(slices.Clone(first), func(item string) bool { return !slices.Contains(second, item) })
}
