package config

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// Update is what has changed among a fleet's issuers. One that is edited is removed as it was, and added as it is.
type Update struct {
	// Removed are the very pointers that earlier updates have added.
	Added, Removed []*Issuer
	// Gone are objects that are known to have no issuer any more, unlike those that are refused or yet to be listed.
	Gone []Gone
	// Input replaces that of the last update.
	Input Input
}

// Input is how the configuration and the templates' objects stand. Nothing changes one that is in an [Update].
type Input struct {
	// Entries has no templates. It is the same pointer until the configuration is edited.
	Entries *List

	// Templates are those that the objects' issuers come from. UnlistedTemplates are yet to get a first list of their objects.
	Templates, UnlistedTemplates []*Issuer
	// Refused has an error for each object that gets no issuer, and Unwatched for each watch that fails.
	Refused, Unwatched []error
	// RefusedURLs are those that the refused objects would have.
	RefusedURLs sets.Set[issuerurl.Address]
	// Pending, if set, reports whether a route may belong to an issuer that isn't known yet.
	Pending func(Route) bool
	// Awaited says what the server is still to wait for before it is ready.
	Awaited error
	// MayBeEmpty lets the server be ready with no key at all, since a template has listed its objects and there may be none.
	MayBeEmpty bool
}

// Gone is an object that has lost its issuer.
type Gone struct {
	UID    string
	Reason Reason
	// Issuer is what a template makes of the object, if any does.
	Issuer *Issuer
}

// Reason says why an object has gone.
type Reason int

// The reasons.
const (
	// LeftOut is for an object that an edit of the templates no longer selects.
	LeftOut Reason = iota
	// Deleted is also for an object that has lost its labels.
	Deleted
	// Moved is for one that clusterctl has deleted, after it has created it in another cluster.
	Moved
)

// Update returns the one that starts a fleet with a list that has no templates.
func (l List) Update() Update { return l.UpdateFrom(List{}) }

// UpdateFrom returns the one that takes a fleet from an earlier list to this one. An issuer has changed if its pointer has.
func (l List) UpdateFrom(before List) Update {
	update := Update{Input: Input{Entries: &l}}
	unmatched := sets.New(before.Issuers...)
	for _, issuer := range l.Issuers {
		if !unmatched.Has(issuer) {
			update.Added = append(update.Added, issuer)
		}
		unmatched.Delete(issuer)
	}
	update.Removed = unmatched.UnsortedList()
	return update
}

// MayName reports whether a URL that no issuer has may be that of an invalid entry, or of an object that is refused or yet to be listed.
func (in Input) MayName(url issuerurl.Address) bool {
	mayBeEntry := in.Entries.Err != nil || in.Entries.MayNameAny || slices.Contains(in.Entries.WithheldURLs, url)
	isPending := in.Pending != nil && in.Pending(DiscoveryRoute(url))
	return mayBeEntry || isPending || in.RefusedURLs.Has(url)
}

// ObjectErrors returns why some objects aren't followed, cut off where a reader would stop.
func (in Input) ObjectErrors() []error {
	all := slices.Concat(in.Unwatched, in.Refused)
	if more := len(all) - maxErrors; more > 0 {
		return append(all[:maxErrors], fmt.Errorf("%d more watches fail or objects are refused; the log has each", more))
	}
	return all
}
