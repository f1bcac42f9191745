// Package history records how the keys under an issuer's URL change. It does no I/O, takes no lock and reads no clock.
//
// [State.Until] finds the changes between two states, and [Log.Append] keeps them. [Log.Merge] joins the logs of replicas, and
// [Log.At] answers for a time in the past.
package history

import (
	"log/slog"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// This file lists every event and its fields. Programs read them as JSON, in the log and as a metric's label, so names are
// only ever added. docs/history.md has them too.

// Change is the kind of an event.
type Change string

// The changes of a key.
const (
	// Added says that a source lists the key, and that it is published.
	Added Change = "added"
	// Retained says that no source lists the key any more, and that it is still published.
	Retained Change = "retained"
	// Removed says that the key is no longer published.
	Removed Change = "removed"
	// Revoked says that the key is not published, whoever lists it. It may have been removed before.
	Revoked Change = "revoked"
	// Unrevoked says that a source can bring the key back. If one does, Added follows.
	Unrevoked Change = "unrevoked"
)

// The changes of a whole issuer. They have no key.
const (
	// IssuerRemoved says that no entry or object has the URL any more. A server answers 404, and a copy keeps its keys.
	IssuerRemoved Change = "issuer_removed"
	// IssuerEnded says that the URL has no keys from now on. Each key has a Removed event of its own.
	IssuerEnded Change = "issuer_ended"
	// IssuerReturned undoes either.
	IssuerReturned Change = "issuer_returned"
)

// ForeignKeyEvent is only in publish's log, since a key that someone has put into a copy is no change of the issuer's keys.
// Its fields are issuer, destination, kid and fingerprint.
const ForeignKeyEvent = "foreign_key"

// Changes returns them all, in the order in which those of one instant apply.
func Changes() []Change {
	return []Change{IssuerReturned, IssuerRemoved, Unrevoked, Added, Retained, Revoked, Removed, IssuerEnded}
}

// Entry is what a Log keeps of an event.
type Entry struct {
	// Time is when the first process saw the change, to the millisecond.
	Time        time.Time `json:"time"`
	Change      Change    `json:"change"`
	ID          string    `json:"kid,omitempty"`
	Fingerprint string    `json:"fingerprint,omitempty"`
	// Source is where the key came from, or the issuer's keys did. It is empty for a revoked key that had left before.
	Source string `json:"source,omitempty"`
}

// Event is one change under one URL.
type Event struct {
	Entry
	Issuer issuerurl.Address `json:"issuer"`
	// Initial is set if it was already so when the history began. Time is then when that was first seen.
	Initial bool `json:"initial,omitempty"`
}

// Ref is zero for a change of the whole issuer.
func (e Entry) Ref() publickey.Ref { return publickey.Ref{ID: e.ID, Fingerprint: e.Fingerprint} }

func (c Change) isOfIssuer() bool { return strings.HasPrefix(string(c), "issuer_") }

// logName is the value of a log line's event field, such as key_added or issuer_ended.
func (c Change) logName() string {
	if c.isOfIssuer() {
		return string(c)
	}
	return "key_" + string(c)
}

// Log writes the event's line, to a logger that names the issuer.
func (e Event) Log(logger *slog.Logger) {
	name := e.Change.logName()
	message := strings.ReplaceAll(name, "_", " ")
	if e.Change.isOfIssuer() {
		logger.Info(message, "event", name, "source", e.Source)
		return
	}
	logger.Info(message, "event", name, "kid", e.ID, "fingerprint", e.Fingerprint, "source", e.Source, "initial", e.Initial)
}
