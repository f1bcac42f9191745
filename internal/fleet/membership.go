package fleet

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/identity"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Fleets may share a store, and none may end another's issuers. So a record has the ID of the fleet that ran its issuer, and
// each fleet stores the names in its file under that ID. At a start, those names tell the fleet which ID is its own.

// ID is what the fleet puts in its records. It is empty for the issuer of flags.
func (f *Fleet) ID() string {
	ids := *f.ids.Load()
	if len(ids) == 0 {
		return ""
	}
	return ids[0]
}

// Owns reports whether a record with an ID is the fleet's.
func (f *Fleet) Owns(id string) bool { return slices.Contains(*f.ids.Load(), id) }

// Everything below is called with Fleet.mu held.

func (f *Fleet) describeSelf(id string) record.Fleet {
	return record.Fleet{ID: id, Command: f.config.Provider.Command, Members: f.members}
}

func (f *Fleet) fleetName(id string) string { return f.config.Provider.Command + "-" + id }

// findOwnID takes that of the stored fleet which the file is a version of, or else a new one.
func (f *Fleet) findOwnID() {
	if len(f.members) == 0 {
		return
	}
	var stored []record.Fleet
	for _, other := range f.fleets.All {
		stored = append(stored, other)
	}
	ids := identity.OwnFleets(f.describeSelf(""), stored)
	if len(ids) == 0 {
		ids = []string{f.newID()}
		f.warnOfNamesake()
	}
	f.setIDs(ids)
	f.storeMembers()
	for _, issuer := range f.Issuers() {
		issuer.claimRun()
	}
	for name := range f.removedHere {
		removal, found := f.removals.Get(name)
		if found && !removal.IsCleared() {
			removal.Fleet = f.ID()
			f.removals.Put(name, removal)
		}
	}
}

// warnOfNamesake is for a new fleet, which may only be a file whose every entry was replaced while no process ran.
func (f *Fleet) warnOfNamesake() {
	for _, e := range f.records.Free() {
		if e.IsFrom(f.config.Provider) && e.RunBy(f.config.Provider.Command).Fleet != "" {
			f.config.Logger.Warn("the state has issuers from a file of this name that seems to be another fleet's, so none of them "+
				"will end; if it was this fleet's, add them again, let it run, and then remove them", "issuer", e.URLs[0])
			return
		}
	}
}

// newID gives replicas that start together the same one.
func (f *Fleet) newID() string {
	for digest := sha256.Sum256(fmt.Append(nil, f.config.Provider.Command, f.members)); ; digest = sha256.Sum256(digest[:]) {
		id := fmt.Sprintf("%x", digest[:8])
		_, taken := f.fleets.Get(f.fleetName(id))
		if !taken {
			return id
		}
	}
}

// setMembers follows an edit of the file.
func (f *Fleet) setMembers(members []string) {
	if slices.Equal(members, f.members) {
		return
	}
	f.members = members
	if f.ID() == "" {
		f.findOwnID()
	} else {
		f.storeMembers()
	}
}

// storeMembers waits for every store, since one may know the fleet under another ID.
func (f *Fleet) storeMembers() {
	if f.awaitedStores > 0 || !f.syncers.HaveAnswered() {
		return
	}
	for _, id := range *f.ids.Load() {
		f.fleets.Put(f.fleetName(id), f.describeSelf(id))
	}
}

// checkOwnID follows a change that another process has made to the stored fleets.
func (f *Fleet) checkOwnID() {
	for _, stored := range f.fleets.All {
		common := identity.InCommon(f.describeSelf(""), stored)
		isSameFile := common > 0 && slices.Equal(stored.Members, f.members)
		switch {
		case isSameFile && !f.Owns(stored.ID):
			f.setIDs(append(slices.Clip(*f.ids.Load()), stored.ID))
		case common == 0 && f.Owns(stored.ID):
			// The fleet has been split in two, and the other half has taken the ID.
			f.findOwnID()
		case f.Owns(stored.ID) && common < len(f.members):
			// A replica has stored another version of the file, and the next start may have a version of either.
			stored.Members = record.Union(stored.Members, f.members)
			f.fleets.Put(f.fleetName(stored.ID), stored)
		}
	}
	if _, isStored := f.fleets.Get(f.fleetName(f.ID())); !isStored {
		f.storeMembers()
	}
}

func (f *Fleet) setIDs(ids []string) {
	f.ids.Store(&ids)
	// Other removals and records may be the fleet's now.
	for name := range f.removals.All {
		f.checkRemoval(name)
	}
	for _, e := range f.records.Free() {
		f.noteEdited(e)
	}
}

// isOwn reports whether this fleet was the last of its command to run a record's issuer.
func (f *Fleet) isOwn(claim record.Claim) bool {
	return f.Owns(claim.RunBy(f.config.Provider.Command).Fleet)
}

// mayBeOwn is isOwn, but goes by the file's name if an older release has stored the record.
func (f *Fleet) mayBeOwn(claim record.Claim) bool {
	hasNoFleet := claim.RunBy(f.config.Provider.Command).Fleet == ""
	return f.isOwn(claim) || hasNoFleet && claim.IsFrom(f.config.Provider)
}
