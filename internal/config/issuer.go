// Package config parses and checks the configuration file and the review policies. An entry of the file, and the
// flags for one issuer, both become an [Issuer].
//
// [Parse] reads the file's entries, and [Admit] says which of them can run together. [Issuer.Expand] makes an issuer of a
// template and an object. [ParsePolicies] reads the review policies.
package config

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube/heartbeat"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Issuer is one key set and the URLs that it is published under. Nothing changes one that is in a [List].
type Issuer struct {
	// ID is who the issuer is. Without one, it goes by its first URL.
	ID string
	// URLs is empty for an issuer that adopts the URL of the cluster that it mirrors. Its last Prebuilt source names that.
	URLs []issuerurl.Address
	// TokenIssuer is the iss of its tokens, if that is no address of its own. Other issuers may have the same one.
	TokenIssuer     issuerurl.Iss
	JWKSURI         string
	ExternalAddress string
	// Hosts are further names that requests may come under. With AnyHost, the issuer gets every request.
	Hosts         []string
	AnyHost       bool
	Sources       []Source
	KeyRetention  time.Duration
	RevokedKeyIDs []revocation.Entry
	ExtraMetadata map[string]json.RawMessage
	PublishTo     string

	// Objects is set for a template, which has no sources and can't run. See [Issuer.Expand].
	Objects *Objects
	// Object is set for an issuer that a template has made. Such an issuer ends with its object.
	Object *record.Object
	// Origin is set with Object.
	Origin *Origin
	// ObjectHosts are those of its host names that the object had a say in.
	ObjectHosts []string
	// RevokedByTenant is the object's annotation.
	RevokedByTenant []revocation.Entry
	// InlineKeys is the answer of the issuer's inline source. Like a revocation, it can change while the issuer runs.
	InlineKeys *InlineKeys
	// Heartbeat is set with Object. It says when the object's publisher last confirmed those keys.
	Heartbeat *heartbeat.Heartbeat
}

// TokenIssuerAdvice ends a message about two clusters that have been given one issuer.
const TokenIssuerAdvice = "If two clusters sign with one issuer name, give each an entry with a url of its own, " +
	"and that name as its tokenIssuer"

// InlineKeys is keys that a provider hands over with the issuer, or why it has none.
type InlineKeys struct {
	Reading jwks.Reading
	Err     error
}

// Source is where keys come from. Exactly one field is set.
type Source struct {
	File      string
	APIServer *APIServer
	JWKS      *JWKS
	// Prebuilt is a remote source that the caller has built, as the flags do for the cluster that they mirror.
	Prebuilt jwks.Source
	// InlineName is the name of a source whose answer is Issuer.InlineKeys.
	InlineName string
}

// APIServer is a cluster to mirror. Without a kubeconfig it is found as for the flag.
type APIServer struct {
	Kubeconfig string
	Context    string
}

// JWKS is another party's key set.
type JWKS struct {
	URL                  string
	CertificateAuthority string
}

// Documents returns what the issuer says about its documents.
func (i *Issuer) Documents() render.Description {
	return render.Description{
		Issuers:         issuerurl.Strings(i.URLs),
		TokenIssuer:     string(i.TokenIssuer),
		JWKSURI:         i.JWKSURI,
		ExternalAddress: i.ExternalAddress,
		ExtraMetadata:   i.ExtraMetadata,
	}
}

// AcceptedIssuers returns each iss that the issuer's tokens may have.
func (i *Issuer) AcceptedIssuers() (accepted []issuerurl.Iss) {
	for _, url := range i.URLs {
		accepted = append(accepted, url.Iss())
	}
	if i.TokenIssuer != "" && !slices.Contains(accepted, i.TokenIssuer) {
		accepted = append(accepted, i.TokenIssuer)
	}
	return accepted
}

// Accepts reports whether an iss is among the issuer's AcceptedIssuers.
func (i *Issuer) Accepts(iss issuerurl.Iss) bool {
	return iss != "" && iss == i.TokenIssuer || slices.Contains(i.URLs, iss.Address())
}

// JWKSHostnames returns the host names that the issuer's jwks_uri has, under any of its URLs.
func (i *Issuer) JWKSHostnames() []string {
	if address := cmp.Or(i.JWKSURI, i.ExternalAddress); address != "" {
		return hostnames(address)
	}
	return hostnames(i.URLs...)
}

// Hostnames returns the host names of the issuer's URLs and of its jwks_uri, without its ObjectHosts.
func (i *Issuer) Hostnames() []string {
	all := record.Union(hostnames(i.URLs...), i.JWKSHostnames())
	return slices.DeleteFunc(all, func(name string) bool { return slices.Contains(i.ObjectHosts, name) })
}

func hostnames[T ~string](addresses ...T) (names []string) {
	for _, address := range addresses {
		host, _, _ := strings.Cut(strings.TrimPrefix(string(address), "https://"), "/")
		host, _, _ = strings.Cut(host, "?")
		names = append(names, route.Hostname(host))
	}
	return names
}

// Revoking returns the issuer with more keys revoked, or itself if they all are already.
func (i *Issuer) Revoking(entries []revocation.Entry) *Issuer {
	if len(entries) == 0 {
		return i
	}
	all := revocation.Union(i.RevokedKeyIDs, entries)
	if len(all) == len(i.RevokedKeyIDs) {
		return i
	}
	revoking := *i
	revoking.RevokedKeyIDs = all
	return &revoking
}
