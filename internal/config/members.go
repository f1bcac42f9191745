package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
)

// maxMembers keeps a list small enough to store. Any two versions of a larger file keep the same sample of its names.
const maxMembers = 10_000

// Members returns a digest of each name by which another version of a file would know its entries and templates, sorted.
func Members(path string, issuers []*Issuer) []string {
	var members []string
	for _, issuer := range issuers {
		for _, name := range issuer.memberNames(path) {
			digest := sha256.Sum256([]byte(name))
			members = append(members, base64.RawURLEncoding.EncodeToString(digest[:9]))
		}
	}
	slices.Sort(members)
	members = slices.Compact(members)
	return slices.Clone(members[:min(len(members), maxMembers)])
}

// memberNames doesn't go by a template's URL alone, since fleets may divide its objects among them. Two templates with one URL
// are the same if they share a namespace, and either select alike or are in the same file.
func (i *Issuer) memberNames(path string) (names []string) {
	o := i.Objects
	if o == nil {
		return i.Names()
	}
	namespaces := o.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{"*"}
	}
	url := string(i.URLs[0])
	for _, namespace := range namespaces {
		names = append(names, fmt.Sprintf("%q", []string{url, namespace, path}))
		names = append(names, fmt.Sprintf("%q", []string{url, namespace, o.Kind, o.LabelSelector, cmp.Or(o.Name, o.NameSuffix)}))
	}
	return names
}
