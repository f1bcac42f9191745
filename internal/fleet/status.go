package fleet

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Status describes the issuer that has url among its URLs, or all of them if url is empty.
func (f *Fleet) Status(url issuerurl.Address) status.Report {
	report := f.RunningStatus(url)
	f.addRemoved(&report, url)
	return report
}

// RunningStatus is Status without the issuers that have been removed.
func (f *Fleet) RunningStatus(url issuerurl.Address) status.Report {
	report := status.Report{
		APIVersion: config.APIVersion,
		Kind:       status.Kind,
		Time:       time.Now().UTC(),
		Issuers:    []status.Issuer{},
		StoreFlags: f.storeFlags(),
		Problems:   status.Messages(slices.Concat(f.StoreProblems(), f.ObjectErrors())...),
	}
	if err := f.input.Load().Entries.Errors(); err != nil {
		report.Problems = append(report.Problems, status.Messages(fmt.Errorf("the configuration's last edit is not applied: %w", err))...)
	}
	issuers := f.Issuers()
	signers := status.Signers{}
	for _, issuer := range issuers {
		keys, _ := issuer.keyring.Keys()
		signers.Add(issuer.URL(), keys)
	}
	known := verdicts{}
	for _, issuer := range issuers {
		if url != "" && !slices.Contains(issuer.Config().URLs, url) {
			continue
		}
		keyring := issuer.keyringStatus()
		keys, _ := issuer.keyring.Keys()
		described := issuer.describe(keyring, known)
		own := issuer.lists()
		described.Revocations = issuer.describeRevocations()
		described.Warnings = slices.Concat(described.Warnings, auditList(own.operator, issuer), auditList(own.tenant, issuer))
		described.Warnings = append(described.Warnings, signers.Warnings(issuer.URL(), keys)...)
		report.Issuers = append(report.Issuers, described)
		report.Problems = append(report.Problems, status.Messages(issuer.handoverErr(keyring))...)
	}
	// The fleet's revocation list is the issuer's own if there is only one.
	problems := &report.Problems
	warnings := &report.Warnings
	if len(issuers) == 1 && len(report.Issuers) == 1 {
		problems = &report.Issuers[0].Problems
		warnings = &report.Issuers[0].Warnings
	}
	shared := f.shared.Load()
	*problems = append(*problems, status.Messages(shared.err)...)
	*warnings = append(*warnings, auditList(shared.List, issuers...)...)
	return report
}

// addRemoved adds the one URL that is asked for, or else all that are yet to end, the soonest first.
func (f *Fleet) addRemoved(report *status.Report, url issuerurl.Address) {
	const maxWarnings = 10
	for _, removal := range f.removals.All {
		isWanted := removal.URL == url || url == "" && !removal.HasEnded()
		if isWanted && f.isInForce(removal) {
			report.Removed = append(report.Removed, f.describeRemoval(removal))
		}
	}
	slices.SortFunc(report.Removed, status.Removed.Compare)
	for _, removed := range report.Removed[:min(len(report.Removed), maxWarnings)] {
		report.Warnings = append(report.Warnings, removed.String())
	}
	if more := len(report.Removed) - maxWarnings; more > 0 {
		report.Warnings = append(report.Warnings, fmt.Sprintf("%d more issuers are removed; --output json lists them all", more))
	}
}

// ObjectErrors says why some objects aren't followed.
func (f *Fleet) ObjectErrors() []error { return f.input.Load().ObjectErrors() }

func (i *Issuer) describe(keyring jwks.Status, known verdicts) status.Issuer {
	s := status.Describe(keyring, i.fleet.config.MaxAge, time.Unix(0, i.firstSet.Load()))
	c := i.Config()
	for n, key := range s.Keys {
		ref := publickey.Ref{ID: key.ID, Fingerprint: key.Fingerprint}
		s.Keys[n].MayBeOlder = key.MayBeOlder && i.hadKeysAtStart() && !i.hasSeenArrive(ref)
	}
	s.ID = c.ID
	s.TokenIssuer = string(c.TokenIssuer)
	s.Ready = i.Ready() && !i.fleet.AwaitsStores()
	s.Adopted = i.Adopts()
	if len(c.URLs) > 0 {
		s.URL = string(c.URLs[0])
		s.AdditionalURLs = issuerurl.Strings(c.URLs[1:])
	}
	if serving := i.serving.Load(); serving != nil {
		serving.describe(&s)
	}
	if c.Object != nil {
		s.Object = &status.Object{Kind: c.Object.Kind, Namespace: c.Object.Namespace, Name: c.Object.Name}
	}
	s.Problems = append(s.Problems, status.Messages(slices.Concat(i.conflicts(known), i.RecordProblems())...)...)
	s.Warnings = append(s.Warnings, status.Messages(i.mixedClusters(keyring))...)
	return s
}

// describeRevocations has one for each key that is remembered as revoked, under however many of the issuer's URLs.
func (i *Issuer) describeRevocations() (all []status.Revocation) {
	remembered := i.fleet.revocations.Of(i.scope())
	if len(remembered) == 0 {
		return nil
	}
	listed := i.fleet.Listed(i, i.knownOrRevokedKeys())
	byFingerprint := map[string]*status.Revocation{}
	for _, key := range remembered {
		r := byFingerprint[key.Fingerprint]
		if r == nil {
			isListed := slices.ContainsFunc(listed, func(ref publickey.Ref) bool { return ref.Fingerprint == key.Fingerprint })
			r = &status.Revocation{ID: key.KeyID, Fingerprint: key.Fingerprint, RevokedAt: key.RevokedAt, Listed: isListed}
			byFingerprint[key.Fingerprint] = r
		}
		r.URLs = record.Union(r.URLs, []string{string(key.URL)})
		if key.RevokedAt.Before(r.RevokedAt) {
			r.RevokedAt = key.RevokedAt
		}
	}
	for _, fingerprint := range slices.Sorted(maps.Keys(byFingerprint)) {
		all = append(all, *byFingerprint[fingerprint])
	}
	return all
}

// storeFlags returns the flags that open the fleet's stores.
func (f *Fleet) storeFlags() (flags []string) {
	for _, store := range f.stores {
		name, value := store.Flag()
		flags = append(flags, "--"+name+"="+value)
	}
	return flags
}

// handoverErr says why an edit of the issuer's sources hasn't taken effect.
func (i *Issuer) handoverErr(keyring jwks.Status) error {
	for _, source := range keyring.Sources {
		if source.Err == nil || source.Known {
			continue
		}
		current := i.keeper.Ledger()
		if _, standsIn := current.Listing(source.Name); standsIn {
			return fmt.Errorf("%s keeps its old sources' last good keys until the new ones answer: %w", i.URL(), source.Err)
		}
	}
	return nil
}

// keyringStatus is the keyring's status as it is reported: an object with a heartbeat was last read when its publisher says.
// The keyring itself doesn't hear of silence, so it goes on publishing the object's keys.
func (i *Issuer) keyringStatus() jwks.Status {
	status := i.keyring.Status()
	beat := i.config.Load().Heartbeat.Last()
	if beat == nil {
		return status
	}
	object := &status.Sources[0]
	if object.Err == nil {
		object.LastSuccess = beat.At
		object.Err = beat.Check(time.Now())
	} else if beat.At.Before(object.LastSuccess) {
		// A publisher that confirms a bad key makes nothing fresh, and a watch that fails ends no silence.
		object.LastSuccess = beat.At
	}
	return status
}
