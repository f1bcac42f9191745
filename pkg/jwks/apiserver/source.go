// Package apiserver mirrors the keys that a cluster's kube-apiservers publish.
//
// Give the result of [NewSource] to [jwks.NewKeyring]. It needs no permission beyond what every
// service account has.
package apiserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	// steadyConnections is what one read costs while nothing changes.
	steadyConnections = 3
	// keptReads is how many reads a frugal mirror makes on one connection.
	keptReads = 3
	// confirmations is how many connections in a row must agree on a change. A replica that takes a
	// fifth of the connections is missed by all of them about once in 70,000 times.
	confirmations = 50
	// maxSamples limits the connections of one read.
	maxSamples = 3 * confirmations
	// parallel limits the connections open at once.
	parallel = 10
)

// Config configures a mirror. The zero value adopts the cluster's issuer.
type Config struct {
	// Issuers, if set, must include the cluster's issuer, or every read fails. That keeps a wrong
	// kubeconfig from making one cluster's issuer trust another's keys.
	Issuers []string
	// Thorough asks on 50 connections in every read, for a caller that reads once.
	Thorough bool
	// Frugal is for a program that mirrors hundreds of clusters, whose handshakes would take most of its CPU.
	// While nothing changes it asks on one connection, which it replaces at every third read, and not on three
	// new ones in each. So a key that only some replicas list takes nine times as long to find.
	Frugal bool
}

// NewSource returns a source of the union of the keys that the replicas behind the cluster's address
// list. It samples them on fresh connections, so it can't see past a balancer that keeps a client on
// one replica. It keeps the cluster's key IDs, and never fetches the advertised jwks_uri.
//
// Reading.Issuer is the cluster's issuer. It changes once all replicas name another.
func NewSource(cluster *rest.Config, config Config) (jwks.Source, error) {
	if cluster == nil || cluster.Host == "" {
		return nil, errors.New("the cluster's address is missing; give a rest.Config with a Host")
	}
	if cluster.Transport != nil {
		return nil, errors.New("the rest.Config has a Transport, whose kept-alive connections would see one replica; " +
			"set Dial, Proxy or WrapTransport instead")
	}
	base, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, err
	}
	if base.Scheme != "https" || base.User != nil {
		shown := sanitize.Redact(base.String())
		return nil, fmt.Errorf("the cluster's address %q must be https with no user name, or anyone on the way could add a key", shown)
	}
	config.Issuers = slices.Clone(config.Issuers)
	return &source{
		cluster: rest.CopyConfig(cluster),
		base:    strings.TrimSuffix(base.String(), "/"),
		config:  config,
		timeout: fetch.Timeout,
	}, nil
}

type source struct {
	cluster *rest.Config
	base    string
	config  Config
	timeout time.Duration
	// running counts samples that haven't returned, which outlive a read if a credential plugin hangs.
	running atomic.Int32

	mu       sync.Mutex
	issuer   issuerView
	replicas replicaView
	// sessions spare most handshakes their certificates. A session keeps the client certificate that it began
	// with, so a failure ends them.
	sessions tls.ClientSessionCache
	// kept is a frugal mirror's connection, and keptFor counts the reads that it has had. Its sampler is kept
	// with it, so a JWKS that is unchanged costs one request and no parsing.
	kept        *http.Transport
	keptSampler *sampler
	keptFor     int
	// busy is the last answer that had a Retry-After, which is yet to pass at notBefore.
	busy      error
	notBefore time.Time
}

func (s *source) Name() string { return "apiserver:" + s.base }

func (s *source) Read(ctx context.Context, previous jwks.Set) (jwks.Reading, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reading, err := s.read(ctx, previous)
	if err != nil {
		s.sessions = nil
		s.closeKept()
		return jwks.Reading{}, &fetch.RemoteError{Err: fmt.Errorf("%s: %w", s.base, err), NotBefore: s.notBefore}
	}
	// Samples that decide a dispute must be of different replicas.
	s.keptFor++
	if s.keptFor == keptReads || len(reading.Disputed) > 0 {
		s.closeKept()
	}
	return reading, nil
}

func (s *source) closeKept() {
	if s.kept != nil {
		s.kept.CloseIdleConnections()
	}
	s.kept = nil
	s.keptSampler = nil
	s.keptFor = 0
}

