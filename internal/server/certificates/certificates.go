// Package certificates keeps serving certificates current, from files or from an ACME CA.
//
// [Load] each pair into a [Set], give its GetCertificate to the server, and call [Set.Run]. [NewACME] adds to a Set.
package certificates

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
)

// A refused pair may become good with no change to its files: its time comes, or they can be read again.
const retryInterval = time.Second

// Files name a certificate chain and its key.
type Files struct {
	Cert, Key string
	// Names, if set, are served with this pair in place of the names in the certificate.
	Names []string
}

// Certificate is a pair of files, and the last good certificate that they held.
type Certificate struct {
	files   Files
	current atomic.Pointer[tls.Certificate]
	// refusal is why the files are not what is in use.
	refusal   atomic.Pointer[error]
	reloading sync.Mutex
}

// Load reads a pair, which a running server reads again when either file changes.
func Load(files Files) (*Certificate, error) {
	pair, err := files.load()
	if err != nil {
		return nil, err
	}
	c := Fixed(pair)
	c.files = files
	return c, nil
}

// Fixed is for a pair that is in no file. It must have its Leaf.
func Fixed(pair *tls.Certificate) *Certificate {
	c := &Certificate{}
	c.current.Store(pair)
	return c
}

// checkDates says why clients would refuse a certificate now.
func (f Files) checkDates(leaf *x509.Certificate) error {
	switch now := time.Now(); {
	case now.After(leaf.NotAfter):
		return fmt.Errorf("%s: the certificate expired at %s; renew it", f.Cert, timestamp.Format(leaf.NotAfter))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("%s: the certificate isn't valid until %s; wait, or check the clock", f.Cert, timestamp.Format(leaf.NotBefore))
	}
	return nil
}

func (c *Certificate) reload(logger *slog.Logger) {
	c.reloading.Lock()
	defer c.reloading.Unlock()
	old := c.current.Load()
	previous := c.refusal.Load()
	pair, err := c.files.load()
	if err == nil && c.files.checkDates(old.Leaf) == nil {
		err = c.files.checkDates(pair.Leaf)
	}
	if err != nil {
		err = fmt.Errorf("the new certificate is refused, and the old one stays in use: %w", err)
		c.refusal.Store(&err)
		if previous == nil || (*previous).Error() != err.Error() {
			logger.Error("certificate not reloaded", "err", err)
		}
		return
	}
	c.current.Store(pair)
	c.refusal.Store(nil)
	if previous != nil || !slices.EqualFunc(old.Certificate, pair.Certificate, bytes.Equal) {
		logger.Info("certificate reloaded", "file", c.files.Cert, "expires", pair.Leaf.NotAfter)
	}
}

// serves reports whether the certificate has a name, which may be a wildcard.
func (c *Certificate) serves(name string) bool {
	names := c.files.Names
	if len(names) == 0 {
		names = c.current.Load().Leaf.DNSNames
	}
	return slices.ContainsFunc(names, func(own string) bool { return strings.EqualFold(own, name) })
}

// Set is a server's certificates, with the default first.
type Set []*Certificate

// GetCertificate prefers an exact name to a wildcard, then names given in flags to those in certificates, and then
// any other pair to the default.
func (all Set) GetCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if len(all) == 0 {
		return nil, fmt.Errorf("there is no certificate for %.100q", hello.ServerName)
	}
	wanted := hello.ServerName
	if local, ok := hello.Conn.LocalAddr().(*net.TCPAddr); ok && wanted == "" {
		// A client that dials an IP address sends no name.
		wanted = local.IP.String()
	}
	return cmp.Or(all.find(wanted), all[0]).current.Load(), nil
}

// Covers reports whether a client that asks for a host gets a certificate that is valid for it.
func (all Set) Covers(host string) bool {
	return len(all) > 0 && cmp.Or(all.find(host), all[0]).current.Load().Leaf.VerifyHostname(host) == nil
}

func (all Set) find(wanted string) *Certificate {
	_, parent, _ := strings.Cut(wanted, ".")
	for _, name := range [...]string{wanted, "*." + parent} {
		for _, explicit := range [...]bool{true, false} {
			for i := range all {
				c := all[(i+1)%len(all)] // The default comes last.
				hasOwnNames := len(c.files.Names) > 0
				if hasOwnNames == explicit && c.serves(name) {
					return c
				}
			}
		}
	}
	return nil
}

// Problems says why a reload failed, and why clients refuse a certificate that is in use.
func (all Set) Problems() (problems []error) {
	for _, c := range all {
		err := c.files.checkDates(c.current.Load().Leaf)
		if refusal := c.refusal.Load(); refusal != nil {
			err = errors.Join(*refusal, err)
		}
		if err != nil {
			problems = append(problems, err)
		}
	}
	return problems
}

// Leaves returns the certificates that are in use.
func (all Set) Leaves() (leaves []*x509.Certificate) {
	for _, c := range all {
		leaves = append(leaves, c.current.Load().Leaf)
	}
	return leaves
}

// Run reloads each pair when its files change, until ctx is done.
func (all Set) Run(ctx context.Context, logger *slog.Logger) {
	for _, problem := range all.Problems() {
		logger.Error(problem.Error())
	}
	var watcher filewatch.Watcher
	for _, c := range all {
		if c.files.Cert != "" {
			watcher.Watch(c.files.Cert, func() { c.reload(logger) })
			watcher.Watch(c.files.Key, func() { c.reload(logger) })
		}
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { watcher.Run(ctx) })
	retry := time.Tick(retryInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-retry:
		}
		for _, c := range all {
			if c.refusal.Load() != nil {
				c.reload(logger)
			}
		}
	}
}
