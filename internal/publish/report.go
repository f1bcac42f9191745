package publish

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// State is how a copy was left.
type State string

// The states of a copy.
const (
	Current State = "current"
	Updated State = "updated"
	// Drifted is for a check, where publishing would have updated the copy, or its issuer is removed.
	Drifted State = "drifted"
	// Failed copies have problems. Some of their files may have been written even so.
	Failed State = "failed"
)

// Report is the outcome of publishing, or checking, once.
type Report struct {
	Copies []Result `json:"copies"`
	// Skipped are the issuers of the configuration file that have no publishTo.
	Skipped []string `json:"skipped,omitempty"`
	// Problems are about objects that couldn't be listed, or that get no issuer.
	Problems []string `json:"problems,omitempty"`
}

// Result is about one copy.
type Result struct {
	// Issuer is empty if it couldn't be adopted.
	Issuer      string `json:"issuer"`
	Destination string `json:"destination"`
	State       State  `json:"state"`
	// Removed is set if the copy names a URL that no issuer has any more.
	Removed *status.Removed `json:"removed,omitempty"`
	// MissingKeys and ExtraKeys are the IDs by which the copy differed when it was read.
	MissingKeys []string `json:"missingKeys,omitempty"`
	ExtraKeys   []string `json:"extraKeys,omitempty"`
	// KeptKeys stay only because a source that may list them hasn't answered.
	KeptKeys []string `json:"keptKeys,omitempty"`
	// ForeignKeys have been found in the copy, in this run or an earlier one, and are yet to be revoked.
	ForeignKeys []ForeignKey `json:"foreignKeys,omitempty"`
	// Files are those that differed, with the JWKS first.
	Files    []File   `json:"files,omitempty"`
	Problems []string `json:"problems,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	// confirmedAt is the time in a ConfigMap's heartbeat, if the pass could confirm the copy.
	confirmedAt time.Time
	// confirmedForeign are the keys that the pass has found to be foreign.
	confirmedForeign []record.ForeignKey
	// foreignProblems describe ForeignKeys.
	foreignProblems []string
}

// ForeignKey is one that no source has listed. One without an ID stands for keys that can't be named.
type ForeignKey struct {
	ID          string    `json:"kid,omitempty"`
	Fingerprint string    `json:"fingerprint"`
	FoundAt     time.Time `json:"foundAt"`
}

// File is a document that differed from the served one.
type File struct {
	Name        string   `json:"name"`
	Differences []string `json:"differences"`
	Written     bool     `json:"written"`
}

// OK reports whether every copy is now as it should be.
func (r Report) OK() bool {
	for _, result := range r.Copies {
		if result.State == Drifted || result.State == Failed || len(result.ForeignKeys) > 0 {
			return false
		}
	}
	return len(r.Problems) == 0
}

// Print writes all but the problems and warnings.
func (r Report) Print(w io.Writer) error {
	var out strings.Builder
	line := func(format string, values ...string) {
		for _, value := range values {
			out.WriteString(sanitize.Escape(fmt.Sprintf(format, value)) + "\n")
		}
	}
	for _, result := range r.Copies {
		line("%s: "+string(result.State), result.Destination)
		switch {
		case result.Removed == nil:
		case result.Removed.Ended:
			line("  its issuer %s has ended", result.Issuer)
		default:
			line("  its issuer %s is removed", result.Issuer)
		}
		if len(result.Files) > 0 && result.Files[0].Written {
			line("  added key %s", result.MissingKeys...)
			line("  removed key %s", result.ExtraKeys...)
		} else {
			line("  missing key %s", result.MissingKeys...)
			line("  extra key %s", result.ExtraKeys...)
		}
		line("  kept key %s, which no source confirms", result.KeptKeys...)
		for _, key := range result.ForeignKeys {
			line("  foreign key %s is yet to be revoked", key.Fingerprint)
		}
		for _, file := range result.Files {
			found := strings.Join(file.Differences, "; ")
			if file.Written {
				line("  wrote %s", file.Name+" (found: "+found+")")
			} else {
				line("  %s", file.Name+": "+found)
			}
		}
	}
	line("%s: skipped, with no publishTo", r.Skipped...)
	_, err := io.WriteString(w, out.String())
	return err
}
