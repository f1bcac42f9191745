package sources

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Source is one of a [Set].
type Source interface {
	jwks.Source
	jwks.Notifier
}

// Set is the sources of one issuer.
type Set struct {
	members      []*member
	inlineKeys   atomic.Pointer[config.InlineKeys]
	startedEmpty atomic.Bool
}

// All returns the sources in the order of their description.
func (s *Set) All() []Source {
	all := make([]Source, len(s.members))
	for n, m := range s.members {
		all[n] = m
	}
	return all
}

// KeyFiles returns the names of the sources that are key files.
func (s *Set) KeyFiles() (names []string) {
	for _, m := range s.members {
		if _, isKeyFile := m.Source.(*keyFile); isKeyFile {
			names = append(names, m.Name())
		}
	}
	return names
}

// SetInlineKeys replaces what an inline source answers from its next read on.
func (s *Set) SetInlineKeys(keys *config.InlineKeys) { s.inlineKeys.Store(keys) }

// StartedEmpty reports whether the first read of some source has failed, or found no key.
func (s *Set) StartedEmpty() bool { return s.startedEmpty.Load() }

// ForgetEmptyStart has StartedEmpty go only by the first reads that are yet to come.
func (s *Set) ForgetEmptyStart() { s.startedEmpty.Store(false) }

// RefreshInterval spaces out the reads of a large fleet's key files. The watcher reports their changes, and
// reading them all every few seconds besides would cost more than the requests do.
func (s *Set) RefreshInterval(configured time.Duration, fleetSize int) time.Duration {
	const perIssuer = 10 * time.Millisecond
	const longest = 5 * time.Minute
	for _, m := range s.members {
		if _, isRemote := m.Source.(*remote); isRemote {
			return configured
		}
	}
	return max(configured, min(time.Duration(fleetSize)*perIssuer, longest))
}

// member is a source in a Set. A keyring reads it one call at a time.
type member struct {
	jwks.Source
	set     *Set
	wasRead bool
}

func (m *member) Read(ctx context.Context, previous jwks.Set) (jwks.Reading, error) {
	reading, err := m.Source.Read(ctx, previous)
	if !m.wasRead && (err != nil || reading.Keys.Len() == 0) {
		m.set.startedEmpty.Store(true)
	}
	m.wasRead = true
	return reading, err
}

func (m *member) Notify(changed func()) (stop func()) {
	if notifier, ok := m.Source.(jwks.Notifier); ok {
		return notifier.Notify(changed)
	}
	return func() {}
}
