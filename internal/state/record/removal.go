package record

import (
	"encoding/json"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// Removal marks a URL that one command no longer runs.
type Removal struct {
	URL issuerurl.Address `json:"url"`
	*Documents
	// JWKSURIs are all that the issuer has had, if it has no other URL left. Relying parties may still ask at any.
	JWKSURIs []string `json:"jwksURIs,omitempty"`
	// Fleet is the one that has set the mark, or cleared it.
	Fleet string `json:"fleet,omitempty"`
	// ID is the issuer's, and Namespace that of its object.
	ID        string `json:"id,omitempty"`
	Namespace string `json:"namespace,omitempty"`

	RemovedAt time.Time `json:"removedAt"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
	// Moved is set if the cluster lives on under another manager. It never ends.
	Moved bool `json:"moved,omitempty"`
	// ClearedAt is when a process was found to run the URL after all.
	ClearedAt time.Time `json:"clearedAt,omitzero"`
}

// IsCleared reports whether the mark no longer counts.
func (r Removal) IsCleared() bool { return !r.ClearedAt.IsZero() }

// HasEnded reports whether the URL is to have no keys.
func (r Removal) HasEnded() bool { return !r.EndedAt.IsZero() && !r.IsCleared() }

// Documents is what it takes, besides the URL, to serve an issuer's documents once its entry has gone.
type Documents struct {
	TokenIssuer   issuerurl.Iss              `json:"tokenIssuer,omitempty"`
	JWKSURI       string                     `json:"jwksURI,omitempty"`
	Hosts         []string                   `json:"hosts,omitempty"`
	ObjectHosts   []string                   `json:"objectHosts,omitempty"`
	ExtraMetadata map[string]json.RawMessage `json:"extraMetadata,omitempty"`
}

// Fleet tells the records of one configuration file from those of another that shares the store.
type Fleet struct {
	ID      string `json:"id"`
	Command string `json:"command"`
	// Members has a digest of each name in the file's last version. It is sorted.
	Members []string `json:"members"`
}
