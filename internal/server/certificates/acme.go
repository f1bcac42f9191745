package certificates

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/acme"
	"k8s.io/utils/ptr"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
)

const (
	// Let's Encrypt allows a host five failures an hour. These waits make four at most.
	firstHostWait   = 5 * time.Minute
	longestHostWait = 6 * time.Hour
	firstCAWait     = 10 * time.Second
	longestCAWait   = time.Hour
	// The hosts are looked at this often, which also follows the configuration.
	hostsInterval = time.Second
	maxProblems   = 20
)

// ACMEConfig says where certificates are ordered, and for what.
type ACMEConfig struct {
	// DirectoryURL is that of a CA which offers TLS-ALPN-01. ZeroSSL is reported not to.
	DirectoryURL    string
	Email, CacheDir string
	// Binding is nil for a CA that needs no external account.
	// It is sent only to register the account. Some CAs, such as Google Trust Services, accept a binding only once.
	Binding *acme.ExternalAccountBinding
	// Roots are for the directory. Nil means the system's.
	Roots *x509.CertPool
	// Files win for their names.
	Files  Set
	Logger *slog.Logger
}

// ACME orders certificates by TLS-ALPN-01 in the background, and renews them. No handshake causes an order.
// Replicas that share the cache and meet a new host at the same moment may each order a certificate for it.
type ACME struct {
	ACMEConfig
	cache cache
	// jitter keeps replicas that share the cache from renewing at the same moment.
	jitter float64
	// order is the exchange with the CA.
	order func(ctx context.Context, host string) (*tls.Certificate, error)

	// hosts is replaced, and never changed.
	hosts atomic.Pointer[map[string]host]
	// ca is set while the CA fails whatever the host.
	ca atomic.Pointer[failure]
}

// host is a name that is wanted.
type host struct {
	// certificate is nil until there is one.
	certificate *tls.Certificate
	renewAt     time.Time
	failure
}

// failure is the last order's, and when the next may be made.
type failure struct {
	err   error
	wait  time.Duration
	until time.Time
}

func (f failure) again(err error, first, longest time.Duration) failure {
	asked := askedWait(err)
	if asked > 0 {
		// The CA has put the order off. That is no failed validation, of which it allows few.
		first = firstCAWait
	}
	wait := max(min(max(2*f.wait, first), longest), asked)
	return failure{err, wait, time.Now().Add(wait)}
}

// askedWait returns the Retry-After of a CA that is busy, or zero. Only a rate limit is believed for longer than an hour.
func askedWait(err error) time.Duration {
	answer, ok := errors.AsType[*acme.Error](err)
	if !ok {
		return 0
	}
	if asked, limited := acme.RateLimit(answer); limited {
		return min(asked, 7*24*time.Hour)
	}
	if mayHitAllHosts(answer) {
		return min(retryAfter(answer.Header), longestCAWait)
	}
	return 0
}

// NewACME makes the cache and the account's key. It connects to nothing.
func NewACME(c ACMEConfig) (*ACME, error) {
	a := &ACME{ACMEConfig: c, cache: newCache(c.CacheDir, c.DirectoryURL), jitter: rand.Float64() / 10} //nolint:gosec // It only spreads load.
	a.cache.removeAbandoned()
	key, err := a.cache.accountKey()
	if err != nil {
		return nil, err
	}
	a.order = newAccount(c, key, a.cache).order
	a.hosts.Store(&map[string]host{})
	return a, nil
}

// CanOrder reports whether a public CA could validate a host.
func CanOrder(name string) bool {
	return !issuerurl.IsPrivate(name) && strings.Trim(name, "0123456789.") != "" && !strings.Contains("."+name+".", "..") &&
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-") == ""
}

// GetCertificate is as in tls.Config. It also answers the CA's challenges.
func (a *ACME) GetCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := strings.ToLower(hello.ServerName)
	switch h, wanted := (*a.hosts.Load())[name]; {
	case wanted && slices.Equal(hello.SupportedProtos, []string{acme.ALPNProto}):
		// It is in the cache, so that any replica that shares that can answer.
		return a.cache.load(name + challengeSuffix)
	case h.certificate != nil:
		return h.certificate, nil
	}
	return a.Files.GetCertificate(hello)
}

// Follow makes names the hosts that are served, with the certificates that the cache has. Call it before Run.
func (a *ACME) Follow(names []string) {
	before := *a.hosts.Load()
	next := map[string]host{}
	for _, name := range names {
		if _, done := next[name]; done || !CanOrder(name) || a.Files.Covers(name) {
			continue
		}
		// Another replica may have ordered it.
		next[name] = before[name]
		if !time.Now().Before(next[name].renewAt) {
			cached, err := a.cache.load(name)
			if err == nil && cached.Leaf.VerifyHostname(name) == nil && cached.Leaf.NotAfter.After(next[name].expiry()) {
				next[name] = host{certificate: cached, renewAt: a.renewalTime(cached.Leaf)}
			}
		}
	}
	a.hosts.Store(&next)
}

