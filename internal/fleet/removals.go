package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/index"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// A URL that the fleet no longer runs gets a record.Removal. This file sets that mark, and sweep.go follows it up.

// removalState is what this process knows of removals, besides their records. Fleet.mu guards it.
type removalState struct {
	// departures are yet to be marked. Those of missingObjects wait, by UID, until a list says what has become of them.
	departures     []ending.Departure
	missingObjects map[string]ending.Departure
	// removedHere has the names of the removals that this process has found for itself, and whether it had run the issuer.
	removedHere map[string]bool
	schedule    schedule
	// removedRoutes has the names of this fleet's removals, by route.
	removedRoutes *index.Reverse[config.Route, string]
}

func newRemovalState() removalState {
	return removalState{
		missingObjects: map[string]ending.Departure{},
		removedHere:    map[string]bool{},
		schedule:       schedule{removals: sets.New[string]()},
		removedRoutes:  index.NewReverse[config.Route, string](),
	}
}

func (f *Fleet) removalName(url issuerurl.Address) string {
	return state.RecordName(url) + "." + f.config.Provider.Command
}

// Everything below is called with Fleet.mu held.

// noteDeparture has the URLs that the issuer had removed, unless an issuer runs them once the present change is complete.
// The issuers must have been indexed.
func (f *Fleet) noteDeparture(d ending.Departure) {
	switch {
	case f.ID() == "":
	case d.Object == nil, f.current.Load().objects.Get(d.ID) != nil:
		f.departures = append(f.departures, d)
	default:
		// It may only be refused, or yet to be listed.
		f.missingObjects[d.ID] = d
	}
}

// noteReturn is for an issuer that starts. An object that runs again may do so under another URL.
func (f *Fleet) noteReturn(issuer *Issuer) {
	d, wasMissing := f.missingObjects[issuer.owner.ID]
	if wasMissing && !issuer.isEntry() {
		f.departures = append(f.departures, d)
		delete(f.missingObjects, d.ID)
		f.schedule.sweepSoon()
	}
}

// noteStored is noteDeparture for all that a store has of this fleet at the start, since the file may have been edited meanwhile.
func (f *Fleet) noteStored() {
	if f.running == nil && f.input.Load().Entries.Errors() != nil {
		return // The command won't start, and has only a part of its file.
	}
	for _, e := range f.records.Free() {
		if f.isOwn(e.Claim) && !e.Gone {
			f.noteDeparture(f.storedDeparture(e))
		}
	}
	// An issuer's own record may have lost a URL that these still have.
	for name, removal := range f.removals.All {
		switch {
		case !f.Owns(removal.Fleet):
		case removal.Namespace == "":
			f.noteURL(removal.ID, removal.URL, removal.Documents)
		default:
			// If the mark has been cleared, it is set again once the objects are known.
			f.removedHere[name] = false
		}
	}
	for _, copied := range f.copies.All {
		if f.Owns(copied.Fleet) && copied.Namespace == "" {
			f.noteURL(copied.ID, copied.Issuer, nil)
		}
	}
}

// noteStoredLate is for a store that answers after the issuers have taken their records, which then have only the present URLs.
func (f *Fleet) noteStoredLate(claims []record.Claim) {
	for _, claim := range claims {
		if f.isOwn(claim) && !claim.Gone {
			f.noteDeparture(ending.Departure{Claim: f.asRunByCommand(claim)})
		}
	}
}

func (i *Issuer) departure() ending.Departure {
	return ending.Departure{Claim: i.newClaim(), JWKSURIs: i.record.UsedNames.JWKSURIs, RanHere: true}
}

func (f *Fleet) storedDeparture(e *state.Entry) ending.Departure {
	return ending.Departure{Claim: f.asRunByCommand(e.Claim), JWKSURIs: e.UsedNames.JWKSURIs}
}

func (f *Fleet) noteURL(id string, url issuerurl.Address, documents *record.Documents) {
	f.noteDeparture(ending.Departure{Claim: record.Claim{Owner: record.Owner{ID: id, URLs: []issuerurl.Address{url}}, Documents: documents}})
}

// asRunByCommand returns a claim with the URLs that this command gave the issuer, whatever the other has given it since.
func (f *Fleet) asRunByCommand(claim record.Claim) record.Claim {
	if urls := claim.RunBy(f.config.Provider.Command).URLs; len(urls) > 0 {
		claim.URLs = urls
	}
	return claim
}

// markDepartures removes each URL that has been noted, and that no issuer runs. The issuers must have been indexed.
func (f *Fleet) markDepartures() {
	for _, d := range f.departures {
		lost := slices.DeleteFunc(slices.Clone(d.URLs), func(url issuerurl.Address) bool { return f.IssuerAt(url) != nil })
		if len(lost) < len(d.URLs) {
			d.JWKSURIs = nil
		}
		for _, url := range lost {
			f.markRemoval(url, d)
		}
	}
	f.departures = nil
}

func (f *Fleet) markRemoval(url issuerurl.Address, d ending.Departure) {
	name := f.removalName(url)
	before, found := f.removals.Get(name)
	isOwn := f.Owns(before.Fleet)
	if found && !isOwn && !d.RanHere && d.Reason == config.LeftOut {
		return // The URL has gone to another fleet, and this one only has an old record of it.
	}
	var standing *record.Removal
	if isOwn && !before.IsCleared() {
		standing = &before
	}
	removal := d.Mark(url, f.ID(), standing, now())
	changed := f.removals.Put(name, removal)
	f.checkRemoval(name)

	ranHere, wasKnown := f.removedHere[name]
	f.removedHere[name] = ranHere || d.RanHere
	// A restart repeats the warning for as long as the issuer is yet to end.
	if changed || !wasKnown && !removal.HasEnded() {
		f.logRemoval(removal)
	}
	f.recordRemoval(url)
}

func (f *Fleet) logRemoval(removal record.Removal) {
	logger := f.LoggerOf(removal.URL)
	switch {
	case f.config.Provider.Once:
		// A single run reports it with the copy.
	case removal.HasEnded():
		logger.Warn("an issuer has ended, and has no keys from now on")
	case removal.Moved:
		logger.Warn("an issuer is removed, and won't end, since its cluster has been moved")
	default:
		logger.Warn("an issuer is removed, and will end unless it returns", "endsAt", timestamp.Format(f.timing.EndsAt(removal)))
	}
}

// Removed returns false for a URL that is run, here or elsewhere, or that the fleet doesn't know.
func (f *Fleet) Removed(url issuerurl.Address) (_ status.Removed, found bool) {
	removal, found := f.removals.Get(f.removalName(url))
	if !found || !f.isInForce(removal) {
		return status.Removed{}, false
	}
	return f.describeRemoval(removal), true
}

func (f *Fleet) describeRemoval(removal record.Removal) status.Removed {
	if removal.Moved {
		return status.Removed{URL: string(removal.URL)}
	}
	return status.Removed{URL: string(removal.URL), EndsAt: f.timing.EndsAt(removal), Ended: removal.HasEnded()}
}

func (f *Fleet) isInForce(removal record.Removal) bool {
	return f.Owns(removal.Fleet) && !removal.IsCleared() && f.IssuerAt(removal.URL) == nil
}

// IssuerAt returns the issuer that has exactly this URL among its own, or nil.
func (f *Fleet) IssuerAt(url issuerurl.Address) *Issuer { return f.current.Load().issuerAt(url) }

// now is the time as a record holds it.
func now() time.Time { return time.Now().UTC().Round(0) }
