// Package render makes an issuer's discovery document and its JWKS: a description and keys in, bytes
// out, with no I/O. The handler and the publisher both use it, so a copy can't differ from what is served.
//
// Check a [Description] with [New], then call [Renderer.Configuration] and [JWKS].
package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// The media types of the two documents.
const (
	ConfigurationType = "application/json"
	JWKSType          = "application/jwk-set+json"
)

// Description has the fields of discovery.Config that decide what the documents say.
type Description struct {
	Issuers         []string
	TokenIssuer     string
	JWKSURI         string
	ExternalAddress string
	ExtraMetadata   map[string]json.RawMessage
}

// Renderer is a Description that has been checked.
type Renderer struct {
	Issuers []Issuer
	// Override is where the JWKS is served besides the standard paths.
	Override route.Path
	// extraMembers is the extra metadata as the tail of a JSON object, from its leading comma.
	extraMembers []byte
}

// Issuer is one of Description.Issuers.
type Issuer struct {
	URL, JWKSURI string
	// Name is what its discovery document says: the URL, unless it is the first and there is a TokenIssuer.
	Name           string
	Hostname, Port string
	// Prefix is the URL's path, as in route.Path.
	Prefix string
}

// New reports all that is wrong with the fields that are set. So a caller can check one field at a time,
// to tie an error to its flag.
func New(d Description) (Renderer, error) {
	issuers, issuersErr := d.issuers()
	override, overrideErr := d.overridePath()
	extraMembers, extraErr := d.extraMembers()
	return Renderer{Issuers: issuers, Override: override, extraMembers: extraMembers}, errors.Join(issuersErr, overrideErr, extraErr)
}

// Check returns the error of New.
func Check(d Description) error {
	_, err := New(d)
	return err
}

// metadata has kube-apiserver's fields, in its order.
type metadata struct {
	Issuer        string   `json:"issuer"`
	JWKSURI       string   `json:"jwks_uri"`
	ResponseTypes []string `json:"response_types_supported"`
	SubjectTypes  []string `json:"subject_types_supported"`
	Algorithms    []string `json:"id_token_signing_alg_values_supported"`
	// Address is ours, and only in a document that names a token issuer. Without it, nobody outside could tell such a
	// document from one that is in the wrong place.
	Address string `json:"issuer_address,omitempty"`
}

// Configuration returns the discovery document of one of r.Issuers.
func (r Renderer) Configuration(issuer Issuer, keys jwks.Set) []byte {
	algorithms := []string{}
	for _, key := range keys.Keys() {
		algorithms = append(algorithms, key.Algorithm())
	}
	slices.Sort(algorithms)
	fields := metadata{
		Issuer:        issuer.Name,
		JWKSURI:       issuer.JWKSURI,
		ResponseTypes: []string{"id_token"},
		SubjectTypes:  []string{"public"},
		Algorithms:    slices.Compact(algorithms),
	}
	if issuer.Name != issuer.URL {
		fields.Address = issuer.URL
	}
	body := mustEncode(json.Marshal(fields))
	return slices.Concat(body[:len(body)-1], r.extraMembers, []byte("}"))
}

// JWKS returns the key set's document, which is the same under any issuer.
func JWKS(keys jwks.Set) []byte { return mustEncode(keys.MarshalJSON()) }

// mustEncode is for strings and checked public keys, which always encode.
func mustEncode(body []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return body
}

// ShortMaxAge bounds the caching of keys for as long as a store has never answered, and of an ended issuer's lack of them.
const ShortMaxAge = 10 * time.Second

// CacheControl returns the header of both documents, for a maxAge as in discovery.Config.
func CacheControl(maxAge time.Duration, open bool) string {
	// A shared cache that kept a guarded document would hand it to anyone.
	scope := "private"
	if open {
		scope = "public"
	}
	return fmt.Sprintf("%s, max-age=%d", scope, max(cmp.Or(maxAge, 5*time.Minute), 0)/time.Second)
}
