package token

import (
	"context"
	"crypto"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// KeySet is keys that are at hand.
type KeySet struct {
	jwks.Set
	// Parsed is optional, for a caller that checks many tokens.
	Parsed *ParsedKeys
}

// Lookup implements Keys.
func (s KeySet) Lookup(_ context.Context, id string) (jwks.Key, crypto.PublicKey, error) {
	key, ok := s.Set.Lookup(id)
	if !ok {
		return key, nil, &Refusal{Reason: ErrUnknownKey, Found: Quote(id), Expected: "the ID of a published key"}
	}
	return key, s.Parsed.public(key), nil
}

// Trusts implements Keys.
func (s KeySet) Trusts(key jwks.Key, _ time.Time) bool {
	published, _ := s.Set.Lookup(key.ID())
	return published == key
}

const maxParsedKeys = 1000

// ParsedKeys spares decoding a key for each token. It goes by the whole key, not its ID, and has no say in which are trusted.
type ParsedKeys struct {
	recent *lru.Cache[jwks.Key, crypto.PublicKey]
}

// NewParsedKeys returns an empty cache, which is safe for concurrent use.
func NewParsedKeys() *ParsedKeys {
	recent, _ := lru.New[jwks.Key, crypto.PublicKey](maxParsedKeys) // Only a size below 1 is an error.
	return &ParsedKeys{recent}
}

func (p *ParsedKeys) public(key jwks.Key) crypto.PublicKey {
	if p == nil {
		return key.Public()
	}
	public, found := p.recent.Get(key)
	if !found {
		public = key.Public()
		p.recent.Add(key, public)
	}
	return public
}
