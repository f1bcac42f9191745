package identity

import (
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// OwnFleets returns the IDs of the stored fleets that a command's file is a version of, sorted: the closest one, and any that
// the file has taken in whole. An issuer that moves from one fleet to another doesn't make the two one.
func OwnFleets(own record.Fleet, stored []record.Fleet) (ids []string) {
	for _, other := range closest(own, stored) {
		ids = append(ids, other.ID)
	}
	for _, other := range stored {
		common := InCommon(own, other)
		if common > 0 && common == len(other.Members) {
			ids = append(ids, other.ID)
		}
	}
	return record.Union(ids)
}

// closest returns the fleet that has a member in common with own, and differs from it least. There are several if replicas have
// each made up an ID for one file, and none if two different files are as likely.
func closest(own record.Fleet, stored []record.Fleet) (fleets []record.Fleet) {
	least := 0
	for _, other := range stored {
		common := InCommon(own, other)
		difference := len(own.Members) + len(other.Members) - 2*common
		switch {
		case common == 0:
		case fleets == nil || difference < least:
			fleets = []record.Fleet{other}
			least = difference
		case difference == least:
			fleets = append(fleets, other)
		}
	}
	isAnotherFile := func(other record.Fleet) bool { return !slices.Equal(other.Members, fleets[0].Members) }
	if slices.ContainsFunc(fleets, isAnotherFile) {
		return nil
	}
	return fleets
}

// InCommon counts the members that two fleets of one command share.
func InCommon(a, b record.Fleet) (common int) {
	if a.Command != b.Command {
		return 0
	}
	for _, member := range a.Members {
		_, found := slices.BinarySearch(b.Members, member)
		if found {
			common++
		}
	}
	return common
}
