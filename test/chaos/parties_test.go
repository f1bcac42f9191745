//go:build linux

package chaos

import (
	"context"
	"crypto"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// relyingParties cache nothing, so that a wrong answer is seen even if it is soon corrected.
type relyingParties struct {
	truth          *truth
	transports     []*http.Transport
	working        sync.RWMutex
	stop           func()
	checks, tokens atomic.Int64
}

// startRelyingParties gives each replica one that makes a connection for each request, and one that
// keeps an HTTP/2 connection. Each asks for the rotating issuer, and for the other URLs in turn.
func (w *world) startRelyingParties() *relyingParties {
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	p := &relyingParties{truth: &w.truth, stop: func() {
		cancel()
		running.Wait()
	}}
	urls := []string{issuer}
	if w.configFile != "" {
		urls = nil
		for _, url := range append(tenantURLs(), issuerAlias, visitorURL) {
			urls = append(urls, issuer, url)
		}
	}
	for _, r := range w.replicas() {
		transport := &http.Transport{
			DialContext: harness.Hosts{"*": r.address}.DialContext, TLSClientConfig: &tls.Config{RootCAs: w.ca.Pool()}, ForceAttemptHTTP2: true,
		}
		p.transports = append(p.transports, transport)
		lasting := w.ca.Client(r.address)
		lasting.Transport = transport
		// Handshakes would take most of the processor if both asked as often.
		pauses := map[*http.Client]time.Duration{w.client(r): 100 * time.Millisecond, w.asCaller(lasting): 15 * time.Millisecond}
		for client, pause := range pauses {
			running.Go(func() {
				for n := 0; ctx.Err() == nil; n++ {
					url := urls[n%len(urls)]
					if err := p.check(r, client, url); err != nil {
						w.t.Errorf("%s, at the %s: %v", url, r.name, err)
						return
					}
					time.Sleep(pause)
				}
			})
		}
	}
	return p
}

func (p *relyingParties) whilePaused(do func()) {
	p.working.Lock()
	defer p.working.Unlock()
	for _, transport := range p.transports {
		transport.CloseIdleConnections()
	}
	do()
}

// check lets a replica that is stopping or starting give no answer, but never a wrong one. It holds the
// answer to what was true from before the request until after it.
func (p *relyingParties) check(r *replica, client *http.Client, url string) error {
	p.working.RLock()
	defer p.working.RUnlock()
	term := r.term.Load()
	before := p.truth.now(url)
	configuration, err := harness.Fetch(client, http.MethodGet, url+route.ConfigurationPath)
	last := configuration
	if err == nil && last.Code == http.StatusOK {
		last, err = harness.Fetch(client, http.MethodGet, url+route.JWKSPath)
	}
	after := p.truth.now(url)
	up := term%2 == 1 && term == r.term.Load()
	owed := before.tokens
	maps.DeleteFunc(owed, func(id, token string) bool { return after.tokens[id] != token })
	switch unavailable := last.Code == http.StatusServiceUnavailable; {
	case after.late || after.lateWrites != before.lateWrites, !up && (err != nil || unavailable):
		return nil
	case err != nil:
		return fmt.Errorf("a valid token is refused, for want of an answer: %w", err)
	case len(owed) == 0 && (unavailable || last.Code == http.StatusNotFound):
		return nil
	case last.Code != http.StatusOK:
		return fmt.Errorf("a valid token is refused, because the answer is %d", last.Code)
	}
	algorithms, keys, err := parseDocuments(url, configuration.Body, last.Body)
	if err != nil {
		return fmt.Errorf("a torn or empty document: %w\n%s\n%s", err, configuration.Body, last.Body)
	}
	p.checks.Add(1)
	return errors.Join(p.checkServed(keys, before), p.verify(url, owed, algorithms, keys))
}

func parseDocuments(url, configuration, jwks string) (algorithms []string, keys jose.JSONWebKeySet, err error) {
	var metadata oidc.ProviderConfig
	err = errors.Join(json.Unmarshal([]byte(configuration), &metadata), json.Unmarshal([]byte(jwks), &keys))
	misnamed := metadata.IssuerURL != url || metadata.JWKSURL != url+route.JWKSPath
	empty := len(metadata.Algorithms) == 0 || len(keys.Keys) == 0
	if err == nil && (misnamed || empty) {
		err = errors.New("a field is missing or wrong")
	}
	return metadata.Algorithms, keys, err
}

func (p *relyingParties) checkServed(keys jose.JSONWebKeySet, before moment) error {
	var ids []string
	for _, key := range keys.Keys {
		ids = append(ids, key.KeyID)
		if p.truth.wasRevoked(key.KeyID, before) {
			return fmt.Errorf("the revoked key %s is served", key.KeyID)
		}
	}
	if !p.truth.belong(ids, before) {
		return fmt.Errorf("another tenant's key is served, among %q", ids)
	}
	return nil
}

func (p *relyingParties) verify(url string, tokens map[string]string, algorithms []string, keys jose.JSONWebKeySet) error {
	for id, token := range tokens {
		var named []crypto.PublicKey
		for _, key := range keys.Key(id) {
			named = append(named, key.Key)
		}
		config := &oidc.Config{ClientID: audience, SupportedSigningAlgs: algorithms}
		verifier := oidc.NewVerifier(url, &oidc.StaticKeySet{PublicKeys: named}, config)
		if _, err := verifier.Verify(context.Background(), token); err != nil {
			return fmt.Errorf("a valid token of the key %s is refused: %w", id, err)
		}
		p.tokens.Add(1)
	}
	return nil
}
