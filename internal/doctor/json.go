package doctor

import (
	"github.com/go-jose/go-jose/v4/json"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// splitKeys returns the entries of a JWKS, unparsed.
func splitKeys(body []byte) (keys []json.RawMessage, ok bool) {
	var document struct {
		Keys []json.RawMessage `json:"keys"`
	}
	err := json.Unmarshal(body, &document)
	return document.Keys, err == nil && document.Keys != nil
}

// members is the JSON of a JWK or a discovery document.
type members map[string]json.RawMessage

func (m members) text(name string) string {
	var value string
	_ = json.Unmarshal(m[name], &value) // What is missing or isn't a string counts as empty.
	return value
}

func (m members) list(name string) []string {
	var values []string
	if json.Unmarshal(m[name], &values) != nil {
		return nil
	}
	return values
}

// material is the members that make up a public key, as they are spelled. It can be compared even if the key is corrupt.
type material struct{ n, e, x, y string }

func (m members) material() material {
	return material{n: m.text("n"), e: m.text("e"), x: m.text("x"), y: m.text("y")}
}

// bareKey reads only an entry's ID and the members that make up the key.
func (m members) bareKey() (jwks.Key, bool) {
	reading, err := jwks.Parse(publickey.Members(m).Bare().Encode())
	if err != nil {
		return jwks.Key{}, false
	}
	return reading.Keys.Keys()[0], true
}
