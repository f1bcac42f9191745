package sources

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/worklimit"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
)

// newRemote returns one of an issuer's sources. thorough is as in apiserver.Config.
func newRemote(described config.Source, issuer *config.Issuer, thorough bool) *remote {
	switch {
	case described.Prebuilt != nil:
		return &remote{name: described.Prebuilt.Name(), opened: described.Prebuilt}
	case described.APIServer != nil:
		return newMirror(described.APIServer, issuer, thorough)
	}
	return newURL(described.JWKS)
}

func newMirror(cluster *config.APIServer, issuer *config.Issuer, thorough bool) *remote {
	// The name can't be the cluster's address, or a kubeconfig that is unreadable at start would
	// cost the issuer its remembered keys.
	name := "apiserver:" + cmp.Or(sanitize.Name(cluster.Kubeconfig), "default")
	if cluster.Context != "" {
		name += "#" + cluster.Context
	}
	open := func(frugal bool) (jwks.Source, error) {
		found, err := kube.Find(kube.Options{Kubeconfig: cluster.Kubeconfig, Context: cluster.Context})
		if err != nil {
			return nil, err
		}
		accepted := issuerurl.Strings(issuer.AcceptedIssuers())
		return apiserver.NewSource(found, apiserver.Config{Issuers: accepted, Thorough: thorough, Frugal: frugal})
	}
	return &remote{name: name, files: filepath.SplitList(cluster.Kubeconfig), open: open}
}

func newURL(described *config.JWKS) *remote {
	withSystemRoots, _ := jwks.URL(described.URL, nil) // The URL has been checked.
	if described.CertificateAuthority == "" {
		return &remote{name: withSystemRoots.Name(), opened: withSystemRoots}
	}
	open := func(bool) (jwks.Source, error) {
		roots, err := input.ReadCertPool(described.CertificateAuthority)
		if err != nil {
			return nil, err
		}
		return jwks.URL(described.URL, roots)
	}
	return &remote{name: withSystemRoots.Name(), files: []string{described.CertificateAuthority}, open: open}
}

// remote is a source that waits its turn, and is made anew when its settings change. A keyring reads it one call at a time.
type remote struct {
	name     string
	limiter  *worklimit.Limiter
	isFrugal func() bool
	files    []string
	// open is nil for a source that has no settings.
	open func(frugal bool) (jwks.Source, error)

	opened   jwks.Source
	settings remoteSettings
	failing  bool
}

// remoteSettings are what a source was made with.
type remoteSettings struct {
	// digest is that of its files.
	digest string
	frugal bool
}

func (s *remote) Name() string { return s.name }

func (s *remote) Read(ctx context.Context, previous jwks.Set) (reading jwks.Reading, err error) {
	defer func() { s.failing = err != nil }()
	release, err := s.limiter.Acquire(ctx, s.failing)
	if err != nil {
		return jwks.Reading{}, err
	}
	defer release()
	if err := s.reopen(s.isFrugal()); err != nil {
		return jwks.Reading{}, err
	}
	return s.opened.Read(ctx, previous)
}

func (s *remote) reopen(frugal bool) error {
	settings := remoteSettings{digest: input.Digest(s.files, config.MaxFileSize), frugal: frugal}
	isCurrent := s.opened != nil && settings == s.settings
	if s.open == nil || isCurrent {
		return nil
	}
	opened, err := s.open(frugal)
	if err != nil {
		return err
	}
	s.opened = opened
	s.settings = settings
	return nil
}