func (h host) expiry() time.Time {
	if h.certificate == nil {
		return time.Time{}
	}
	return h.certificate.Leaf.NotAfter
}

func (a *ACME) renewalTime(leaf *x509.Certificate) time.Time {
	return leaf.NotAfter.Add(-time.Duration(float64(leaf.NotAfter.Sub(leaf.NotBefore)/3) * (1 - a.jitter)))
}

// Run orders and renews, one host at a time, until ctx is done. names returns the hosts that are wanted now.
func (a *ACME) Run(ctx context.Context, names func() []string) {
	for ctx.Err() == nil {
		a.Follow(names())
		if name := a.due(); name != "" {
			a.renew(ctx, name)
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(hostsInterval):
		}
	}
}

// due returns a host that it is time to order for: the one that has waited longest, but a renewal before any first
// order, since a rate limit on new hosts must not let a certificate expire.
func (a *ACME) due() (first string) {
	hosts := *a.hosts.Load()
	now := time.Now()
	if ca := a.ca.Load(); ca != nil && now.Before(ca.until) {
		return ""
	}
	precedes := func(h, other host) bool {
		if renews := h.certificate != nil; renews != (other.certificate != nil) {
			return renews
		}
		return h.until.Before(other.until)
	}
	for name, h := range hosts {
		isDue := !now.Before(h.renewAt) && !now.Before(h.until)
		if isDue && (first == "" || precedes(h, hosts[first])) {
			first = name
		}
	}
	return first
}

func (a *ACME) renew(ctx context.Context, name string) {
	certificate, err := a.order(ctx, name)
	if ctx.Err() != nil {
		return
	}
	hosts := maps.Clone(*a.hosts.Load())
	defer a.hosts.Store(&hosts)
	h := hosts[name]
	earlier := ptr.Deref(a.ca.Swap(nil), failure{})
	_, reachedCA := errors.AsType[hostError](err)
	switch {
	case err == nil:
		h = a.keep(name, certificate)
	case reachedCA:
		h.failure = h.again(err, firstHostWait, longestHostWait)
		a.Logger.Error("the ACME CA issued no certificate", "host", name, "err", err, "next", h.until)
		if mayHitAllHosts(err) {
			// Its Retry-After may be for this host alone, so the others only slow down.
			withoutRetryAfter := errors.New(err.Error())
			a.ca.Store(new(earlier.again(withoutRetryAfter, firstCAWait, longestCAWait)))
		}
	default:
		ca := earlier.again(err, firstCAWait, longestCAWait)
		a.ca.Store(&ca)
		a.Logger.Error("the ACME CA can't be used", "directory", a.DirectoryURL, "err", err, "next", ca.until)
	}
	hosts[name] = h
}

// keep stores a new certificate, and returns the host that serves it.
func (a *ACME) keep(name string, certificate *tls.Certificate) host {
	h := host{certificate: certificate, renewAt: a.renewalTime(certificate.Leaf)}
	err := a.cache.store(name, certificate)
	// With a wrong clock a new certificate can seem due at once, and must not be ordered again and again.
	pause := min(certificate.Leaf.NotAfter.Sub(certificate.Leaf.NotBefore)/3, 48*time.Hour)
	h.until = time.Now().Add(pause)
	a.Logger.Info("got a certificate", "host", name, "expires", h.expiry())
	if err != nil {
		h.err = fmt.Errorf("it isn't stored, so a restart would order another: %w", err)
		a.Logger.Error("the new certificate is served, but could not be stored", "host", name, "err", h.err)
	}
	return h
}

// Problems says which hosts lack a valid certificate, and why orders fail.
func (a *ACME) Problems() (problems []error) {
	hosts := *a.hosts.Load()
	anyDue := slices.ContainsFunc(slices.Collect(maps.Values(hosts)), func(h host) bool { return !time.Now().Before(h.renewAt) })
	if ca := a.ca.Load(); ca != nil && anyDue {
		next := timestamp.Format(ca.until)
		problems = append(problems, fmt.Errorf("the CA at %s can't be used, and is tried again at %s: %w", a.DirectoryURL, next, ca.err))
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		switch h := hosts[name]; {
		case h.wait > 0:
			next := timestamp.Format(h.until)
			problems = append(problems, fmt.Errorf("the order for %s failed, and is tried again at %s: %w", name, next, h.err))
		case h.err != nil:
			problems = append(problems, fmt.Errorf("%s has a certificate, but %w", name, h.err))
		case time.Now().After(h.expiry()):
			problems = append(problems, fmt.Errorf("%s has no valid certificate yet", name))
		}
	}
	return problems[:min(len(problems), maxProblems)]
}

// Leaves returns the ordered certificates that are in use.
func (a *ACME) Leaves() (leaves []*x509.Certificate) {
	for _, h := range *a.hosts.Load() {
		if h.certificate != nil {
			leaves = append(leaves, h.certificate.Leaf)
		}
	}
	return leaves
}
