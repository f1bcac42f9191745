package ending

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const (
	configurationName = ".well-known/openid-configuration"
	standardJWKSName  = "openid/v1/jwks"
)

// jwksNames are all that an entry may have. The empty one stands for the standard name.
var jwksNames = []string{"", "keys.json", "v2/jwks.json"}

type metadata struct {
	Issuer  string `json:"issuer"`
	JWKSURI string `json:"jwks_uri"`
}

func (w *world) decode(body []byte, into any) {
	if err := json.Unmarshal(body, into); err != nil {
		w.failf("%q is no JSON: %v", body, err)
	}
}

func (w *world) keysIn(body []byte) keySet {
	var document struct{ Keys []struct{ Kid string } }
	w.decode(body, &document)
	if document.Keys == nil {
		w.failf("%q is no JWKS", body)
	}
	keys := keySet{}
	for _, k := range document.Keys {
		keys.Insert(w.keysByID[k.Kid])
	}
	return keys
}

func (w *world) check() {
	for _, p := range w.processes() {
		if p.command == record.Serve && p.stop != nil {
			w.checkServer(p)
		}
	}
	for _, destination := range slices.Sorted(maps.Keys(w.copies)) {
		w.checkCopy(destination)
	}
	if w.isSettled {
		w.checkDestinations()
		w.checkSplitEnds()
	}
}

// checkSplitEnds looks for an ended URL that neither half of its fleet answers for.
func (w *world) checkSplitEnds() {
	for s, f := range w.fates {
		if s.command != record.Serve || !f.isSplit || !f.mustHaveEnded() || f.isForgotten {
			continue
		}
		answers := func(p *process) bool { return p.command == record.Serve && w.discover(p, s.url).code == http.StatusOK }
		if !slices.ContainsFunc(w.processes(), answers) {
			w.failf("%s has ended, but neither half of its fleet says so", s.url)
		}
	}
}

// checkKeys is for keys that are published under a URL, wherever that is.
func (w *world) checkKeys(where string, keys keySet, f *fate) {
	if foreign := keys.Difference(f.cluster.own); foreign.Len() > 0 {
		w.failf("%s has another cluster's keys %v", where, sets.List(foreign))
	}
	if !w.isSettled {
		return
	}
	switch {
	case keys.Intersection(w.revoked).Len() > 0:
		w.failf("%s has the revoked %v", where, sets.List(keys.Intersection(w.revoked)))
	case f.lives && !keys.Equal(w.trusted(f.cluster)):
		w.failf("%s has %v, but the cluster lives and has %v", where, sets.List(keys), sets.List(w.trusted(f.cluster)))
	case f.mustHaveEnded() && keys.Len() > 0:
		w.failf("%s still has %v, but was to end by %s", where, sets.List(keys), w.clock(f.mustEndAt))
	}
}

// answer is what a relying party finds if it starts from an issuer's URL.
type answer struct {
	code   int
	keys   keySet
	maxAge int
}

var maxAgePattern = regexp.MustCompile(`max-age=(\d+)`)

func (p *process) get(url string) *httptest.ResponseRecorder {
	request, _ := http.NewRequest(http.MethodGet, url, nil) //nolint:noctx // It goes straight to the handler.
	response := httptest.NewRecorder()
	p.issuers.ServeHTTP(response, request)
	return response
}

func (w *world) discover(p *process, url string) answer {
	response := p.get(origin + url + "/" + configurationName)
	if response.Code != http.StatusOK {
		return answer{code: response.Code}
	}
	var m metadata
	w.decode(response.Body.Bytes(), &m)
	response = p.get(m.JWKSURI)
	if m.Issuer != origin+url || response.Code == http.StatusNotFound {
		w.failf("%s: %s has the document %+v, whose jwks_uri answers %d", p.name, url, m, response.Code)
	}
	a := answer{code: response.Code}
	if a.code == http.StatusOK {
		a.keys = w.keysIn(response.Body.Bytes())
	}
	if match := maxAgePattern.FindStringSubmatch(response.Header().Get("Cache-Control")); match != nil {
		a.maxAge, _ = strconv.Atoi(match[1]) // It is all digits.
	}
	return a
}

