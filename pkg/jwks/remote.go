package jwks

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4/json" // Case-sensitive, and refuses duplicate members.

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// remote reads a JWKS that another party serves.
func (p *parser) remote(data []byte) error {
	document, err := decodeDocument(data)
	if err != nil {
		return err
	}
	if document.Keys == nil {
		return errors.New(`is not a JWKS: it has no "keys" list; give the issuer's jwks_uri`)
	}
	// Leaked keys come first, so that their warnings are never among those that are cut off.
	var public []int
	for i, raw := range document.Keys {
		if key, leaked := leakedKey(raw); leaked {
			p.warn("skipped key %d (%.100q), which is served with its private half, so anyone can sign with it; revoke it", i+1, key.ID())
			p.leaked = append(p.leaked, key.Fingerprint())
		} else {
			public = append(public, i)
		}
	}
	p.leaked = slices.Compact(slices.Sorted(slices.Values(p.leaked)))
	var unusable error
	for _, i := range public {
		where := fmt.Sprintf("key %d", i+1)
		if err := p.jwk(where, document.Keys[i]); err != nil {
			p.warn("skipped %s, which %v", where, err)
			if !errors.Is(err, publickey.ErrNotForSigning) {
				unusable = fmt.Errorf("has no usable key: %s %w", where, err)
			}
		}
	}
	// Another entry may have only the public half of the same key.
	p.keys = slices.DeleteFunc(p.keys, func(key Key) bool { return slices.Contains(p.leaked, key.Fingerprint()) })
	// A list of nothing but broken keys is a fault, not a statement that there are no keys. A leak must take effect, though,
	// and a fault would keep the last good keys.
	if len(p.keys) == 0 && len(p.leaked) == 0 {
		return unusable
	}
	return nil
}

// leakedKey returns the key of a JWK that has any part of its private half, whatever else is wrong with the entry.
func leakedKey(raw []byte) (_ Key, leaked bool) {
	var members publickey.Members
	if json.Unmarshal(raw, &members) != nil || len(members.Private()) == 0 {
		return Key{}, false
	}
	bare := members.Bare()
	respell(bare)
	key, err := decodeJWK(bare.Encode())
	return key, err == nil
}
