package record

import (
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// Seniority says since when a URL has published each key. It is kept for an issuer that shares its iss with others, since
// a key that several of them list belongs to the first.
type Seniority struct {
	URL issuerurl.Address `json:"url"`
	// Issuers has each iss that it has accepted while it shared one. It is sorted.
	Issuers []issuerurl.Iss `json:"issuers"`
	// Keys are sorted. They include the last few that have been withdrawn.
	Keys []Publication `json:"keys"`
}

// Publication is the first time that a URL has published one key.
type Publication struct {
	ID          string    `json:"kid"`
	Fingerprint string    `json:"fingerprint"`
	Since       time.Time `json:"since"`
	// Batch is set if the key was there when its source was first read. It is the time of the start or the edit that led
	// to that read. Within one batch, Since only says which source was quicker.
	Batch time.Time `json:"batch,omitzero"`
}

// Ref names the key.
func (p Publication) Ref() publickey.Ref { return publickey.Ref{ID: p.ID, Fingerprint: p.Fingerprint} }