func (w *world) checkServer(p *process) {
	configured := sets.New[string]()
	for _, e := range w.issuersOf(p.file()) {
		configured.Insert(e.urls...)
	}
	for s, f := range w.fates {
		if s.command != record.Serve {
			continue
		}
		where := p.name + ": " + s.url
		got := w.discover(p, s.url)
		if got.keys.Len() > 0 {
			f.cluster.served = got.keys
		}
		// An issuer that returns has the keys that were stored until it has read its source, and those may all be revoked.
		hasOnlyRevoked := !w.isSettled && configured.Has(s.url) && f.cluster.served.Len() > 0 && w.revoked.IsSuperset(f.cluster.served)
		isEmpty := got.code == http.StatusOK && got.keys.Len() == 0 && !hasOnlyRevoked
		if isEmpty && !f.mayHaveEnded() {
			w.failf("%s has no keys, but hasn't ended", where)
		}
		if isEmpty && got.maxAge > 10 {
			w.failf("%s has no keys, and a max-age of %d", where, got.maxAge)
		}
		if got.code == http.StatusOK {
			w.checkKeys(where, got.keys, f)
		}
		if w.isSettled {
			w.checkCode(p, where, got, configured.Has(s.url), f)
		}
	}
}

// checkCode is for a server that has settled.
func (w *world) checkCode(p *process, where string, got answer, isConfigured bool, f *fate) {
	want := http.StatusNotFound
	switch {
	case isConfigured:
		want = http.StatusOK
	case got.keys.Len() > 0:
		w.failf("%s has %v, but is not in its file", where, sets.List(got.keys))
	case f.isForgotten || !slices.Contains(f.fleets, p.deployment):
	case f.isSplit && f.mayHaveEnded():
		return
	case f.mustHaveEnded():
		want = http.StatusOK
	case f.mayHaveEnded() && got.code == http.StatusOK:
		return
	}
	if got.code != want {
		w.failf("%s answers %d, not %d", where, got.code, want)
	}
}

// copySeen is a destination as it was at the last look.
type copySeen struct {
	// fleet is the last that had it as a publishTo.
	fleet *deployment
	// url is the one that its discovery document names, and jwksURI is as there.
	url, jwksURI string
	// files has the keys of each JWKS.
	files map[string]keySet
}

func (w *world) noteCopy(destination string, d *deployment) {
	if w.copies[destination] == nil {
		w.copies[destination] = &copySeen{files: map[string]keySet{}}
	}
	w.copies[destination].fleet = d
}

// readCopy returns nil for a file that is missing.
func (w *world) readCopy(destination, name string) []byte {
	body, err := os.ReadFile(filepath.Join(w.dir, "copies", destination, name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.t.Fatal(err)
	}
	return body
}

// checkCopy holds every JWKS in a destination to the fate of the URL that its discovery document names.
func (w *world) checkCopy(destination string) {
	seen := w.copies[destination]
	document := w.readCopy(destination, configurationName)
	if document == nil && seen.url == "" {
		return
	}
	var m metadata
	w.decode(document, &m)
	url := strings.TrimPrefix(m.Issuer, origin)
	f := w.fates[subject{record.Publish, url}]
	for _, name := range append([]string{standardJWKSName}, jwksNames[1:]...) {
		where := fmt.Sprintf("%s/%s, a copy of %s,", destination, name, url)
		body := w.readCopy(destination, name)
		before, existed := seen.files[name]
		if body == nil && (existed || m.JWKSURI == m.Issuer+"/"+name) {
			w.failf("%s is missing", where)
		}
		if body == nil {
			continue
		}
		keys := w.keysIn(body)
		w.checkKeys(where, keys, f)
		owed := before.Difference(w.revoked)
		if keys.Len() > 0 {
			owed = owed.Intersection(f.cluster.listed)
		}
		if lost := owed.Difference(keys); lost.Len() > 0 && !f.mayHaveEnded() {
			w.failf("%s has lost %v, but hasn't ended", where, sets.List(lost))
		}
		seen.files[name] = keys
	}
	seen.url = url
	seen.jwksURI = m.JWKSURI
}

// checkDestinations looks for a publishTo that doesn't have its issuer's documents.
func (w *world) checkDestinations() {
	for _, d := range w.fleets {
		for _, e := range w.issuersOf(d.file) {
			if e.destination == "" {
				continue
			}
			seen := w.copies[e.destination]
			if seen.url != e.urls[0] {
				w.failf("%s is the destination of %s, but names %q", e.destination, e.urls[0], seen.url)
			}
			if e.jwksName != "" && seen.jwksURI != origin+e.urls[0]+"/"+e.jwksName {
				w.failf("%s advertises %s, not %s", e.destination, seen.jwksURI, e.jwksName)
			}
		}
	}
}
