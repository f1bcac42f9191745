// Package status builds and prints the report that /status serves and that the keys command shows.
//
// A server calls [Describe] for each issuer of a [Report]. A client calls [Fetch], and then [Report.Print] or [Report.OK].
package status

import (
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Kind is the report's kind. Its version is config.APIVersion.
const Kind = "Status"

// RelyingPartyLag is the longest that a common relying party (Istio) goes without fetching the keys.
// It adds to the time that a cache in between may hold them.
const RelyingPartyLag = 20 * time.Minute

// Report describes a running server.
type Report struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Time       time.Time `json:"time"`
	// Problems and Warnings here are about the server as a whole. Each issuer has its own.
	Problems []string `json:"problems,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Issuers  []Issuer `json:"issuers"`
	// Removed are the URLs that are yet to end. One that has ended is there only if it was asked for.
	Removed []Removed `json:"removed,omitempty"`
	// StoreFlags are the server's --state-dir and --state-namespace, as keys unrevoke takes them.
	StoreFlags []string `json:"storeFlags,omitempty"`
}

// Issuer describes one key set.
type Issuer struct {
	ID string `json:"id,omitempty"`
	// Object is set if a template has made the issuer. ID is then the object's UID.
	Object *Object `json:"object,omitempty"`
	// URL is empty while the cluster's issuer is yet to be adopted.
	URL            string   `json:"url"`
	AdditionalURLs []string `json:"additionalURLs,omitempty"`
	// TokenIssuer is the iss of its tokens, if that isn't URL.
	TokenIssuer string `json:"tokenIssuer,omitempty"`
	Adopted     bool   `json:"adopted,omitempty"`
	Ready       bool   `json:"ready"`
	// LastRequest is when this process was last asked for one of the documents. It has been counting since ServedSince.
	LastRequest time.Time `json:"lastRequest,omitzero"`
	ServedSince time.Time `json:"servedSince,omitzero"`
	// Requests has the same for each URL, if there are several.
	Requests []Requests `json:"requests,omitempty"`
	Keys     []Key      `json:"keys"`
	// Revocations also has keys that are long gone, or that only a copy has held.
	Revocations []Revocation `json:"revocations,omitempty"`
	Sources     []Source     `json:"sources"`
	Problems    []string     `json:"problems,omitempty"`
	Warnings    []string     `json:"warnings,omitempty"`
}

// Requests says when a relying party last asked under one URL's host and path.
type Requests struct {
	URL         string    `json:"url"`
	LastRequest time.Time `json:"lastRequest,omitzero"`
}

// Object names a Secret or a ConfigMap.
type Object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String returns a dash for no object.
func (o *Object) String() string {
	if o == nil {
		return "-"
	}
	return o.Kind + " " + o.Namespace + "/" + o.Name
}

// Down reports whether no token of the issuer verifies: it answers 503, or its key set is empty.
func (i Issuer) Down() bool { return !i.Ready || i.count(jwks.Active)+i.count(jwks.Retained) == 0 }

// State is an issuer's health.
type State string

// The states of an issuer.
const (
	Healthy State = "healthy"
	// Degraded issuers publish keys, but have a stale source, a problem or replicas that disagree.
	Degraded State = "degraded"
	Down     State = "down"
)

// State sums up the issuer. Warnings don't count.
func (i Issuer) State() State {
	disputed := slices.ContainsFunc(i.Keys, func(k Key) bool { return k.Disputed })
	switch {
	case i.Down():
		return Down
	case len(i.Problems) > 0 || disputed || slices.ContainsFunc(i.Sources, Source.Stale):
		return Degraded
	}
	return Healthy
}

// OK reports whether no issuer is down and nothing has a problem. A source that fails, and so keeps its last
// good keys, doesn't count. The issuers at mayBeEmpty need no key, as after the revocation of their only one.
func (r Report) OK(mayBeEmpty ...string) bool {
	for _, issuer := range r.Issuers {
		excused := issuer.Ready && slices.Contains(mayBeEmpty, issuer.URL)
		if issuer.Down() && !excused {
			return false
		}
		if len(issuer.Problems) > 0 {
			return false
		}
	}
	return len(r.Problems) == 0
}

// Key describes one key. Times that don't apply are left out.
type Key struct {
	ID             string    `json:"kid"`
	Fingerprint    string    `json:"fingerprint"`
	Algorithm      string    `json:"algorithm"`
	State          string    `json:"state"`
	Sources        []string  `json:"sources"`
	PublishedSince time.Time `json:"publishedSince,omitzero"`
	SafeToSignFrom time.Time `json:"safeToSignFrom,omitzero"`
	DroppedAt      time.Time `json:"droppedAt,omitzero"`
	RetainedUntil  time.Time `json:"retainedUntil,omitzero"`
	// MayBeOlder is set for the first keys that the server saw. PublishedSince and SafeToSignFrom are then the latest
	// that they can be.
	MayBeOlder bool `json:"mayBeOlder,omitempty"`
	// Disputed is set while some apiserver replicas don't list the key.
	Disputed bool `json:"disputed,omitempty"`
}

// Revocation is a key that is remembered as revoked.
type Revocation struct {
	ID          string    `json:"kid"`
	Fingerprint string    `json:"fingerprint"`
	RevokedAt   time.Time `json:"revokedAt"`
	// URLs lists the issuer's URLs under which the key is remembered.
	URLs []string `json:"urls"`
	// Listed is false if no list names the key any more, so that only the state holds it.
	Listed bool `json:"listed"`
}

// Source describes one source.
type Source struct {
	Name        string    `json:"name"`
	Keys        int       `json:"keys"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Error       string    `json:"error,omitempty"`
	Warnings    []string  `json:"warnings,omitempty"`
}

// Stale reports whether the source's keys, if it has any, are only its last good ones.
func (s Source) Stale() bool { return s.Error != "" || s.LastSuccess.IsZero() }

func (i Issuer) count(state jwks.KeyState) (keys int) {
	for _, key := range i.Keys {
		if key.State == string(state) {
			keys++
		}
	}
	return keys
}
