// Package publish keeps copies of issuers' documents in directories and buckets.
//
// Call [New], check the input with [Publisher.Rule], and give a fleet to [Publisher.Once] or [Publisher.Watch].
package publish

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// Config describes how copies are written.
type Config struct {
	// PathStyle puts a bucket's name in the path of requests, not in the host name.
	PathStyle bool
	// CheckInput, if set, fails once a file that may hold revocations has changed since it was read.
	CheckInput func() error
}

// Publisher writes each issuer's documents to its PublishTo.
type Publisher struct {
	Config
	// A cloud's settings aren't read until a destination needs them.
	s3      func() (*s3.Client, error)
	gcs     func() *gcsClient
	azure   func() (azcore.TokenCredential, error)
	limiter *fleet.Limiter
	// stateCalls has a slot for each call to the state that is under way.
	stateCalls chan struct{}
	// gone is for a single run.
	gone []*config.Issuer
}

// New returns a Publisher.
func New(c Config) *Publisher {
	return &Publisher{
		Config: c, limiter: fleet.NewLimiter(), stateCalls: make(chan struct{}, maxStateCalls),
		s3: sync.OnceValues(func() (*s3.Client, error) { return newS3Client(c.PathStyle) }), gcs: sync.OnceValue(newGCSClient), azure: sync.OnceValues(newAzureCredential),
	}
}

// open chooses the store by the destination's scheme. It connects to nothing.
func (p *Publisher) open(d destination) (store, error) {
	switch d.scheme {
	case schemeS3:
		client, err := p.s3()
		return remote{d, s3Store{d, client}, 0}, err
	case schemeGCS:
		return remote{d, gcsStore{d, p.gcs()}, 2}, nil
	case schemeAzure:
		s, err := newAzureStore(d, p.azure)
		return remote{d, s, 2}, err
	}
	return directory{d}, nil
}

// CheckDestination checks that a value is one of [Forms]. It connects to nothing.
func (p *Publisher) CheckDestination(value string) error {
	d, err := parseDestination(value)
	if err == nil {
		_, err = p.open(d)
	}
	return cmp.Or(err, d.checkDirectory())
}

// CheckIssuer refuses a jwks_uri that a copy can't hold. The issuer must have a URL.
func CheckIssuer(issuer *config.Issuer) error {
	_, err := newLayout(issuer)
	return err
}

// Rule is the config.Rule that also needs the client of each destination to be set up.
func (p *Publisher) Rule(e config.Entry) ([]config.Claim, error) {
	claims, err := Claims(e)
	if d, _ := parseDestination(e.PublishTo); err == nil {
		_, err = p.open(d)
		err = e.Locate("publishTo", err)
	}
	return claims, err
}

// Claims checks an entry's publishTo, and claims the files that it would write. Destinations may nest, as
// issuers' URLs do.
func Claims(e config.Entry) (claims []config.Claim, _ error) {
	if e.PublishTo == "" {
		return nil, nil
	}
	d, err := parseDestination(e.PublishTo)
	l, layoutErr := newLayout(e.Issuer)
	if err := errors.Join(e.Locate("jwksURI", layoutErr), e.Locate("publishTo", err)); err != nil {
		return nil, err
	}
	names := []string{configurationName, l.jwksName}
	// A JWKS that is found at the standard name is kept current too.
	if !overlap(standardJWKSName, l.jwksName) {
		names = append(names, standardJWKSName)
	}
	for _, name := range names {
		// Its directories can be shared, but none can be another issuer's file.
		for place, shared := d.identity(name), false; place != path.Dir(place); place, shared = path.Dir(place), true {
			claims = append(claims, config.Claim{Field: "publishTo", Kind: "path", Name: place, Shared: shared})
		}
	}
	return claims, nil
}

// Once reads the sources of a started fleet, makes each copy current, and stores the state.
func (p *Publisher) Once(ctx context.Context, issuers *fleet.Fleet) (Report, error) {
	return p.once(ctx, issuers, update)
}

// Compare is Once without any write, to a copy or to the state.
func (p *Publisher) Compare(ctx context.Context, issuers *fleet.Fleet) (Report, error) {
	return p.once(ctx, issuers, compareOnly)
}

func (p *Publisher) once(ctx context.Context, issuers *fleet.Fleet, mode mode) (Report, error) {
	report := Report{Copies: []Result{}}
	var chosen []*fleet.Issuer
	results := map[*fleet.Issuer]*Result{}
	for _, issuer := range issuers.Issuers() {
		if issuer.Config().PublishTo == "" {
			report.Skipped = append(report.Skipped, issuer.URL())
		} else {
			chosen, results[issuer] = append(chosen, issuer), &Result{}
		}
	}
	issuers.RefreshEach(ctx, revokingFirst(chosen), func(issuer *fleet.Issuer) {
		// It fails only once ctx is done, and then so does the pass.
		if release, err := p.limiter.Acquire(ctx, false); err == nil {
			defer release()
		}
		result, err := p.newCopier(issuers, issuer, mode).sync(ctx, issuer)
		result.Problems = status.Messages(err)
		*results[issuer] = result
	})
	for _, issuer := range p.gone {
		result, err := p.empty(ctx, issuers, issuer, mode, false)
		if result.Problems = status.Messages(err); err == nil {
			issuers.End(issuer.ID)
		}
		report.Copies = append(report.Copies, result)
	}
	report.Problems = status.Messages(issuers.ObjectErrors()...)
	if mode == update {
		issuers.FlushRevocations(ctx)
		issuers.Flush(ctx)
	}
	described := issuers.Status("")
	storeProblems := status.Messages(issuers.StoreProblems()...)
	for i, issuer := range issuers.Issuers() {
		if result := results[issuer]; result != nil {
			result.add(described.Issuers[i], storeProblems)
			result.Warnings, described.Warnings = append(result.Warnings, described.Warnings...), nil
			report.Copies = append(report.Copies, *result)
		}
	}
	return report, context.Cause(ctx)
}

// add takes in what is wrong with the issuer itself, which comes first because it is usually the cause.
func (r *Result) add(issuer status.Issuer, common []string) {
	var problems []string
	for _, source := range issuer.Sources {
		if source.Error != "" {
			problems = append(problems, "a source failed: "+source.Error)
		}
		for _, warning := range source.Warnings {
			r.Warnings = append(r.Warnings, source.Name+": "+warning)
		}
	}
	// These go by the known keys, so without some they would mislead.
	if len(problems) == 0 {
		r.Warnings = append(r.Warnings, issuer.Warnings...)
	}
	if r.Problems = slices.Concat(problems, issuer.Problems, common, r.Problems); len(r.Problems) > 0 {
		r.State = Failed
	}
}
