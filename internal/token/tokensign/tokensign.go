// Package tokensign signs tokens as kube-apiserver does, for the made-up clusters of serve --dev and of verifytest.
// It is the only code here that signs, and it takes no key from outside.
//
// Call [NewSigner], then [Signer.Sign].
package tokensign

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/uuid"

	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Signer has a key whose private half never leaves memory.
type Signer struct {
	Key    jwks.Key
	signer jose.Signer
}

// NewSigner makes a new key.
func NewSigner() (*Signer, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	key, err := jwks.NewKey("", private.Public())
	if err != nil {
		return nil, err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: private, KeyID: key.ID()}}, nil)
	return &Signer{Key: key, signer: signer}, err
}

// Token describes one. Only Pod and Node are optional.
type Token struct {
	Issuer         string
	Namespace      string
	ServiceAccount string
	Pod            string
	Node           string
	Audiences      []string
	IssuedAt       time.Time
	Lifetime       time.Duration
}

// claims doesn't embed jwt.Claims, which writes a single audience as a string where kube-apiserver writes a list.
type claims struct {
	Audiences  []string `json:"aud"`
	Expiry     int64    `json:"exp"`
	IssuedAt   int64    `json:"iat"`
	Issuer     string   `json:"iss"`
	ID         string   `json:"jti"`
	Kubernetes objects  `json:"kubernetes.io"`
	NotBefore  int64    `json:"nbf"`
	Subject    string   `json:"sub"`
}

type objects struct {
	Namespace      string           `json:"namespace"`
	Node           *token.Reference `json:"node,omitempty"`
	Pod            *token.Reference `json:"pod,omitempty"`
	ServiceAccount *token.Reference `json:"serviceaccount"`
}

// Sign returns the token in compact form.
func (s *Signer) Sign(t Token) (string, error) {
	return jwt.Signed(s.signer).Claims(claims{
		Audiences: t.Audiences,
		Expiry:    t.IssuedAt.Add(t.Lifetime).Unix(),
		IssuedAt:  t.IssuedAt.Unix(),
		Issuer:    t.Issuer,
		ID:        uuid.NewString(),
		NotBefore: t.IssuedAt.Unix(),
		Subject:   "system:serviceaccount:" + t.Namespace + ":" + t.ServiceAccount,
		Kubernetes: objects{
			Namespace:      t.Namespace,
			Node:           t.reference("nodes/", t.Node),
			Pod:            t.reference(t.Namespace+"/pods/", t.Pod),
			ServiceAccount: t.reference(t.Namespace+"/serviceaccounts/", t.ServiceAccount),
		},
	}).Serialize()
}

// reference gives an object the same UID in each of its issuer's tokens.
func (t Token) reference(collection, name string) *token.Reference {
	if name == "" {
		return nil
	}
	uid := uuid.NewSHA1(uuid.NameSpaceURL, []byte(t.Issuer+"/"+collection+name))
	return &token.Reference{Name: name, UID: uid.String()}
}
