package publish

import (
	"crypto/sha256"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// digests has what some files hold. A copy has two or three, and a map would take room for eight.
type digests []fileDigest

type fileDigest struct {
	name   string
	digest [sha256.Size]byte
}

func (ds digests) has(name string, body []byte) bool {
	return slices.Contains(ds, fileDigest{name, sha256.Sum256(body)})
}

func (ds *digests) set(name string, body []byte) {
	*ds = slices.DeleteFunc(*ds, func(d fileDigest) bool { return d.name == name })
	*ds = append(*ds, fileDigest{name, sha256.Sum256(body)})
}

// rendering is a key set, and the digest of its JWKS. Most passes find that very document, and so need no encoding or parsing.
type rendering struct {
	keys   jwks.Set
	digest [sha256.Size]byte
}

func (r rendering) isIn(file *destination.Object) bool {
	return file != nil && sha256.Sum256(file.Body) == r.digest
}

// keysOf is parseKeys.
func (r rendering) keysOf(file *destination.Object) []jwks.Key {
	if r.isIn(file) {
		return r.keys.Keys()
	}
	keys, _ := parseKeys(file)
	return keys
}

// renderJWKS is render.JWKS.
func (p *plan) renderJWKS(set jwks.Set) []byte {
	found := p.found[p.layout.jwksName]
	if set.Equal(p.rendered.keys) && p.rendered.isIn(found) {
		return found.Body
	}
	body := render.JWKS(set)
	p.rendered = rendering{keys: set, digest: sha256.Sum256(body)}
	return body
}
