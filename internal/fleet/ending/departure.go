package ending

import (
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Departure is an issuer that may have left, or may have lost a URL.
type Departure struct {
	record.Claim
	// JWKSURIs are all that it has had.
	JWKSURIs []string
	// RanHere is unset for one that was found in a store at the start.
	RanHere bool
	Reason  config.Reason
}

// Mark returns the removal of one of the issuer's URLs. standing is the one that is in force already, if any.
func (d Departure) Mark(url issuerurl.Address, fleet string, standing *record.Removal, now time.Time) record.Removal {
	if standing != nil && !d.overrides(*standing) {
		return *standing
	}
	removal := record.Removal{
		URL:       url,
		Documents: d.documentsAt(url),
		JWKSURIs:  d.JWKSURIs,
		Fleet:     fleet,
		ID:        d.ID,
		Namespace: d.Namespace(),
		RemovedAt: now,
		Moved:     d.Reason == config.Moved,
	}
	if d.Reason == config.Deleted {
		removal.EndedAt = now
	}
	return removal
}

// documentsAt leaves out the tokenIssuer for an additional URL, whose document names that URL.
func (d Departure) documentsAt(url issuerurl.Address) *record.Documents {
	if d.Documents == nil || url == d.URLs[0] {
		return d.Documents
	}
	documents := *d.Documents
	documents.TokenIssuer = ""
	return &documents
}

// overrides reports whether the departure says more than a mark does, so that a restart or a second replica doesn't put the end off.
func (d Departure) overrides(standing record.Removal) bool {
	switch d.Reason {
	case config.Moved:
		return !standing.Moved
	case config.Deleted:
		// Only a process that saw the deletion knows whether it was for a move. A later object would have cleared the mark.
		return !standing.Moved && !standing.HasEnded()
	default:
		return false
	}
}
