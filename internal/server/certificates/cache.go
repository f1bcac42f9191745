package certificates

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/atomicfile"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// No host that can be ordered has an underscore.
const challengeSuffix, accountName = "_challenge", "_account"

// cache is a directory with the account's key, and NAME.pem with the key and the chain of each host.
type cache string

// newCache keeps CAs apart, so that a test CA's certificates aren't served after a switch to the real one.
func newCache(dir, directoryURL string) cache {
	return cache(filepath.Join(dir, fmt.Sprintf("ca-%.6x", sha256.Sum256([]byte(directoryURL)))))
}

func (c cache) path(name string) string { return filepath.Join(string(c), name+".pem") }

func (c cache) load(name string) (*tls.Certificate, error) {
	// A host that has no certificate is looked for every second, and wording the error for a missing file is slow.
	if _, err := os.Stat(c.path(name)); err != nil {
		return nil, err
	}
	return Files{Cert: c.path(name), Key: c.path(name)}.load()
}

func (c cache) store(name string, pair *tls.Certificate) error {
	der, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return err
	}
	content := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	for _, der := range pair.Certificate {
		content = append(content, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return atomicfile.Write(c.path(name), content, 0o600)
}

func (c cache) remove(name string) { _ = os.Remove(c.path(name)) } // The next challenge replaces it.

// removeAbandoned deletes any private key that a killed process has left under a temporary name.
func (c cache) removeAbandoned() {
	entries, _ := os.ReadDir(string(c)) // accountKey reports a directory that can't be used.
	for _, entry := range entries {
		atomicfile.RemoveAbandoned(string(c), entry, time.Minute)
	}
}

// accountKey makes the key at the first start.
func (c cache) accountKey() (crypto.Signer, error) {
	content, err := input.ReadText(c.path(accountName), input.MaxDocument)
	if errors.Is(err, fs.ErrNotExist) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
		if err := os.MkdirAll(string(c), 0o700); err != nil {
			return nil, err
		}
		return key, c.store(accountName, &tls.Certificate{PrivateKey: key})
	} else if err != nil {
		return nil, err
	}
	clean, err := cleanKey(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w, or remove the file to get a new account", c.path(accountName), err)
	}
	key, _ := keyutil.ParsePrivateKeyPEM(clean)
	if signer, ok := key.(crypto.Signer); ok {
		return signer, nil
	}
	return nil, fmt.Errorf("%s: holds no private key; restore it, or remove it to get a new account", c.path(accountName))
}
