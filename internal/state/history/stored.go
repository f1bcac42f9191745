package history

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// stored is a Log as a store has it.
type stored struct {
	Version int               `json:"version"`
	URL     issuerurl.Address `json:"url"`
	Began   time.Time         `json:"began"`
	Past    *past             `json:"past,omitempty"`
	Events  []Entry           `json:"events"`
}

// Encode returns the record of a URL's log.
func (l Log) Encode(url issuerurl.Address) []byte {
	// Its times are the clock's, or have been decoded.
	data, _ := json.Marshal(stored{Version: record.Version, URL: url, Began: l.began, Past: l.past, Events: l.entries})
	return data
}

// Decode checks a record's form.
func Decode(data []byte) (url issuerurl.Address, _ Log, _ error) {
	var s stored
	if err := ledger.DecodeVersioned(data, record.Version, record.Version, &s); err != nil {
		return "", Log{}, err
	}
	entries := s.Events
	if s.Past != nil {
		entries = slices.Concat(entries, s.Past.InForce, []Entry{s.Past.Last})
	}
	isInvalid := func(entry Entry) bool {
		hasKey := entry.ID != "" && entry.Fingerprint != ""
		return !slices.Contains(Changes(), entry.Change) || hasKey == entry.Change.isOfIssuer() || entry.Time.Before(s.Began)
	}
	if s.URL == "" || s.Began.IsZero() || len(entries) == 0 || slices.ContainsFunc(entries, isInvalid) {
		return "", Log{}, ledger.ErrCorrupt
	}
	shareStrings(s.Events)
	return s.URL, Log{began: s.Began, past: s.Past, entries: s.Events}, nil
}

// shareStrings halves what a decoded log takes, since its entries repeat a few IDs and sources.
func shareStrings(entries []Entry) {
	known := map[string]string{}
	share := func(text string) string {
		if _, isKnown := known[text]; !isKnown {
			known[text] = text
		}
		return known[text]
	}
	for _, change := range Changes() {
		share(string(change))
	}
	for n, e := range entries {
		entries[n] = Entry{
			Time:        e.Time,
			Change:      Change(share(string(e.Change))),
			ID:          share(e.ID),
			Fingerprint: share(e.Fingerprint),
			Source:      share(e.Source),
		}
	}
}
