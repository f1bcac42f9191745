package config

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
)

// maxMembers keeps a list small enough to store. Any two versions of a larger file keep the same sample of its names.
const maxMembers = 10_000

// Members returns a digest of each entry's id and URLs and of each template's URL, sorted. A template's objects don't count,
// since two fleets may well select alike in different clusters.
func Members(issuers []*Issuer) []string {
	var members []string
	for _, issuer := range issuers {
		names := issuer.URLs
		if issuer.Objects == nil {
			names = issuer.Names()
		}
		for _, name := range names {
			digest := sha256.Sum256([]byte(name))
			members = append(members, base64.RawURLEncoding.EncodeToString(digest[:9]))
		}
	}
	slices.Sort(members)
	members = slices.Compact(members)
	return slices.Clone(members[:min(len(members), maxMembers)])
}
