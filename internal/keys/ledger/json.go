package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// version is that of the JSON. Version 1 lacks some optional fields, and is otherwise the same.
const version = 2

// ErrCorrupt is a record that can't be decoded.
var ErrCorrupt = errors.New("the record is corrupt; move it away to have it written anew")

type document struct {
	Version int            `json:"version"`
	Sources []sourceMember `json:"sources"`
	Keys    []keyMember    `json:"keys"`
}

// sourceMember is a Listing.
type sourceMember struct {
	Name         string    `json:"name"`
	Issuer       string    `json:"issuer,omitempty"`
	ObservedAt   time.Time `json:"observedAt"`
	Unconfigured bool      `json:"unconfigured,omitempty"`
	StandsInFor  []string  `json:"standsInFor,omitempty"`
	Leaked       []string  `json:"leaked,omitempty"`
	// Keys maps IDs to fingerprints.
	Keys map[string]string `json:"keys"`
}

// keyMember is a KeyEntry.
type keyMember struct {
	ID             string          `json:"kid"`
	Fingerprint    string          `json:"fingerprint"`
	JWK            json.RawMessage `json:"jwk,omitempty"`
	PublishedSince time.Time       `json:"publishedSince,omitzero"`
	DroppedAt      time.Time       `json:"droppedAt,omitzero"`
	WithdrawnAt    time.Time       `json:"withdrawnAt,omitzero"`
	ListedBy       []string        `json:"listedBy,omitempty"`
	Retention      time.Duration   `json:"retentionNanoseconds,omitempty"`
	WasRevoked     bool            `json:"wasRevoked,omitempty"`
}

// MarshalJSON writes the current version.
func (l Ledger) MarshalJSON() ([]byte, error) {
	d := document{Version: version, Sources: []sourceMember{}, Keys: []keyMember{}}
	for name, listing := range l.Listings() {
		source := sourceMember{
			Name:         name,
			Issuer:       listing.Issuer,
			ObservedAt:   listing.ObservedAt,
			Unconfigured: listing.Unconfigured,
			StandsInFor:  listing.StandsInFor,
			Leaked:       listing.Leaked,
			Keys:         map[string]string{},
		}
		for _, key := range listing.Keys {
			source.Keys[key.ID] = key.Fingerprint
		}
		d.Sources = append(d.Sources, source)
	}
	for ref, e := range l.Keys() {
		key := keyMember{
			ID:             ref.ID,
			Fingerprint:    ref.Fingerprint,
			PublishedSince: e.PublishedSince,
			DroppedAt:      e.DroppedAt,
			WithdrawnAt:    e.WithdrawnAt,
			ListedBy:       e.ListedBy,
			Retention:      e.Retention,
			WasRevoked:     e.WasRevoked,
		}
		if e.Key != (publickey.Key{}) {
			var err error
			key.JWK, err = e.Key.JWK().MarshalJSON()
			if err != nil {
				return nil, err
			}
		}
		d.Keys = append(d.Keys, key)
	}
	return json.Marshal(d)
}

// UnmarshalJSON checks each key against its fingerprint. It changes nothing if it fails.
func (l *Ledger) UnmarshalJSON(data []byte) error {
	var d document
	if err := DecodeVersioned(data, 1, version, &d); err != nil {
		return err
	}
	if d.Sources == nil || d.Keys == nil {
		return ErrCorrupt
	}
	var decoded Ledger
	for i, key := range d.Keys {
		if !decoded.addKey(key) {
			return fmt.Errorf("key %d doesn't match its fingerprint, so %w", i+1, ErrCorrupt)
		}
	}
	for i, source := range d.Sources {
		if !decoded.addSource(source) {
			return fmt.Errorf("source %d lists a key that isn't recorded, so %w", i+1, ErrCorrupt)
		}
	}
	*l = decoded
	return nil
}

func (l *Ledger) addKey(member keyMember) (ok bool) {
	ref := publickey.Ref{ID: member.ID, Fingerprint: member.Fingerprint}
	e := KeyEntry{
		PublishedSince: member.PublishedSince.UTC(),
		DroppedAt:      member.DroppedAt.UTC(),
		WithdrawnAt:    member.WithdrawnAt.UTC(),
		ListedBy:       member.ListedBy,
		Retention:      member.Retention,
		WasRevoked:     member.WasRevoked,
	}
	if member.JWK != nil || !e.IsWithdrawn() {
		key, wasPrivate, err := publickey.DecodeJWK(member.JWK)
		if err != nil || wasPrivate || key.Ref != ref {
			return false
		}
		e.Key = key
		ref = key.Ref // They then share their strings.
	}
	e.ref = ref
	*l.ensureEntry(ref) = e
	return true
}

func (l *Ledger) addSource(member sourceMember) (ok bool) {
	listing := Listing{
		Issuer:       member.Issuer,
		ObservedAt:   member.ObservedAt.UTC(),
		Unconfigured: member.Unconfigured,
		StandsInFor:  member.StandsInFor,
		Leaked:       member.Leaked,
	}
	for id, fingerprint := range member.Keys {
		e := l.entry(publickey.Ref{ID: id, Fingerprint: fingerprint})
		if e == nil || e.Key == (publickey.Key{}) {
			return false
		}
		listing.Keys = append(listing.Keys, e.Key)
	}
	slices.SortFunc(listing.Keys, compareKeys)
	l.setListing(member.Name, listing)
	return len(listing.Keys) <= publickey.MaxPerSet
}

// DecodeVersioned decodes any stored record whose "version" is from oldest to newest. An unknown field is corruption.
func DecodeVersioned[T any](data []byte, oldest, newest int, into *T) error {
	var header struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(data, &header) != nil || header.Version < oldest {
		return ErrCorrupt
	}
	if header.Version > newest {
		return fmt.Errorf("the record has version %d and this release reads version %d; upgrade, or move it away", header.Version, newest)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if decoder.Decode(into) != nil {
		return ErrCorrupt
	}
	return nil
}
