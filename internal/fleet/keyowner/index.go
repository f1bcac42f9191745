package keyowner

import (
	"slices"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Index has each URL's publications, and finds them by key ID. The zero value is empty.
// Candidates takes no lock, and may be called at any time. Call the other methods one at a time.
type Index struct {
	byURL map[issuerurl.Address][]record.Publication
	// byID has a sorted []Candidate for each key ID, which is never changed in place.
	byID sync.Map
	// contested are the key IDs with several candidates.
	contested map[string]bool
}

// Candidates returns those for a key ID, the most senior first. The caller must not change the slice.
func (x *Index) Candidates(id string) []Candidate {
	value, _ := x.byID.Load(id)
	candidates, _ := value.([]Candidate)
	return candidates
}

// Of returns a URL's publications.
func (x *Index) Of(url issuerurl.Address) []record.Publication { return x.byURL[url] }

// Rivals returns each URL that has a key ID which several publications have, as often as it has one.
func (x *Index) Rivals() (urls []issuerurl.Address) {
	for id := range x.contested {
		for _, c := range x.Candidates(id) {
			urls = append(urls, c.URL)
		}
	}
	return urls
}

// Set replaces a URL's publications.
func (x *Index) Set(url issuerurl.Address, publications []record.Publication) {
	before := x.byURL[url]
	if slices.Equal(before, publications) {
		return
	}
	byID := map[string][]Candidate{}
	for _, p := range before {
		byID[p.ID] = nil
	}
	for _, p := range publications {
		byID[p.ID] = append(byID[p.ID], Candidate{URL: url, Publication: p})
	}
	if x.byURL == nil {
		x.byURL = map[issuerurl.Address][]record.Publication{}
		x.contested = map[string]bool{}
	}
	for id, own := range byID {
		x.replace(id, url, own)
	}
	x.byURL[url] = publications
	if len(publications) == 0 {
		delete(x.byURL, url)
	}
}

// replace swaps one URL's candidates for an ID in one step, so that no review sees the ID without them.
func (x *Index) replace(id string, url issuerurl.Address, own []Candidate) {
	all := slices.DeleteFunc(slices.Clone(x.Candidates(id)), func(c Candidate) bool { return c.URL == url })
	for _, c := range own {
		at, _ := slices.BinarySearchFunc(all, c, compare)
		all = slices.Insert(all, at, c)
	}
	if len(all) > 1 {
		x.contested[id] = true
	} else {
		delete(x.contested, id)
	}
	if len(all) == 0 {
		x.byID.Delete(id)
	} else {
		x.byID.Store(id, all)
	}
}
