package doctor

import (
	"fmt"

	"github.com/go-jose/go-jose/v4/json"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Inspection is a JWKS as other relying parties would read it. This program's own reading forgives more than the
// strictest of them, and skips entries that the most lenient would use.
type Inspection struct {
	// Usable are the keys that a token can name, and that pass the checks.
	Usable []jwks.Key
	// Listed are the keys that some party might use: every key that can be read, whatever else is wrong with its entry.
	Listed []jwks.Key
	// Incomplete is set if an entry is too malformed to tell which key it holds.
	Incomplete bool
	// Failure is the first failure that [Examine] would report for the documents' content.
	Failure error

	keys *keySet
}

// Inspect runs the checks that need only the fetched documents.
func Inspect(published relyingparty.Published) Inspection {
	e := &exam{jwks: &document{}}
	e.jwks.Body = e.withoutByteOrderMark("jwks", published.JWKS)
	if readable := e.checkKeys(); !readable {
		e.keys = &keySet{}
	}
	discovery := e.withoutByteOrderMark("discovery", published.Discovery)
	if json.Unmarshal(discovery, &e.discoveryFields) == nil {
		e.checkAlgorithms()
	}
	inspection := Inspection{Usable: e.keys.usable, Incomplete: e.keys.hasUnreadable, keys: e.keys}
	for _, listed := range e.keys.listed {
		inspection.Listed = append(inspection.Listed, listed.key)
	}
	for _, finding := range e.report.Findings {
		if finding.Status == Fail {
			inspection.Failure = fmt.Errorf("%s: %s", finding.Check, finding.Detail)
			break
		}
	}
	return inspection
}

// Names reports whether any entry has the ID, even one that holds no readable key.
func (i Inspection) Names(id string) bool { return i.keys.positions[id] > 0 }
