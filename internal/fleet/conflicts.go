package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/keyowner"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// This file reports the clusters that can't be told apart.

// conflictInterval is how often Run looks for conflicts to log.
const conflictInterval = 2 * time.Second

// verdicts remembers whose each contested key ID is, for one pass over the issuers. Thousands of them may list one.
type verdicts map[tokenKey]keyowner.Verdict

type tokenKey struct {
	iss   issuerurl.Iss
	keyID string
}

// conflicts has an error for each key of the issuer whose tokens a review doesn't take for the issuer's.
func (i *Issuer) conflicts(known verdicts) (errs []error) {
	current := i.fleet.current.Load()
	if !i.sharesIssuer.Load() || current.sharerAt(i.URL()) != i {
		return nil
	}
	keys, _ := i.keyring.Keys()
	for _, iss := range i.config.Load().AcceptedIssuers() {
		if current.groups.Get(iss) == nil {
			continue
		}
		for _, key := range keys.Keys() {
			if len(i.fleet.seniority.index.Candidates(key.ID())) < 2 {
				continue
			}
			verdict, isKnown := known[tokenKey{iss, key.ID()}]
			if !isKnown {
				verdict = i.fleet.ownerOf(current, iss, key.ID())
				known[tokenKey{iss, key.ID()}] = verdict
			}
			if err := describeConflict(i.URL(), key, verdict); err != nil {
				errs = append(errs, fmt.Errorf("among the clusters that sign as %s, %w", iss, err))
			}
		}
	}
	return errs
}

func describeConflict(url issuerurl.Address, key jwks.Key, v keyowner.Verdict) error {
	other := v.URL
	if other == url {
		other = v.Rival
	}
	switch {
	case other == "":
		return nil
	case v.Rival != "":
		return fmt.Errorf("the key ID %s is also listed by %s, and is nobody's, so reviews refuse its tokens; "+
			"take it from the issuer that has copied it, or give each cluster a key of its own", key.ID(), other)
	case v.Key == keyowner.Withdrawn || v.Key == keyowner.Revoked:
		return fmt.Errorf("the key ID %s belongs to %s, which has withdrawn it, so reviews refuse its tokens; "+
			"if that had it by mistake, give its entry a new id, or delete its object", key.ID(), other)
	}
	return fmt.Errorf("the key ID %s belongs to %s, so reviews don't take its tokens for this cluster's; "+
		"find out which of the two has copied it, and remove that one", key.ID(), other)
}

// mixedClusters warns of an entry that mirrors two clusters. Either one's accounts then pass for the other's.
func (i *Issuer) mixedClusters(keyring jwks.Status) error {
	var first *jwks.SourceStatus
	for _, source := range keyring.Sources {
		isMirror := source.Reading.Issuer != "" && source.Reading.Keys.Len() > 0
		switch {
		case !isMirror:
		case first == nil:
			first = &source
		case !shareAKey(first.Reading.Keys, source.Reading.Keys):
			return fmt.Errorf("%s and %s share no key, so they look like two clusters, and either one's accounts pass for the other's. %s",
				first.Name, source.Name, config.TokenIssuerAdvice)
		}
	}
	return nil
}

func shareAKey(a, b jwks.Set) bool {
	return slices.ContainsFunc(a.Keys(), func(key jwks.Key) bool {
		return slices.ContainsFunc(b.Keys(), func(other jwks.Key) bool { return other.Fingerprint() == key.Fingerprint() })
	})
}

// logConflicts logs each conflict, and each entry with two clusters, that its last call hasn't returned.
func (f *Fleet) logConflicts(logged map[*Issuer][]string) map[*Issuer][]string {
	current := f.current.Load()
	problems := map[*Issuer][]error{}
	known := verdicts{}
	for _, url := range record.Union(f.seniority.rivals()) {
		if issuer := current.sharerAt(url); issuer != nil {
			problems[issuer] = issuer.conflicts(known)
		}
	}
	for _, issuer := range current.entries {
		if len(issuer.owner.Sources) > 1 {
			problems[issuer] = append(problems[issuer], issuer.mixedClusters(issuer.keyring.Status()))
		}
	}
	found := map[*Issuer][]string{}
	for issuer, errs := range problems {
		found[issuer] = status.Messages(errs...)
		for _, message := range record.Without(found[issuer], logged[issuer]) {
			issuer.logger.Warn("clusters can't be told apart", "warning", message)
		}
	}
	return found
}
