package fleet

import (
	"cmp"
	"context"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
)

// source belongs to an issuer. One of a key file is on the fleet's one watcher.
type source struct {
	jwks.Source
	issuer *Issuer
	// path is empty unless it is a key file.
	path string
	read bool
	// firstSight is how the file stood before its first read, until the watcher takes that over.
	firstSight atomic.Pointer[filewatch.Sight]
}

func (i *Issuer) newSource(described config.Source) jwks.Source {
	if described.File != "" {
		return &source{Source: jwks.File(described.File), issuer: i, path: described.File}
	}
	if described.InlineName != "" {
		return &source{Source: givenSource{described.InlineName, i}, issuer: i}
	}
	mirror := apiserver.Config{
		Issuers:  i.config.Load().AcceptedIssuers(),
		Thorough: i.fleet.config.Provider.Once,
	}
	remote := newRemote(described, mirror)
	remote.fleet = i.fleet
	return &source{Source: remote, issuer: i}
}

func (s *source) Read(ctx context.Context, previous jwks.Set) (jwks.Reading, error) {
	if s.read {
		return s.Source.Read(ctx, previous)
	}
	s.read = true
	// A half-written file would take the keys that it lacks out of a store or a copy.
	if s.path != "" && (len(s.issuer.fleet.stores) > 0 || s.issuer.config.Load().PublishTo != "") {
		filewatch.Debounce(s.path)
	}
	if s.path != "" {
		s.firstSight.Store(new(filewatch.Look(s.path)))
	}
	reading, err := s.Source.Read(ctx, previous)
	if err != nil || reading.Keys.Len() == 0 {
		s.issuer.hadKeysAtStart.Store(false)
	}
	return reading, err
}

// Owner makes the source a ledger.Owned.
func (s *source) Owner() ledger.Owner { return keyringOwner{s.issuer} }

func (s *source) Notify(changed func()) (stop func()) {
	if s.path == "" {
		return func() {}
	}
	// Otherwise a start would read every file a second time, and all at once.
	seen := cmp.Or(s.firstSight.Swap(nil), &filewatch.Sight{})
	return s.issuer.fleet.watcher.WatchSince(s.path, *seen, changed)
}

// givenSource answers with the keys in the issuer's current description.
type givenSource struct {
	name   string
	issuer *Issuer
}

func (s givenSource) Name() string { return s.name }

func (s givenSource) Read(context.Context, jwks.Set) (jwks.Reading, error) {
	given := s.issuer.config.Load().InlineKeys
	return given.Reading, given.Err
}

// CanWithdrawAll is true only for an object. Any other source that lists no key leaves its old ones their retention.
func (o keyringOwner) CanWithdrawAll() bool { return o.owner.Object != nil }

// keyringStatus is the keyring's status as it is reported: an object with a heartbeat was last read when its publisher says.
// The keyring itself doesn't hear of silence, so it goes on publishing the object's keys.
func (i *Issuer) keyringStatus() jwks.Status {
	status := i.keyring.Status()
	beat := i.config.Load().Heartbeat.Last()
	if beat == nil {
		return status
	}
	object := &status.Sources[0]
	if object.Err == nil {
		object.LastSuccess = beat.At
		object.Err = beat.Check(time.Now())
	} else if beat.At.Before(object.LastSuccess) {
		// A publisher that confirms a bad key makes nothing fresh, and a watch that fails ends no silence.
		object.LastSuccess = beat.At
	}
	return status
}

// CheckSource reads the local files of a source, and contacts nothing. It returns the keys of a key file.
func CheckSource(ctx context.Context, described config.Source) (jwks.Reading, error) {
	switch {
	case described.File != "":
		return jwks.File(described.File).Read(ctx, jwks.Set{})
	case described.APIServer != nil || described.JWKS != nil && described.JWKS.URL != "":
		return jwks.Reading{}, newRemote(described, apiserver.Config{}).reopen(false)
	}
	return jwks.Reading{}, nil
}

func newRemote(described config.Source, mirror apiserver.Config) *remoteSource {
	if live := described.Prebuilt; live != nil {
		return &remoteSource{name: live.Name(), opened: live}
	}
	if cluster := described.APIServer; cluster != nil {
		// The name can't be the cluster's address, or a kubeconfig that is unreadable at start would
		// cost the issuer its remembered keys.
		name := "apiserver:" + cmp.Or(sanitize.Name(cluster.Kubeconfig), "default")
		if cluster.Context != "" {
			name += "#" + cluster.Context
		}
		return &remoteSource{name: name, files: filepath.SplitList(cluster.Kubeconfig), open: func(frugal bool) (jwks.Source, error) {
			found, err := kube.Find(kube.Options{Kubeconfig: cluster.Kubeconfig, Context: cluster.Context})
			if err != nil {
				return nil, err
			}
			mirror.Frugal = frugal
			return apiserver.NewSource(found, mirror)
		}}
	}
	remote := described.JWKS
	named, _ := jwks.URL(remote.URL, nil) // The URL has been checked.
	if remote.CertificateAuthority == "" {
		return &remoteSource{name: named.Name(), opened: named}
	}
	return &remoteSource{name: named.Name(), files: []string{remote.CertificateAuthority}, open: func(bool) (jwks.Source, error) {
		roots, err := input.ReadCertPool(remote.CertificateAuthority)
		if err != nil {
			return nil, err
		}
		return jwks.URL(remote.URL, roots)
	}}
}

// remoteSource is a source that waits its turn, and is made anew when its settings change. A keyring reads it one call at a time.
type remoteSource struct {
	name  string
	fleet *Fleet
	files []string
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

func (s *remoteSource) Name() string { return s.name }

func (s *remoteSource) Read(ctx context.Context, previous jwks.Set) (reading jwks.Reading, err error) {
	defer func() { s.failing = err != nil }()
	release, err := s.fleet.limiter.Acquire(ctx, s.failing)
	if err != nil {
		return jwks.Reading{}, err
	}
	defer release()
	if err := s.reopen(s.fleet.isFrugal()); err != nil {
		return jwks.Reading{}, err
	}
	return s.opened.Read(ctx, previous)
}

func (s *remoteSource) reopen(frugal bool) error {
	settings := remoteSettings{digest: input.Digest(s.files, config.MaxFileSize), frugal: frugal}
	if s.open == nil || s.opened != nil && settings == s.settings {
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
