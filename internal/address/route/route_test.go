package route

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

func TestSpellingsOfAPathAreEqual(t *testing.T) {
	for want, spellings := range map[string][]string{
		"/":                      {"", "/"},
		JWKSPath:                 {JWKSPath, JWKSPath + "/", "/" + JWKSPath},
		"/a" + ConfigurationPath: {"/a" + ConfigurationPath, "/a/" + ConfigurationPath + "/"},
		"/a//keys.json":          {"/a//keys.json", "/a//keys.json/"},
	} {
		for _, spelling := range spellings {
			if got := ParsePath(spelling); got != ParsePath(want) || got.String() != want {
				t.Errorf("ParsePath(%q) = %#v, want %s", spelling, got, want)
			}
		}
	}
}

func TestHostIsSplitAndFolded(t *testing.T) {
	for host, want := range map[string]string{
		"A.Example.":     "a.example 443",
		"a.example:8443": "a.example 8443",
		"a.example:":     "a.example 443",
		"[::A]:1":        "::a 1",
		"[::1]":          "::1 443",
		"":               " 443",
	} {
		if got := Hostname(host) + " " + Port(host); got != want {
			t.Errorf("%q gave %q, want %q", host, got, want)
		}
	}
}

func TestValidIssuerHasRoutesUnderIt(t *testing.T) {
	for _, issuer := range []string{
		"https://kubernetes.default.svc", "https://A.example:65535/B/", "https://[::1]:1/a.b", "https://10.0.0.1/a@b", "https://a.example/a//",
	} {
		parsed, err := issuerurl.Parse(issuer)
		if err != nil {
			t.Fatal(err)
		}
		requested := httptest.NewRequest(http.MethodGet, Join(issuer, JWKSPath), nil).URL.Path
		if jwks := (Path{Prefix(parsed), JWKSPath}); ParsePath(requested) != jwks {
			t.Errorf("%s is asked for at %s and served at %s", issuer, requested, jwks)
		}
	}
}

func TestRefusalOfLargeHeadersNamesTheLimit(t *testing.T) {
	w := httptest.NewRecorder()
	code := Refuse(w, http.StatusRequestHeaderFieldsTooLarge)
	if code != w.Code || w.Header().Get("Cache-Control") != "no-store" || !strings.Contains(w.Body.String(), "64 KiB") {
		t.Errorf("got %d %v %s", w.Code, w.Header(), w.Body)
	}
}
