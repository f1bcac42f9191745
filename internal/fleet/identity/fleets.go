package identity

import (
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/record"
)

// OwnFleets returns the IDs of the stored fleets that a command's file is a version of, sorted. Those have a member in
// common with it, and differ from it least: an issuer that moves from one fleet to another doesn't make the two one.
// There are several if replicas have each made up an ID for one file, and none if two different files are as likely.
func OwnFleets(own record.Fleet, stored []record.Fleet) (ids []string) {
	var closest []record.Fleet
	least := 0
	for _, other := range stored {
		common := InCommon(own, other)
		difference := len(own.Members) + len(other.Members) - 2*common
		switch {
		case common == 0:
		case closest == nil || difference < least:
			closest = []record.Fleet{other}
			least = difference
		case difference == least:
			closest = append(closest, other)
		}
	}
	for _, other := range closest {
		if !slices.Equal(other.Members, closest[0].Members) {
			return nil
		}
		ids = append(ids, other.ID)
	}
	slices.Sort(ids)
	return ids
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
