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
		return errors.New(`is a list of Kubernetes objects, not a key; get the key out with jq -r '.items[0].data["NAME"]' FILE, and for a Secret base64 -d`)
	case len(document.Keys) == 0:
		return errors.New(`holds no key; JSON must be a JWK, or a JWKS with a key in its "keys" list`)
	}
	for i, raw := range document.Keys {
		where := fmt.Sprintf("key %d", i+1)
		if _, err := p.jwk(where, raw); err != nil {
			return fmt.Errorf("%s %w", where, err)
		}
	}
	return nil
}

func (p *parser) remote(data []byte) error {
	document, err := decodeDocument(data)
	if err != nil {
		return err
	}
	if document.Keys == nil {
		return errors.New(`is not a JWKS: it has no "keys" list; give the issuer's jwks_uri`)
	}
	var unusable error
	for i, raw := range document.Keys {
		where := fmt.Sprintf("key %d", i+1)
		wasPrivate, err := p.jwk(where, raw)
		if err != nil {
			p.warn("skipped %s, which %v", where, err)
			if !errors.Is(err, publickey.ErrNotForSigning) {
				unusable = fmt.Errorf("has no usable key: %s %w", where, err)
			}
			continue
		}
		if wasPrivate {
			p.warn("%s is served with its private half, so anyone can sign with it; revoke it", where)
		}
	}
	// A list of nothing but broken keys is a fault, not a statement that there are no keys.
	if len(p.keys) == 0 {
		return unusable
	}
	return nil
}

// jwk adds a key. It forgives spellings that leave no doubt about the key, and names the member that is at fault.
func (p *parser) jwk(where string, raw []byte) (wasPrivate bool, err error) {
	key, wasPrivate, err := decodeJWK(raw)
	var members map[string]json.RawMessage
	if err != nil && json.Unmarshal(raw, &members) == nil {
		respelled := respell(members)
		if key, wasPrivate, err = decodeMembers(members); err == nil {
			p.warn("%s has %s, which some relying parties refuse; it is published without", where, strings.Join(respelled, " and "))
		}
		for _, name := range []string{"x5c", "x5t", "x5t#S256", "x5u"} {
			if _, has := members[name]; has && err != nil {
				delete(members, name)
				if _, _, rest := decodeMembers(members); rest == nil {
					err = fmt.Errorf("has an %q that is corrupt, or is of another key; remove that member, which no relying party needs", name)
				}
			}
		}
	}
	if err == nil {
		err = p.add(where, key)
	}
	return wasPrivate, err
}

// respell corrects the encoding of members, and says what it has found.
func respell(members map[string]json.RawMessage) (found []string) {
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

func decodeMembers(members map[string]json.RawMessage) (key Key, wasPrivate bool, err error) {
	// This package's RawMessage encodes only through a pointer.
	pointers := map[string]*json.RawMessage{}
	for name, value := range members {
		pointers[name] = &value
	}
	raw, _ := json.Marshal(pointers) // They have just been decoded.
	return decodeJWK(raw)
}

func decodeJWK(raw []byte) (key Key, wasPrivate bool, err error) {
	decoded, wasPrivate, err := publickey.DecodeJWK(raw)
	return Key{decoded}, wasPrivate, err
}
