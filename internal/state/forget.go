package state

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Forget deletes what a store holds about the issuer that has a URL, all but its revocations. It returns where the
// deleted records were. If a record that may be the issuer's can't be read, it deletes none.
func Forget(ctx context.Context, store Store, url issuerurl.Address) (deleted []string, _ error) {
	records, err := list(ctx, store, nil)
	if err != nil {
		return nil, err
	}
	subjects := map[string]subject{}
	for name, r := range records {
		s, err := subjectOf(name, r)
		if err != nil && strings.HasPrefix(name, RecordName(url)) {
			return nil, locate(store, name, err)
		}
		subjects[name] = s
	}
	for _, name := range recordsAbout(url, subjects) {
		if err := Remove(ctx, store, name); err != nil {
			return deleted, err
		}
		deleted = append(deleted, store.Locate(name))
	}
	return deleted, nil
}

// ForgetRecord is Forget for the one record with a name.
func ForgetRecord(ctx context.Context, store Store, name string) (deleted []string, _ error) {
	records, err := list(ctx, store, nil)
	if err != nil {
		return nil, err
	}
	if _, found := records[name]; !found {
		return nil, nil
	}
	if err := Remove(ctx, store, name); err != nil {
		return nil, err
	}
	return []string{store.Locate(name)}, nil
}

// subject is what a record is about.
type subject struct {
	urls       []issuerurl.Address
	mergedInto string
}

func subjectOf(name string, r Record) (subject, error) {
	switch {
	case r.Err != nil:
		return subject{}, r.Err
	case strings.HasSuffix(name, IssuerSuffix):
		issuer, err := record.DecodeIssuer(r.Data)
		return subject{urls: urlsOf(issuer), mergedInto: issuer.MergedInto}, err
	case strings.HasSuffix(name, RemovalSuffix):
		removal, err := record.DecodeLatest[record.Removal](r.Data)
		return subject{urls: []issuerurl.Address{removal.Spec.URL}}, err
	case strings.HasSuffix(name, SenioritySuffix):
		seniority, err := record.DecodeLatest[record.Seniority](r.Data)
		return subject{urls: []issuerurl.Address{seniority.Spec.URL}}, err
	case strings.HasSuffix(name, HistorySuffix):
		url, _, err := history.Decode(r.Data)
		return subject{urls: []issuerurl.Address{url}}, err
	case strings.HasSuffix(name, CopySuffix):
		copied, err := record.DecodeLatest[record.Copy](r.Data)
		return subject{urls: []issuerurl.Address{copied.Spec.Issuer}}, err
	}
	return subject{}, nil
}

func urlsOf(issuer record.Issuer) []issuerurl.Address {
	urls := issuer.URLs
	for _, run := range issuer.Runs {
		urls = record.Union(urls, run.URLs)
	}
	// An adopted issuer has its source's name in place of a URL.
	for source, listing := range issuer.Ledger.Listings() {
		if slices.Contains(issuer.URLs, issuerurl.Address(source)) {
			urls = record.Union(urls, []issuerurl.Address{issuerurl.Iss(listing.Issuer).Address()})
		}
	}
	return record.Without(urls, []issuerurl.Address{""})
}

// recordsAbout returns the names of the records about an issuer, under any of its URLs. Those that lead from url to the
// others come last, so that a deletion which was interrupted can be repeated.
func recordsAbout(url issuerurl.Address, subjects map[string]subject) []string {
	urls := sets.New[issuerurl.Address]()
	var leading, others []string
	for name, s := range subjects {
		if slices.Contains(s.urls, url) {
			urls.Insert(s.urls...)
			leading = append(leading, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(subjects)) {
		s := subjects[name]
		hasOtherURL := urls.HasAny(s.urls...) && !strings.HasSuffix(name, IssuerSuffix) && !slices.Contains(leading, name)
		if hasOtherURL || slices.Contains(leading, s.mergedInto) {
			others = append(others, name)
		}
	}
	slices.Sort(leading)
	return append(others, leading...)
}