func (s *source) read(ctx context.Context, previous jwks.Set) (jwks.Reading, error) {
	if s.running.Load() >= parallel {
		return jwks.Reading{}, errors.New("earlier requests are still waiting for credentials; check the kubeconfig's exec plugin")
	}
	if time.Now().Before(s.notBefore) {
		return jwks.Reading{}, s.busy
	}
	// One sample is too few for a first answer, or for the first after a failure.
	least := steadyConnections
	if s.config.Frugal && s.sessions != nil {
		least = 1
	}
	if s.sessions == nil {
		s.sessions = tls.NewLRUClientSessionCache(1)
	}
	sampler := s.keptSampler
	if sampler == nil {
		var err error
		sampler, err = newSampler(s.cluster, s.base, s.sessions)
		if err != nil {
			return jwks.Reading{}, err
		}
	}
	if s.config.Frugal && s.kept == nil {
		s.kept = sampler.newConnection()
		s.keptSampler = sampler
	}
	s.replicas.begin(previous)
	answers, err := s.survey(ctx, sampler, least)
	if err != nil {
		return jwks.Reading{}, err
	}
	reading, err := s.replicas.result(previous)
	if err != nil {
		return jwks.Reading{}, err
	}
	reading.Issuer = s.issuer.adopted
	for _, answer := range answers {
		reading.Warnings = append(reading.Warnings, answer.Warnings...)
		reading.Leaked = append(reading.Leaked, answer.Leaked...)
		if len(s.config.Issuers) == 0 && answer.issuer != reading.Issuer {
			reading.Warnings = append(reading.Warnings, fmt.Sprintf("the cluster's replicas name both %q and %q as their issuer, "+
				"and the first is served until they agree; to serve both, name both issuers", reading.Issuer, answer.issuer))
		}
	}
	reading.Warnings = append(reading.Warnings, sampler.ownKeyWarnings(answers[0].issuer, reading.Keys)...)
	if s.cluster.Insecure {
		reading.Warnings = append(reading.Warnings, "the cluster's certificate isn't verified, so anyone on the way could add a key; "+
			"replace insecure-skip-tls-verify with the cluster's CA")
	}
	reading.Leaked = slices.Compact(slices.Sorted(slices.Values(reading.Leaked)))
	slices.Sort(reading.Warnings)
	reading.Warnings = slices.Compact(reading.Warnings)
	return reading, nil
}

// survey samples until every key is confirmed or seen to be disputed, or time runs out. Some replicas
// may fail, as they do in a rolling restart; it is an error only if none answers.
func (s *source) survey(ctx context.Context, sampler *sampler, least int) ([]answer, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, fmt.Errorf("gave no answer within the limit of %s", s.timeout))
	defer cancel()
	wanted := least
	if s.config.Thorough {
		wanted = confirmations
	}
	results := make(chan result, parallel)
	var answers []answer
	var failure error
	started := 0
	waiting := 0
	needsAnother := func() bool {
		switch {
		case started >= maxSamples || time.Now().Before(s.notBefore):
			return false
		case len(answers) == 0:
			return started < steadyConnections && waiting < wanted
		}
		return len(answers)+waiting < wanted || s.replicas.inDoubt() || s.issuer.inDoubt()
	}
	for {
		// A caller that reads once has no next read to leave the rest to, so it waits for a Retry-After to pass.
		deadline, _ := ctx.Deadline()
		unfinished := waiting == 0 && len(answers) < wanted
		if s.config.Thorough && unfinished && s.notBefore.Before(deadline) {
			select {
			case <-time.After(time.Until(s.notBefore)):
			case <-ctx.Done():
			}
		}
		// Once a replica has answered, ask ever more of them at a time for as long as there is doubt.
		width := min(least+len(answers)/2, parallel)
		for waiting < width && needsAnother() {
			useKept := started == 0 && s.kept != nil
			s.startSample(ctx, sampler, useKept, results)
			started++
			waiting++
		}
		if waiting == 0 {
			break
		}
		var r result
		select {
		case r = <-results:
			waiting--
		case <-ctx.Done():
			return answers, s.checkEnough(len(answers), cmp.Or(failure, context.Cause(ctx)))
		}
		if r.err != nil {
			failure = r.err
			if fetch.NotBefore(failure).After(s.notBefore) {
				s.busy = failure
				s.notBefore = fetch.NotBefore(failure)
			}
			continue
		}
		if err := s.checkIssuer(r.issuer); err != nil {
			return nil, err
		}
		answers = append(answers, r.answer)
		s.replicas.count(r.Keys)
		s.issuer.count(r.issuer)
	}
	return answers, s.checkEnough(len(answers), failure)
}

// startSample asks one replica in the background, on the kept connection or on a new one.
func (s *source) startSample(ctx context.Context, sampler *sampler, useKept bool, results chan<- result) {
	connection := s.kept
	if !useKept {
		connection = sampler.newConnection()
	}
	adopted := s.issuer.adopted
	s.running.Add(1)
	go func() {
		r := sampler.sample(ctx, connection, adopted)
		if !useKept {
			connection.CloseIdleConnections()
		}
		s.running.Add(-1)
		results <- r
	}()
}

func (s *source) checkEnough(answers int, failure error) error {
	switch {
	case answers == 0:
		return failure
	case s.config.Thorough && answers < confirmations:
		return fmt.Errorf("only %d of %d connections were answered: %w", answers, confirmations, failure)
	}
	return nil
}

func (s *source) checkIssuer(issuer string) error {
	if len(s.config.Issuers) > 0 && !slices.Contains(s.config.Issuers, issuer) {
		return fmt.Errorf("the cluster's issuer is %.200q, which is not among %q, so its keys are not taken; "+
			"check the kubeconfig's context, or name that issuer, in a fleet as the entry's tokenIssuer", issuer, s.config.Issuers)
	}
	if _, err := issuerurl.Parse(issuer); err != nil {
		return fmt.Errorf("the cluster's issuer %w", err)
	}
	return nil
}
