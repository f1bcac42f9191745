package doctor

import (
	"github.com/go-jose/go-jose/v4/json" // Case-sensitive, and refuses duplicate members.

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// textOf returns a member of a JWK or a discovery document, or "" if it is missing or isn't a string.
func textOf(object map[string]json.RawMessage, name string) string {
	var value string
	if json.Unmarshal(object[name], &value) != nil {
		return ""
	}
	return value
}

// listOf returns a member of a JWK or a discovery document, or nil if it is missing or isn't a list of strings.
func listOf(object map[string]json.RawMessage, name string) []string {
	var values []string
	if json.Unmarshal(object[name], &values) != nil {
		return nil
	}
	return values
}

// splitKeys returns the entries of a JWKS, unparsed.
func splitKeys(body []byte) (keys []json.RawMessage, ok bool) {
	var document struct {
		Keys []json.RawMessage `json:"keys"`
	}
	err := json.Unmarshal(body, &document)
	return document.Keys, err == nil && document.Keys != nil
}

// material is the members that make up a public key, as they are spelled. It can be compared even if the key is corrupt.
type material struct{ n, e, x, y string }

func materialOf(jwk publickey.Members) material {
	return material{n: textOf(jwk, "n"), e: textOf(jwk, "e"), x: textOf(jwk, "x"), y: textOf(jwk, "y")}
}

// bareKey reads only an entry's ID and the members that make up the key.
func bareKey(jwk publickey.Members) (jwks.Key, bool) {
	reading, err := jwks.Parse(jwk.Bare().Encode())
	if err != nil {
		return jwks.Key{}, false
	}
	return reading.Keys.Keys()[0], true
}
