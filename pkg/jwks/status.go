package jwks

import (
	"fmt"
	"slices"
	"time"
)

// KeyState says why a key is or isn't published.
type KeyState string

// The states of a key.
const (
	// Active keys are listed by a source.
	Active KeyState = "active"
	// Retained keys are listed by none, and still published.
	Retained KeyState = "retained"
	// Revoked keys are not published, whoever lists them.
	Revoked KeyState = "revoked"
)

// Status describes a keyring at one moment.
type Status struct {
	// Ready is false until the first keys have arrived.
	Ready   bool
	Keys    []KeyStatus
	Sources []SourceStatus
	// Conflicts has an error for each ID that names different keys.
	Conflicts []error
	Warnings  []string
}

// KeyStatus describes one key. A time that doesn't apply is zero.
type KeyStatus struct {
	Key   Key
	State KeyState
	// Sources are the names of those that list the key.
	Sources        []string
	PublishedSince time.Time
	// DroppedAt is when the last source was seen to have dropped the key.
	DroppedAt     time.Time
	RetainedUntil time.Time
}

// SourceStatus describes one source.
type SourceStatus struct {
	Name string
	// Reading is the source's last good answer, which may be a remembered one.
	Reading Reading
	// Known is false while there is no such answer.
	Known bool
	// LastSuccess is zero until this keyring has read the source.
	LastSuccess time.Time
	// Err is the error of the last read.
	Err error
	// Failures counts the reads that failed.
	Failures uint64
}

// Status returns a description that the caller may keep and change.
func (k *Keyring) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	status := Status{
		Ready:     k.outcome.ready,
		Keys:      k.outcome.statuses(k.retention),
		Conflicts: slices.Clone(k.outcome.conflicts),
		Warnings:  slices.Clone(k.outcome.warnings),
	}
	for _, s := range k.sources {
		remembered, known := k.ledger.Listing(s.name)
		reading := Reading{
			Issuer:   s.last.Issuer,
			Disputed: slices.Clone(s.last.Disputed),
			Leaked:   slices.Clone(k.leaked(s)),
			Warnings: slices.Clone(s.last.Warnings),
		}
		if len(k.standsInFor(s)) == 0 {
			reading.Keys = k.listed(s)
		} else {
			known = false
		}
		if s.lastSuccess.IsZero() {
			reading.Issuer = remembered.Issuer
		}
		status.Sources = append(status.Sources, SourceStatus{
			Name: s.name, Reading: reading, Known: known, LastSuccess: s.lastSuccess, Err: s.err, Failures: s.failures,
		})
	}
	return status
}

// logged is what a run has last logged of the outcome.
type logged struct {
	// keys is nil if the keyring has an owner, which logs the changes of keys itself.
	keys      []KeyStatus
	conflicts []error
	warned    bool
}

// logChanges logs what differs from the last time, so that a lasting fault is one line.
func (k *Keyring) logChanges() {
	for _, s := range k.sources {
		k.logSource(s)
	}
	before := k.run.logged
	current := k.outcome
	k.run.logged = logged{conflicts: current.conflicts, warned: len(current.warnings) > 0}
	if k.owner == nil {
		k.run.logged.keys = current.statuses(k.retention)
		k.logKeys(before.keys, k.run.logged.keys)
	}
	if fmt.Sprint(before.conflicts) != fmt.Sprint(current.conflicts) {
		for _, conflict := range current.conflicts {
			k.logger.Error("keys conflict", "err", conflict)
		}
	}
	if !before.warned {
		for _, warning := range current.warnings {
			k.logger.Warn(warning)
		}
	}
}

func (k *Keyring) logKeys(before, current []KeyStatus) {
	states := map[Key]KeyState{}
	for _, key := range before {
		states[key.Key] = key.State
	}
	for _, key := range current {
		if states[key.Key] != key.State {
			k.logger.Info("key is "+string(key.State), "kid", key.Key.ID(), "algorithm", key.Key.Algorithm())
		}
		delete(states, key.Key)
	}
	for key := range states {
		k.logger.Info("key is gone", "kid", key.ID())
	}
}

func (k *Keyring) logSource(s *source) {
	var summary string
	if s.err != nil || len(s.last.Warnings)+len(s.last.Disputed) > 0 {
		summary = fmt.Sprint(s.err, s.last.Warnings, s.last.Disputed)
	}
	if summary == s.logged {
		return
	}
	s.logged = summary
	switch {
	case s.err != nil && k.listed(s).Len() == 0:
		k.logger.Error("source failed, and has given no keys", "source", s.name, "keys", 0, "err", s.err)
		return
	case s.err != nil:
		k.logger.Error("source failed; its last good keys stay published", "source", s.name, "keys", k.listed(s).Len(), "err", s.err)
		return
	case summary == "":
		k.logger.Info("source is healthy again", "source", s.name)
	case len(s.last.Disputed) > 0:
		k.logger.Warn("the source's replicas disagree; publishing the union", "source", s.name, "kids", s.last.Disputed)
	}
	for _, warning := range s.last.Warnings {
		k.logger.Warn("source needs attention", "source", s.name, "warning", warning)
	}
}
