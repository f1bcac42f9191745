package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// MaxTenantRevocations is how many of one namespace's revocations a URL keeps: as many as fit in an annotation.
const MaxTenantRevocations = 190

// Revocations are the keys that have been revoked for one URL.
type Revocations struct {
	Version int               `json:"version"`
	URL     issuerurl.Address `json:"url"`
	// Keys are sorted by Serial.
	Keys []Revocation `json:"keys"`
}

// Revocation is one act of revoking a key. An undo names the acts that it has seen, and revoking the key again is a new
// act. So versions of a record merge in any order, and no clock decides whether a key is revoked.
type Revocation struct {
	// Serial is random, and names the act.
	Serial      string `json:"serial"`
	KeyID       string `json:"kid"`
	Fingerprint string `json:"fingerprint"`
	// Namespace is empty for an operator's revocation. A tenant's binds only the objects of that namespace.
	Namespace string    `json:"namespace,omitempty"`
	RevokedAt time.Time `json:"revokedAt"`
	Undone    bool      `json:"undone,omitempty"`
}

// Ref returns the key's names.
func (r Revocation) Ref() publickey.Ref {
	return publickey.Ref{ID: r.KeyID, Fingerprint: r.Fingerprint}
}

// Binds reports whether the revocation holds for an object in a namespace, or for an entry if that is empty.
func (r Revocation) Binds(namespace string) bool {
	return !r.Undone && (r.Namespace == "" || r.Namespace == namespace)
}

// Has reports whether the operator, or the tenant of a namespace, has revoked a key, with no undo since.
func (r Revocations) Has(fingerprint, namespace string) bool {
	return slices.ContainsFunc(r.Keys, func(key Revocation) bool {
		return !key.Undone && key.Fingerprint == fingerprint && key.Namespace == namespace
	})
}

// Operators counts the operator's revocations, undone ones too.
func (r Revocations) Operators() (count int) {
	for _, key := range r.Keys {
		if key.Namespace == "" {
			count++
		}
	}
	return count
}

// With returns the record with more revocations, and with any undo among them.
func (r Revocations) With(more ...Revocation) Revocations {
	bySerial := map[string]Revocation{}
	for _, key := range slices.Concat(r.Keys, more) {
		key.Undone = key.Undone || bySerial[key.Serial].Undone
		bySerial[key.Serial] = key
	}
	r.Keys = make([]Revocation, 0, len(bySerial))
	for _, key := range bySerial {
		r.Keys = append(r.Keys, key)
	}
	slices.SortFunc(r.Keys, func(a, b Revocation) int { return cmp.Compare(a.Serial, b.Serial) })
	return r
}

// Trim returns the record within each tenant's limit. The oldest revocations of keys that aren't listed go first.
func (r Revocations) Trim(listed []string) Revocations {
	if len(r.Keys) <= MaxTenantRevocations {
		return r
	}
	need := func(key Revocation) int {
		if slices.Contains(listed, key.Fingerprint) {
			return 1
		}
		return 0
	}
	mostNeededFirst := slices.SortedStableFunc(slices.Values(r.Keys), func(a, b Revocation) int {
		return cmp.Or(cmp.Compare(need(b), need(a)), b.RevokedAt.Compare(a.RevokedAt))
	})
	var kept []Revocation
	counts := map[string]int{}
	for _, key := range mostNeededFirst {
		counts[key.Namespace]++
		if key.Namespace == "" || counts[key.Namespace] <= MaxTenantRevocations {
			kept = append(kept, key)
		}
	}
	return Revocations{URL: r.URL}.With(kept...)
}

// DecodeRevocations checks a record's form.
func DecodeRevocations(data []byte) (r Revocations, err error) {
	err = ledger.DecodeVersioned(data, Version, Version, &r)
	isPartial := func(key Revocation) bool { return key.Serial == "" || key.Fingerprint == "" }
	if err == nil && (r.URL == "" || r.Keys == nil || slices.ContainsFunc(r.Keys, isPartial)) {
		err = ledger.ErrCorrupt
	}
	return r.With(), err
}

// Encode sets the version.
func (r Revocations) Encode() []byte {
	r.Version = Version
	data, _ := json.Marshal(r) // Its times are the clock's, or have been decoded.
	return data
}
