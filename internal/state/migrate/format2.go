package migrate

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Format 2, of release 0.2.0, adds records that say whose a ledger is, and where a copy's JWKS has been.

// The values of an issuerV2's Presence.
const (
	present = ""
	// absent was removed from its file.
	absent = "absent"
	// disputed was absent, while a replica still ran it.
	disputed = "disputed"
	// unseen was lacking in a process with other input.
	unseen = "unseen"
)

type issuerV2 struct {
	Version int `json:"version"`
	record.Owner
	// Provider is the command, then a space and the path of any configuration file.
	Provider  string `json:"provider"`
	Presence  string `json:"presence"`
	UsedNames struct {
		record.UsedNames
		LostSources []string `json:"lostSources"`
	} `json:"history"`
	// ListedBy has, by fingerprint, the sources that a published key came from.
	ListedBy map[string][]string `json:"listedBy"`
	Keyring  *ledger.Ledger      `json:"keyring"`
}

func decodeIssuerV2(data []byte) (*issuerV2, error) {
	var r issuerV2
	if err := ledger.DecodeVersioned(data, 2, 2, &r); err != nil {
		return nil, err
	}
	if len(r.URLs) == 0 || r.Keyring == nil || !slices.Contains([]string{present, absent, disputed, unseen}, r.Presence) {
		return nil, ledger.ErrCorrupt
	}
	return &r, nil
}

// newName has the kind of store in an entry's name. Each store numbered those by itself, so two may have one name for
// different issuers.
func (r *issuerV2) newName(name string, from origin) string {
	if base, ok := strings.CutSuffix(name, objectSuffix); ok {
		return base + state.IssuerSuffix
	}
	return strings.TrimSuffix(name, issuerSuffix) + "-" + from.store + state.IssuerSuffix
}

func (r *issuerV2) convert(now time.Time) record.Issuer {
	command, file, _ := strings.Cut(r.Provider, " ")
	claim := record.Claim{
		Owner:       r.Owner,
		Runs:        []record.Run{{Provider: record.Provider{Command: command, File: file}}},
		LostSources: r.UsedNames.LostSources,
		WasRemoved:  r.Presence != present,
	}
	// Single runs of publish marked each other's records as unseen, and paid little heed to that.
	if r.Presence == absent || r.Presence == unseen && command == "serve" {
		claim.RemovedAt = now
	}
	return record.Issuer{Claim: claim, UsedNames: r.UsedNames.UsedNames, Ledger: upgradeLedger(*r.Keyring, r.ListedBy)}
}

// copyV2 has the files that the JWKS has moved from, but not what was written there.
type copyV2 struct {
	Version   int      `json:"version"`
	JWKSNames []string `json:"jwksNames"`
}

func decodeCopyV2(data []byte) (converted, error) {
	var r copyV2
	return &r, ledger.DecodeVersioned(data, 2, 2, &r)
}

func (c *copyV2) addTo(data []byte) ([]byte, error) {
	stored, err := record.DecodeLatest[record.Copy](data)
	if data != nil && err != nil {
		return nil, err
	}
	added := record.Without(c.JWKSNames, slices.Collect(maps.Keys(stored.Spec.Files)))
	if len(added) == 0 {
		return nil, nil
	}
	for _, name := range added {
		stored.Spec = stored.Spec.WithFile(name)
	}
	stored.ChangedAt = stored.ChangedAt.Add(time.Nanosecond)
	return stored.Encode(), nil
}
