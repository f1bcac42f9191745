// Package keyowner decides which issuer a key ID belongs to, among those that accept one iss. It does no I/O and reads no clock.
//
// Anyone can list another's public key, so listing one proves nothing. Keep each URL's publications in an [Index], and give
// those of one key ID to [Decide].
package keyowner

import (
	"cmp"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Candidate is a URL that has published a key under the ID in question.
type Candidate struct {
	URL issuerurl.Address
	record.Publication
}

// KeyState is what has become of a candidate's key.
type KeyState int

// The states. Between candidates that are equally senior and of one kind, the later state in this list wins.
const (
	// Gone is for a URL whose issuer has been removed, or that has another cluster now.
	Gone KeyState = iota
	// Withdrawn is for an issuer that has stopped publishing the key, or accepting the iss.
	Withdrawn
	Published
	Revoked
	// Unknown is for an issuer whose keys aren't known here now, and that may well publish it still.
	Unknown
)

// Standing is a candidate's right to a key ID, apart from its seniority.
type Standing struct {
	Key KeyState
	// IsEntry is unset for an object.
	IsEntry bool
}

func (s Standing) beats(other Standing) bool {
	if s.Key != Gone && s.IsEntry != other.IsEntry {
		return s.IsEntry
	}
	return s.Key > other.Key
}

// Verdict says whose tokens carry a key ID.
type Verdict struct {
	// URL is empty if no issuer has had the key.
	URL issuerurl.Address
	Standing
	// Rival is set if another issuer has as good a right to the ID. It is then nobody's.
	Rival issuerurl.Address
}

// Decide takes the candidates in the order of an [Index], and asks for the standing of as few as it can.
//
// A key stays with its first publisher when that withdraws it. Otherwise a rotation or a revocation would turn the tokens that it
// has signed into those of whoever has copied it. The ID is then free for another key.
func Decide(candidates []Candidate, standingOf func(Candidate) Standing) Verdict {
	var unpublished Verdict
	// reserved are the fingerprints of the keys whose first publisher doesn't publish them now.
	var reserved []string
	rightOf := func(c Candidate) Standing {
		if slices.Contains(reserved, c.Fingerprint) {
			return Standing{Key: Gone}
		}
		return standingOf(c)
	}
	for n, first := range candidates {
		verdict := Verdict{URL: first.URL, Standing: rightOf(first)}
		if verdict.Key == Gone {
			continue
		}
		for _, other := range candidates[n+1:] {
			if other.tiesWith(first) {
				verdict = verdict.against(other.URL, rightOf(other))
			}
		}
		if verdict.Key == Published {
			return verdict
		}
		unpublished = cmp.Or(unpublished, verdict)
		reserved = append(reserved, first.Fingerprint)
	}
	return unpublished
}

// against returns the verdict once another URL that is as senior has been heard.
func (v Verdict) against(url issuerurl.Address, standing Standing) Verdict {
	switch {
	case standing.beats(v.Standing):
		return Verdict{URL: url, Standing: standing}
	case standing == v.Standing && standing.Key == Published:
		v.Rival = url
	}
	return v
}

// hasOwnID reports whether the ID is the key's fingerprint, as kube-apiserver makes it. No other key can have that.
func (c Candidate) hasOwnID() bool { return c.ID == c.Fingerprint }

func (c Candidate) tiesWith(other Candidate) bool {
	sameBatch := !c.Batch.IsZero() && c.Batch.Equal(other.Batch)
	return (sameBatch || c.Since.Equal(other.Since)) && c.hasOwnID() == other.hasOwnID()
}

// compare puts the more senior candidate first.
func compare(a, b Candidate) int {
	switch {
	case a.hasOwnID() && !b.hasOwnID():
		return -1
	case b.hasOwnID() && !a.hasOwnID():
		return 1
	}
	return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.URL, b.URL), cmp.Compare(a.Fingerprint, b.Fingerprint))
}
