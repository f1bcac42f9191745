package migrate

import (
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// The ends of the names of format 2. A name of format 1 has no dot.
const (
	issuerSuffix = ".issuer"
	objectSuffix = ".object"
	copySuffix   = ".copy"
	// absentSuffix follows a name of format 1 and a command that has run without that record's issuer.
	absentSuffix = ".absent"
)

// unknownRetention protects a retained key from a process with a shorter retention than the one that stored it.
const unknownRetention = 365 * 24 * time.Hour

func isOld(name string) bool {
	suffixes := []string{issuerSuffix, objectSuffix, copySuffix, absentSuffix}
	return isFormat1(name) || slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// origin is where old records were found, by whom and when.
type origin struct {
	store, command string
	urls           []issuerurl.Address
	now            time.Time
}

// conversion is what a store's old records amount to.
type conversion struct {
	// pending has the new records by name, until they are stored.
	pending    map[string]converted
	unreadable map[string]error
	// madeFrom has, by a new record's name, the old ones that would give it again if it were deleted.
	madeFrom map[string][]string
	// spent are the old records that are then no longer needed, in the order in which to delete them.
	spent []string
	// lacksURLs is set if a record of format 1 belongs to none of the process's issuers.
	lacksURLs bool
}

// converted is a record of the current format that old ones have given.
type converted interface {
	// addTo returns what is stored, or nil, with this record's content. It returns nil if that adds nothing.
	addTo(stored []byte) ([]byte, error)
}

// convert does no I/O.
func convert(old map[string]state.Record, from origin) conversion {
	c := conversion{pending: map[string]converted{}, unreadable: map[string]error{}, madeFrom: map[string][]string{}}
	ledgers := map[string]ledger.Ledger{}
	issuers := map[string]*issuerV2{}
	var spentLast []string
	for name, r := range old {
		err := r.Err
		switch {
		case err != nil:
		case isFormat1(name):
			err = decodeInto(ledgers, name, r.Data, decodeFormat1)
		case strings.HasSuffix(name, copySuffix):
			newName := strings.TrimSuffix(name, copySuffix) + state.CopySuffix
			c.madeFrom[newName] = []string{name}
			err = decodeInto(c.pending, newName, r.Data, decodeCopyV2)
		case !strings.HasSuffix(name, absentSuffix):
			err = decodeInto(issuers, name, r.Data, decodeIssuerV2)
		}
		if err != nil {
			c.unreadable[name] = err
		} else if !isFormat1(name) {
			spentLast = append(spentLast, name)
		}
	}
	c.spent = absorbFormat1(issuers, ledgers, from.now)
	for name, issuer := range issuers {
		// A record with no URL had been merged into another.
		if len(issuer.UsedNames.URLs) == 0 {
			continue
		}
		newName := issuer.newName(name, from)
		c.pending[newName] = &convertedIssuer{Issuer: issuer.convert(from.now), now: from.now}
		c.madeFrom[newName] = append(issuer.format1Names(), name)
	}
	c.addFormat1(ledgers, old, from)
	c.spent = append(c.spent, spentLast...)
	return c
}

func decodeInto[T any](records map[string]T, name string, data []byte, decode func([]byte) (T, error)) error {
	r, err := decode(data)
	if err == nil {
		records[name] = r
	}
	return err
}

// upgradeLedger fills in what ledgers have had since format 3.
func upgradeLedger(l ledger.Ledger, listedBy map[string][]string) ledger.Ledger {
	l.NoteOrigins(listedBy)
	for _, h := range l.Keys() {
		if h.IsPublished() && !l.Lists(h.Key) {
			h.Retention = unknownRetention
		}
	}
	return l
}

type convertedIssuer struct {
	record.Issuer
	now time.Time
}

// addTo leaves the claim of a stored record alone, since only this release has written that.
func (c *convertedIssuer) addTo(data []byte) ([]byte, error) {
	if data == nil {
		return c.Encode(), nil
	}
	stored, err := record.DecodeIssuer(data)
	if err != nil {
		return nil, err
	}
	merged := stored.Merge(c.Issuer, c.now)
	if len(merged.URLs) > 0 && isUnknownURL(merged.URLs[0]) && !isUnknownURL(c.URLs[0]) {
		merged.URLs = c.URLs
		merged.ChangedAt = merged.ChangedAt.Add(time.Nanosecond)
	}
	if !merged.AddsTo(stored) {
		return nil, nil
	}
	return merged.Encode(), nil
}
