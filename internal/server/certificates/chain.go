package certificates

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/pemfile"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// load reads both files. The chain may be in any order, and either file may hold the other's blocks too.
func (f Files) load() (*tls.Certificate, error) {
	chainText, chainErr := input.ReadText(f.Cert, input.MaxDocument)
	keyText, keyErr := input.ReadText(f.Key, input.MaxDocument)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := keyPair(chainText, keyText)
	if err == nil {
		return pair, nil
	}
	if hasExplicitCurve(chainText) || hasExplicitCurve(keyText) {
		err = errors.New("the key spells out its curve's parameters, so convert it with openssl ec -in FILE -param_enc named_curve, " +
			"and get a certificate for the result")
	}
	return nil, fmt.Errorf("%s and %s: %w", f.Cert, f.Key, err)
}

// keyPair is tls.X509KeyPair, which takes only the first certificate for the key's, and skips a block that it can't read.
func keyPair(chainText, keyText []byte) (*tls.Certificate, error) {
	chain, err := pemfile.Chain(chainText)
	if err != nil {
		return nil, fmt.Errorf("the chain is truncated or corrupt: %w", err)
	}
	key, err := cleanKey(keyText)
	if err != nil {
		return nil, fmt.Errorf("in the key's file, %w", err)
	}
	var mismatch error
	if len(chain) == 0 {
		_, mismatch = tls.X509KeyPair(chainText, nil) // This says what the file has instead.
	}
	for _, leaf := range chain {
		pair, err := tls.X509KeyPair(pemfile.Encode(pemfile.Block{Type: pemfile.CertificateType, Bytes: leaf.Raw}), key)
		if err == nil {
			pair.Leaf = leaf
			pair.Certificate = leafFirst(leaf, chain)
			return &pair, nil
		}
		mismatch = cmp.Or(mismatch, err)
	}
	return nil, fmt.Errorf("%w; give a PEM certificate and its own unencrypted key", mismatch)
}

// cleanKey returns a key's file in a form that encoding/pem reads in full.
func cleanKey(text []byte) ([]byte, error) {
	blocks, err := pemfile.Decode(bytes.TrimRight(text, "\x00"))
	if err != nil {
		return nil, err
	}
	// As in crypto/tls, the first key counts.
	first := slices.IndexFunc(blocks, func(block pemfile.Block) bool { return strings.HasSuffix(block.Type, "PRIVATE KEY") })
	if first >= 0 && blocks[first].Encrypted {
		return nil, fmt.Errorf("%s is encrypted; give the unencrypted key, from openssl pkey -in FILE", blocks[first])
	}
	return pemfile.Encode(blocks...), nil
}

func hasExplicitCurve(text []byte) bool {
	blocks, _ := pemfile.Decode(text) // The blocks before any damage are enough for a guess.
	return slices.ContainsFunc(blocks, func(block pemfile.Block) bool { return publickey.HasExplicitCurve(block.Bytes) })
}

// leafFirst puts each certificate's signer after it, as TLS 1.2 requires. Any others follow in their order.
func leafFirst(leaf *x509.Certificate, chain []*x509.Certificate) (ordered [][]byte) {
	rest := slices.Clone(chain)
	for next := slices.IndexFunc(rest, leaf.Equal); next >= 0; {
		last := rest[next]
		ordered = append(ordered, last.Raw)
		rest = slices.Delete(rest, next, next+1)
		next = slices.IndexFunc(rest, func(signer *x509.Certificate) bool { return last.CheckSignatureFrom(signer) == nil })
	}
	for _, other := range rest {
		ordered = append(ordered, other.Raw)
	}
	return ordered
}
