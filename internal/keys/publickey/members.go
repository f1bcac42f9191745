package publickey

import (
	"slices"

	"github.com/go-jose/go-jose/v4/json" // Case-sensitive, and refuses duplicate members.
)

// Members is a JWK that is yet to be checked.
type Members map[string]json.RawMessage

// Private returns the names of the members that hold a part of a private or a symmetric key (RFC 7518, section 6).
// Some libraries write them into a public key too, with no value.
func (m Members) Private() []string {
	return slices.DeleteFunc([]string{"d", "p", "q", "dp", "dq", "qi", "oth", "k"}, func(name string) bool {
		return slices.Contains([]string{"", "null", `""`, "[]"}, string(m[name]))
	})
}

// Bare returns only the ID and the members that make up the public key.
func (m Members) Bare() Members {
	bare := Members{}
	for _, name := range []string{"kid", "kty", "n", "e", "crv", "x", "y"} {
		var text string
		if json.Unmarshal(m[name], &text) == nil && text != "" {
			bare[name] = m[name]
		}
	}
	return bare
}

// Encode returns the JWK as JSON.
func (m Members) Encode() []byte {
	// This package's RawMessage encodes only through a pointer.
	pointers := map[string]*json.RawMessage{}
	for name, value := range m {
		pointers[name] = &value
	}
	encoded, _ := json.Marshal(pointers) // They have been decoded.
	return encoded
}
