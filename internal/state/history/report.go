package history

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// Kind is the report's kind. Its version is config.APIVersion, within which fields are only added.
const Kind = "History"

// Report is the answer to a Query.
type Report struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Time       time.Time `json:"time"`
	At         time.Time `json:"at,omitzero"`
	// Warnings say why the report may lack something.
	Warnings []string `json:"warnings,omitempty"`
	// Issuers must stay the last field, for Write.
	Issuers []Issuer `json:"issuers"`
}

// Issuer is the history of one URL.
type Issuer struct {
	URL issuerurl.Address `json:"url"`
	// Since is the earliest time that the history reaches. It is left out if the issuer has never had a key.
	Since  time.Time `json:"since,omitzero"`
	Events []Event   `json:"events,omitzero"`
	// State and Keys are set in place of Events, if the query has a time. Keys is left out if the state is Unknown.
	State IssuerState `json:"state,omitempty"`
	Keys  []Key       `json:"keys,omitzero"`
}

// IssuerState is how an issuer stood at one time.
type IssuerState string

// The states of an issuer.
const (
	StateRunning IssuerState = "running"
	StateRemoved IssuerState = "removed"
	StateEnded   IssuerState = "ended"
	// StateUnknown says that the history doesn't reach that far.
	StateUnknown IssuerState = "unknown"
)

// Key is one that was published.
type Key struct {
	ID          string `json:"kid"`
	Fingerprint string `json:"fingerprint"`
	// State is active or retained, and had been since Since. Initial is as in Event.
	State   string    `json:"state"`
	Since   time.Time `json:"since"`
	Initial bool      `json:"initial,omitempty"`
	Source  string    `json:"source,omitempty"`
}

// Timeline returns a URL's part of a report of events.
func (l Log) Timeline(url issuerurl.Address) Issuer {
	return Issuer{URL: url, Since: l.Since(), Events: l.Events(url)}
}

// Snapshot returns a URL's part of a report for one time. With keptIfRemoved, a removed issuer's keys stay published.
func (l Log) Snapshot(url issuerurl.Address, at time.Time, keptIfRemoved bool) Issuer {
	issuer := Issuer{URL: url, Since: l.Since(), State: StateUnknown}
	state, reaches := l.At(at)
	if !reaches {
		return issuer
	}
	issuer.State = map[Change]IssuerState{"": StateRunning, IssuerRemoved: StateRemoved, IssuerEnded: StateEnded}[state.Issuer()]
	issuer.Keys = []Key{}
	if issuer.State != StateRunning && !keptIfRemoved {
		return issuer
	}
	for _, entry := range state.With(Added, Retained) {
		issuer.Keys = append(issuer.Keys, Key{
			ID:          entry.ID,
			Fingerprint: entry.Fingerprint,
			State:       map[Change]string{Added: "active", Retained: "retained"}[entry.Change],
			Since:       entry.Time,
			Initial:     l.IsInitial(entry),
			Source:      entry.Source,
		})
	}
	return issuer
}

// Write sends the report as JSON, with issuers as its Issuers. It holds one at a time, since a fleet's may take hundreds of MiB.
func (r Report) Write(w io.Writer, issuers iter.Seq[Issuer]) error {
	const end = "]}"
	r.Issuers = []Issuer{}
	empty, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(w, strings.TrimSuffix(string(empty), end)); err != nil {
		return err
	}
	separator := ""
	for issuer := range issuers {
		fmt.Fprint(w, separator)
		if err := json.NewEncoder(w).Encode(issuer); err != nil {
			return err
		}
		separator = ","
	}
	_, err = fmt.Fprintln(w, end)
	return err
}

// CheckReach fails if the report is for a time that some issuer's history doesn't reach.
func (r Report) CheckReach() error {
	var unknown []Issuer
	for _, issuer := range r.Issuers {
		if issuer.State == StateUnknown {
			unknown = append(unknown, issuer)
		}
	}
	switch {
	case len(unknown) == 0:
		return nil
	case len(unknown) > 1:
		return fmt.Errorf("the histories of %d issuers don't reach back to %s; ask about one with --issuer", len(unknown), formatTime(r.At))
	case unknown[0].Since.IsZero():
		return fmt.Errorf("%s has no history, since it hasn't had a key yet", unknown[0].URL)
	}
	return fmt.Errorf("the history of %s reaches back to %s, not to %s", unknown[0].URL, formatTime(unknown[0].Since), formatTime(r.At))
}
