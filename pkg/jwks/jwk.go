package jwks

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-jose/go-jose/v4/json" // Case-sensitive, and refuses duplicate members.

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// jsonDocument is a JWKS, or enough of a JWK to tell it from one.
type jsonDocument struct {
	Keys []json.RawMessage `json:"keys"`
	Type string            `json:"kty"`
	// Kind is set in a Kubernetes object.
	Kind json.RawMessage `json:"kind"`
}

func decodeDocument(data []byte) (jsonDocument, error) {
	var document jsonDocument
	err := json.Unmarshal(data, &document)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return document, fmt.Errorf("is not valid JSON at byte %d; it is truncated, mistyped, or not a JWKS", syntax.Offset)
	}
	if err != nil {
		return document, errors.New(`is not a JWKS; it must be one object with one "keys" list`)
	}
	if len(document.Keys) > maxKeys {
		return document, errTooManyKeys
	}
	return document, nil
}

func (p *parser) jsonFile(data []byte) error {
	document, err := decodeDocument(data)
	switch {
	case err != nil:
		return err
	case document.Type != "" && document.Keys != nil:
		return errors.New(`has both "kty" and "keys"; put every key in the "keys" list`)
	case document.Type != "":
		document.Keys = []json.RawMessage{data}
	case string(document.Kind) == `"Secret"` && document.Keys == nil:
		return errors.New(`is a Kubernetes Secret, not a key; get the key out with jq -r '.data["NAME"]' FILE | base64 -d`)
	case string(document.Kind) == `"ConfigMap"` && document.Keys == nil:
		return errors.New(`is a Kubernetes ConfigMap, not a key; get the key out with jq -r '.data["NAME"]' FILE`)
	case string(document.Kind) == `"List"` && document.Keys == nil:
		return errors.New(`is a list of Kubernetes objects, not a key; ` +
			`get the key out with jq -r '.items[0].data["NAME"]' FILE, and for a Secret base64 -d`)
	case len(document.Keys) == 0:
		return errors.New(`holds no key; JSON must be a JWK, or a JWKS with a key in its "keys" list`)
	}
	for i, raw := range document.Keys {
		where := fmt.Sprintf("key %d", i+1)
		if err := p.jwk(where, raw); err != nil {
			return fmt.Errorf("%s %w", where, err)
		}
	}
	return nil
}

// jwk adds a key. It forgives faults that leave no doubt about the key.
func (p *parser) jwk(where string, raw []byte) error {
	key, err := decodeJWK(raw)
	var members publickey.Members
	if err != nil && json.Unmarshal(raw, &members) == nil {
		forgiven := respell(members)
		key, err = decodeJWK(members.Encode())
		if err != nil {
			key, err = decodeWithoutCertificate(members, err)
			forgiven = append(forgiven, `a certificate in "x5c" that breaks X.509's rules, as with a negative serial number`)
		}
		if err == nil {
			p.warn("%s has %s, which some relying parties refuse; it is published without", where, strings.Join(forgiven, " and "))
		}
	}
	if err != nil {
		return err
	}
	return p.add(where, key)
}

// decodeWithoutCertificate is for a JWK that has been refused. It returns the key if the only fault is in the form of a
// certificate of that very key. Otherwise it names the certificate's member that is at fault, or returns the refusal.
func decodeWithoutCertificate(members publickey.Members, refusal error) (Key, error) {
	var chain [][]byte
	_ = json.Unmarshal(members["x5c"], &chain) // What isn't base64 certifies no key.
	// The thumbprints are checked against x5c, so it goes last.
	for _, name := range []string{"x5u", "x5t#S256", "x5t", "x5c"} {
		delete(members, name)
		key, err := decodeJWK(members.Encode())
		if err != nil {
			continue
		}
		if name == "x5c" && len(chain) > 0 && certifies(chain[0], key) {
			return key, nil
		}
		return Key{}, fmt.Errorf("has an %q that is corrupt, or is of another key; remove that member, which no relying party needs", name)
	}
	return Key{}, refusal
}

func certifies(certificate []byte, key Key) bool {
	public, _ := certifiedKey(certificate)
	certified, err := NewKey(key.ID(), public)
	return err == nil && certified == key
}

// respell corrects the encoding of members, and says what it has found.
func respell(members publickey.Members) (found []string) {
	for _, name := range []string{"n", "e", "x", "y"} {
		var value string
		if json.Unmarshal(members[name], &value) == nil && strings.ContainsAny(value, "=+/") {
			members[name], _ = json.Marshal(strings.NewReplacer("+", "-", "/", "_").Replace(strings.TrimRight(value, "=")))
			found = append(found, fmt.Sprintf("padding or standard base64 in %q", name))
		}
	}
	var chain []string
	if json.Unmarshal(members["x5c"], &chain) == nil && strings.ContainsAny(strings.Join(chain, ""), " \t") {
		for i := range chain {
			chain[i] = strings.Join(strings.Fields(chain[i]), "")
		}
		members["x5c"], _ = json.Marshal(chain)
		found = append(found, `blanks in "x5c"`)
	}
	return found
}

func decodeJWK(raw []byte) (Key, error) {
	decoded, _, err := publickey.DecodeJWK(raw)
	return Key{decoded}, err
}
