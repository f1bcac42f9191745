package token

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json" // Case-sensitive, and refuses duplicate members.
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

const (
	// Algorithms are those that Kubernetes signs with, for a message.
	Algorithms = "RS256, ES256, ES384 or ES512"
	// LegacyIssuer is the "iss" of the tokens that are stored in Secrets.
	LegacyIssuer = "kubernetes/serviceaccount"
)

// JWT is a parsed token. Nothing in it is to be trusted before SignedBy.
type JWT struct {
	KeyID, Algorithm string
	Claims           Claims

	signed *jose.JSONWebSignature
}

// Claims are those of a service-account token.
type Claims struct {
	jwt.Claims
	AuthorizedParty json.RawMessage `json:"azp"`
	Kubernetes      struct {
		Namespace         string              `json:"namespace"`
		ServiceAccount    Reference           `json:"serviceaccount"`
		Pod               Reference           `json:"pod"`
		Node              Reference           `json:"node"`
		ValidatingWebhook Reference           `json:"validatingwebhookconfiguration"`
		MutatingWebhook   Reference           `json:"mutatingwebhookconfiguration"`
		Attestations      map[string][]string `json:"attestations"`
		WarnAfter         *jwt.NumericDate    `json:"warnafter"`
	} `json:"kubernetes.io"`
}

// Reference names an object in a claim.
type Reference struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// AlgorithmError is a token whose "alg" is not one of [Algorithms].
type AlgorithmError struct{ Found string }

func (e *AlgorithmError) Error() string {
	return fmt.Sprintf("a token with the algorithm %.20q, not %s", e.Found, Algorithms)
}

// Parse reads a signed token in compact form. An error describes what was given instead, and never
// passes on a library's words, which may quote it. An [*AlgorithmError] comes with the claims, to tell
// whose token it is.
func Parse(token string) (*JWT, error) {
	switch dots := strings.Count(token, "."); {
	case token == "":
		return nil, errors.New("nothing")
	case len(token) > input.MaxToken:
		return nil, errors.New("more than the limit of 64 KiB")
	case strings.HasPrefix(token, "ZXlK"):
		return nil, errors.New("a token in base64, as a Secret holds it; decode it first")
	case dots < 2 && strings.HasPrefix(token, "eyJ"):
		return nil, errors.New("a token that is cut short before its signature; copy it again, whole")
	case dots != 2:
		return nil, fmt.Errorf("text with %d dots, where a JWT has 2", dots)
	}
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512})
	unexpected, badAlgorithm := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err)
	var payload []byte
	switch {
	case err == nil:
		payload = signed.UnsafePayloadWithoutVerification()
	case badAlgorithm:
		payload, err = base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	}
	if err != nil {
		return nil, unreadable(token)
	}
	parsed := &JWT{signed: signed}
	if json.Unmarshal(payload, &parsed.Claims) != nil {
		return nil, errors.New("claims that aren't JSON, are repeated, or have the wrong type")
	}
	if badAlgorithm {
		return parsed, &AlgorithmError{Found: string(unexpected.Got)}
	}
	fields := &signed.Signatures[0].Header
	parsed.KeyID = fields.KeyID
	parsed.Algorithm = fields.Algorithm
	return parsed, nil
}

// SignedBy reports whether the signature holds under public. The caller must have compared the
// key's algorithm with the token's.
func (t *JWT) SignedBy(public crypto.PublicKey) bool {
	_, err := t.signed.Verify(public)
	return err == nil
}

// unreadable says which of a token's three parts is at fault.
func unreadable(token string) error {
	if at := strings.IndexFunc(token, func(r rune) bool { return !strings.ContainsRune(alphabet+".", r) }); at >= 0 {
		return fmt.Errorf("stray text from character %d on, which no token has; remove it", at+1)
	}
	if _, err := base64.RawURLEncoding.DecodeString(token[strings.LastIndex(token, ".")+1:]); err != nil {
		return errors.New("a signature that is cut short, or has stray letters after it; copy the token again, whole and alone")
	}
	return errors.New("a header or claims that are cut short or damaged; copy the token again, whole")
}

const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

// CheckLength explains a signature that doesn't hold, if its length shows that the text is at fault and not the key.
func (t *JWT) CheckLength(public crypto.PublicKey) error {
	got := len(t.signed.Signatures[0].Signature)
	want := 0
	switch key := public.(type) {
	case *rsa.PublicKey:
		// That is a whole signature by a key of another usual size.
		want = key.Size()
		if got > 128 && got%128 == 0 {
			return nil
		}
	case *ecdsa.PublicKey:
		want = 2 * ((key.Params().BitSize + 7) / 8)
	}
	switch {
	case got < want:
		return fmt.Errorf("a token that is cut short, with %d of its signature's %d bytes; copy it again, whole", got, want)
	case got > want:
		return errors.New("stray letters after the token's signature, such as a prompt's; copy the token alone")
	}
	return nil
}
