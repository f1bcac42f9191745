// Package discovery serves an issuer's OpenID Connect discovery document and its JWKS.
//
// Make a [Handler] with [NewHandler], subscribe its Update method to a [jwks.Keyring], and put it in
// front of your own handler with [Handler.Wrap]. Requests only look up bytes that were rendered when
// the keys last changed.
package discovery

import (
	"encoding/json"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

// The standard paths of the two documents.
const (
	ConfigurationPath = route.ConfigurationPath
	JWKSPath          = route.JWKSPath
)

// Config describes the documents of one key set. Issuers and Access are required.
type Config struct {
	// Issuers each get a discovery document that names them, exactly as written. Host picks between
	// those that share a path, and the first also answers at the root.
	Issuers []string
	// TokenIssuer is the iss of a cluster's tokens, if that isn't where the documents are served, as with
	// https://kubernetes.default.svc.cluster.local. The first issuer's document then names it instead.
	TokenIssuer string
	// JWKSURI overrides jwks_uri. Its path is served too.
	JWKSURI string
	// ExternalAddress is the HOST[:PORT] that jwks_uri is built on when there is no override.
	// Without either, it is built on the issuer.
	ExternalAddress string
	// ExtraMetadata follows the five standard fields of the discovery document, and can't replace them.
	ExtraMetadata map[string]json.RawMessage
	// MaxAge is how long the documents may be cached. The default is 5 minutes; negative means not at all.
	MaxAge time.Duration
	// Access decides who may read the documents: [AllowAll], or an Authorizer such as rbac.Guard.
	Access Authorizer
	// Registerer, if set, gets the request metrics. Handlers may share one.
	Registerer prometheus.Registerer
}
