package migrate

import (
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Format 1, of release 0.1.0, is a bare ledger for each URL. Only its name tells the URL, and only to whoever knows that.

// unknownURL and the old record's name stand in for the URL until an issuer has it.
const unknownURL = "unknown:"

func isUnknownURL(url issuerurl.Address) bool { return strings.HasPrefix(string(url), unknownURL) }

func isFormat1(name string) bool { return !strings.Contains(name, ".") }

func decodeFormat1(data []byte) (l ledger.Ledger, err error) {
	err = l.UnmarshalJSON(data)
	return l, err
}

// absorbFormat1 takes out of ledgers those that release 0.2.0 has kept beside its own records, and returns their names.
// After a rollback, 0.1.0 may have added to one, so it is merged unless it may be another issuer's.
func absorbFormat1(issuers map[string]*issuerV2, ledgers map[string]ledger.Ledger, now time.Time) (absorbed []string) {
	owners := map[issuerurl.Address][]*issuerV2{}
	for _, issuer := range issuers {
		for _, url := range issuer.UsedNames.URLs {
			if issuer.Object == nil {
				owners[url] = append(owners[url], issuer)
			}
		}
	}
	for url, all := range owners {
		name := state.RecordName(url)
		l, found := ledgers[name]
		if !found {
			continue
		}
		issuer := all[0]
		sharesSource := slices.ContainsFunc(configuredSources(l), func(source string) bool { return slices.Contains(issuer.Sources, source) })
		unchallenged := len(all) == 1 && len(issuer.UsedNames.LostSources) == 0 && issuer.Presence != absent
		if sharesSource && unchallenged && slices.Contains(issuer.URLs, url) {
			issuer.Keyring.Merge(l, now)
		}
		delete(ledgers, name)
		absorbed = append(absorbed, name)
	}
	return absorbed
}

// format1Names returns the names under which release 0.2.0 may have kept the issuer's ledger in format 1 too.
func (r *issuerV2) format1Names() (names []string) {
	if r.Object != nil {
		return nil
	}
	for _, url := range r.UsedNames.URLs {
		names = append(names, state.RecordName(url))
	}
	return names
}

func configuredSources(l ledger.Ledger) (names []string) {
	for name, listing := range l.Listings() {
		if !listing.Unconfigured {
			names = append(names, name)
		}
	}
	return names
}

// addFormat1 gives each command a record of its own, since a mark that one of them sets says nothing of the other.
func (c *conversion) addFormat1(ledgers map[string]ledger.Ledger, old map[string]state.Record, from origin) {
	if len(ledgers) == 0 {
		return
	}
	urls := make(map[string]issuerurl.Address, len(from.urls))
	for _, url := range from.urls {
		urls[state.RecordName(url)] = url
	}
	for name, l := range ledgers {
		url, known := urls[name]
		if known {
			c.spent = append(c.spent, name)
		} else {
			url = issuerurl.Address(unknownURL + name)
			c.lacksURLs = true
		}
		r := record.Issuer{UsedNames: record.UsedNames{URLs: []issuerurl.Address{url}}, Ledger: upgradeLedger(l, nil)}
		r.Owner = record.Owner{URLs: []issuerurl.Address{url}, Sources: configuredSources(l)}
		r.Runs = []record.Run{{Provider: record.Provider{Command: from.command}}}
		// The format doesn't show whether the issuer has been removed.
		r.WasRemoved = true
		if old[name+"."+from.command+absentSuffix].Data != nil {
			r.RemovedAt = from.now
		}
		for source := range l.Listings() {
			r.UsedNames.Sources = append(r.UsedNames.Sources, source)
		}
		newName := name + "." + from.command + "-" + from.store + state.IssuerSuffix
		c.pending[newName] = &convertedIssuer{Issuer: r, now: from.now}
		c.madeFrom[newName] = []string{name}
	}
}
