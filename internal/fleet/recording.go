package fleet

import (
	"log/slog"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// This file records each change under a URL in that URL's history. history.go reads the histories.

// startRecording is called once the process is known to go on, so that a start that fails records no change.
func (f *Fleet) startRecording() {
	f.recording.Store(true)
	f.recordAll()
}

func (f *Fleet) recordAll() {
	for _, issuer := range f.Issuers() {
		issuer.recordKeys()
	}
	for _, removal := range f.removals.All {
		f.recordRemoval(removal.URL)
	}
}

// correctHistories records how things stand here, where another process's word has stood for too long.
func (f *Fleet) correctHistories() {
	for _, url := range f.histories.Overdue() {
		if issuer := f.current.Load().routedTo(url); issuer != nil {
			issuer.recordKeys()
		}
		f.recordRemoval(url)
	}
}

// record logs and counts what has changed under a URL. describe is as for state.Histories.Record.
func (f *Fleet) record(url issuerurl.Address, describe func(before history.State) history.State) {
	if !f.recording.Load() || f.AwaitsStores() {
		return
	}
	for _, event := range f.histories.Record(url, describe) {
		if !event.Initial {
			f.keyChanges.WithLabelValues(string(event.Change)).Inc()
		}
		// A single run reports its changes with the copy.
		if !f.config.Provider.Once {
			event.Log(f.LoggerOf(url))
		}
	}
}

// LoggerOf returns a logger that names an issuer, and bounds how many lines that issuer can cause.
func (f *Fleet) LoggerOf(url issuerurl.Address) *slog.Logger {
	return f.logLimit.Logger(f.config.Logger, string(url)).With("issuer", url)
}

// recordKeys follows any change of what the issuer publishes or has revoked.
func (i *Issuer) recordKeys() {
	for _, url := range i.urls() {
		i.fleet.record(url, i.historyState)
	}
}

func (i *Issuer) historyState(before history.State) history.State {
	if !i.Active() || !i.Ready() {
		return nil
	}
	now := history.State{}
	revoked := i.Revoked()
	for _, ref := range i.fleet.revokedRefs(i.scope(), before) {
		if slices.Contains(revoked, ref.Fingerprint) {
			now.Set(ref, history.Revoked, "")
		}
	}
	changes := map[jwks.KeyState]history.Change{jwks.Active: history.Added, jwks.Retained: history.Retained, jwks.Revoked: history.Revoked}
	for _, key := range i.keyring.Status().Keys {
		var source string
		if len(key.Sources) > 0 {
			source = key.Sources[0]
		}
		now.Set(publickey.Ref{ID: key.Key.ID(), Fingerprint: key.Key.Fingerprint()}, changes[key.State], source)
	}
	return now
}

// revokedRefs returns the keys that are remembered as revoked, and those that a history has as revoked. They may be long gone.
func (f *Fleet) revokedRefs(scope state.Scope, before history.State) (refs []publickey.Ref) {
	for _, key := range f.revocations.Of(scope) {
		refs = append(refs, key.Ref())
	}
	for _, entry := range before.With(history.Revoked) {
		refs = append(refs, entry.Ref())
	}
	return refs
}

func (f *Fleet) recordRemovals(urls []issuerurl.Address) {
	for _, url := range urls {
		f.recordRemoval(url)
	}
}

// recordRemoval follows a change of a removed URL's mark, or of its revocations. It does nothing for any other URL.
func (f *Fleet) recordRemoval(url issuerurl.Address) {
	if f.histories.Log(url).IsEmpty() {
		return // A history begins with a key.
	}
	f.record(url, func(before history.State) history.State {
		removal, found := f.removals.Get(f.removalName(url))
		if !found || !f.isInForce(removal) {
			return nil
		}
		return removedState(before, removal, f.revokedRefs(state.Scope{URLs: []issuerurl.Address{url}, Namespace: removal.Namespace}, before))
	})
}

// removedState keeps a removed issuer's keys as they were, but for those that are revoked, until it has ended.
func removedState(before history.State, removal record.Removal, revoked []publickey.Ref) history.State {
	now := history.State{}
	var source string
	for _, key := range before.With(history.Added, history.Retained) {
		source = key.Source
		isRevoked := slices.ContainsFunc(revoked, func(ref publickey.Ref) bool { return ref.Fingerprint == key.Fingerprint })
		if isRevoked {
			now.Set(key.Ref(), history.Revoked, "")
		} else if !removal.HasEnded() {
			now.Set(key.Ref(), key.Change, "")
		}
	}
	for _, ref := range revoked {
		now.Set(ref, history.Revoked, "")
	}
	if removal.HasEnded() {
		now.Set(publickey.Ref{}, history.IssuerEnded, source)
	} else {
		now.Set(publickey.Ref{}, history.IssuerRemoved, source)
	}
	return now
}
