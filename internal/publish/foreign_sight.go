package publish

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/foreign"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// This file says what someone else has written to a copy. It does no I/O.

// maxForeignFile is the longest name of a file that is remembered, since a stranger may have chosen it.
const maxForeignFile = 1024

// watchedFiles returns the files in which no key but the issuer's belongs. There are none at the first look at a copy.
func (s search) watchedFiles() []string {
	saved := s.saved()
	if len(saved.MadeCurrent) == 0 || s.url != saved.Issuer {
		return nil
	}
	if s.mayChangeHands && !s.holdsOwnKey(everListed(s.fleet, s.issuer, saved), slices.Collect(maps.Keys(s.found))...) {
		return nil
	}
	w := s.wantOfStray()
	names := []string{standardJWKSName, w.readOwner(s.found[configurationName]).advertised}
	for _, key := range saved.Foreign {
		// A nested copy has keys of its own, which mattered only while relying parties were sent there.
		if !isNested(key.File) {
			names = append(names, key.File)
		}
	}
	return record.Union(names, saved.MadeCurrent)
}

func (s search) holdsOwnKey(hasHad func(string) bool, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		keys, _ := parseKeys(s.found[name])
		return slices.ContainsFunc(revocation.Refs(keys), func(key publickey.Ref) bool { return hasHad(key.Fingerprint) })
	})
}

// changedFiles returns the watched files that aren't as they were written.
func (s search) changedFiles() (names []string) {
	saved := s.saved()
	for name, file := range s.found {
		// Most passes find no such file, and so needn't work out which are watched.
		isChanged := name != configurationName && file != nil && !saved.Wrote(name, file.Body)
		if isChanged && slices.Contains(s.watchedFiles(), name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// findUnlistedKeys returns the keys in those files that the issuer hasn't had.
func (s search) findUnlistedKeys(hasHad func(string) bool) (sighted []record.ForeignKey) {
	saved := s.saved()
	for _, name := range s.changedFiles() {
		file := s.found[name]
		keys, isOpaque := scanKeys(file)
		keys = slices.DeleteFunc(keys, func(key publickey.Ref) bool { return hasHad(key.Fingerprint) })
		sighting := record.ForeignKey{FoundAt: time.Now().UTC().Truncate(time.Second), Unconfirmed: true}
		if len(name) <= maxForeignFile {
			sighting.File = name
		}
		// Revoking such an ID would take one of the issuer's keys along, or has been done before the key was found.
		taken := sets.New[string]()
		for _, key := range slices.Concat(s.fleet.KeysBehind(saved), s.fleet.Listed(s.issuer, keys)) {
			taken.Insert(key.ID, key.Fingerprint)
		}
		for _, key := range keys {
			next := sighting
			next.Fingerprint = key.Fingerprint
			next.ID = foreign.DisplayID(key.ID)
			next.ByFingerprint = next.ID != key.ID || taken.Has(key.ID)
			sighted = append(sighted, next)
		}
		if isOpaque {
			sighting.Fingerprint = foreign.Digest(append([]byte(file.Version), file.Body...))
			sighting.Unnamed = 1
			sighted = append(sighted, sighting)
		}
	}
	return sighted
}

// revokedKeysThatAreBack warns of the issuer's own revoked keys in the changed files.
func (s search) revokedKeysThatAreBack(e foreign.Evidence) (warnings []string) {
	if len(e.Revoked) == 0 {
		return nil
	}
	for _, name := range s.changedFiles() {
		keys, _ := scanKeys(s.found[name])
		for _, key := range keys {
			if slices.Contains(e.Revoked, key.Fingerprint) && e.HasHad(key.Fingerprint) {
				const format = "the revoked key %s was in a file of %s that someone else has changed; " +
					"unless that was another publisher, find out who"
				warnings = record.Union(warnings, []string{fmt.Sprintf(format, key.Fingerprint, s.destination)})
			}
		}
	}
	return warnings
}

// redirections warns of a jwks_uri whose keys the pass hasn't seen. They aren't fetched, since a stranger has chosen the address.
func (s search) redirections() (warnings []string) {
	configuration := s.found[configurationName]
	isNews := configuration != nil && !s.seen.has(configurationName, configuration.Body)
	if !isNews || s.destination.IsConfigMap() || len(s.watchedFiles()) == 0 {
		return nil
	}
	uris, isOpaque := foreign.ScanJWKSURIs(configuration)
	for _, uri := range uris {
		name, _ := jwksName(s.url, uri)
		_, isOwn := s.saved().Files[name]
		if !isOwn && s.found[name] == nil {
			warnings = append(warnings, fmt.Sprintf("the jwks_uri was changed to %.200q, so relying parties may have fetched "+
				"keys that publish can't see; find out who can write to %s", sanitize.Redact(uri), s.destination))
			break
		}
	}
	if isOpaque {
		warnings = append(warnings, fmt.Sprintf("the discovery document was replaced by one that publish can't read, "+
			"and may have sent relying parties to other keys; find out who can write to %s", s.destination))
	}
	return warnings
}
