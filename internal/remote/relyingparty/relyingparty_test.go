package relyingparty

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func fetchKeys(t *testing.T, config Config) (Published, error) {
	t.Helper()
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client.Keys(t.Context())
}

func TestCredentialsGoOnlyToTheDiscoveryDocumentsHostAndPort(t *testing.T) {
	ca := harness.NewCA(t)
	issuer := fakeissuer.Start(t, ca.Issue(t).TLS)
	elsewhere := fakeissuer.Start(t, ca.Issue(t).TLS, harness.ECKey(t))
	issuer.Change(func(s *fakeissuer.State) { s.Metadata["jwks_uri"] = elsewhere.URL + "/keys" })
	bearerFile := harness.TempFile(t, "token", []byte("secret\n"))
	config := Config{Issuer: issuer.URL, Roots: ca.Pool(), BearerTokenFile: bearerFile, Transport: issuer}

	published, err := fetchKeys(t, config)
	if err != nil || published.Keys.Len() != 1 || published.MaxAge != 5*time.Minute {
		t.Fatalf("got %+v, %v", published, err)
	}
	if got := issuer.Requests(); len(got) != 1 || got[0].Header.Get("Authorization") != "Bearer secret" {
		t.Errorf("the issuer got %v", got)
	}
	if got := elsewhere.Requests()[0].Header.Get("Authorization"); got != "" {
		t.Errorf("another port got %q", got)
	}

	elsewhere.Change(func(s *fakeissuer.State) { s.JWKS = fakeissuer.Answer(http.StatusForbidden, "") })
	if _, err := fetchKeys(t, config); err == nil || !strings.Contains(err.Error(), "the bearer token goes to") {
		t.Errorf("got %v, want word of the withheld token", err)
	}
}

func TestABrokenIssuerGivesNoKeys(t *testing.T) {
	const url = "https://blue.example"
	for want, change := range map[string]func(*fakeissuer.State){
		"differ in a trailing slash": func(s *fakeissuer.State) { s.Metadata["issuer"] = url + "/" },
		`has no "issuer"`:            func(s *fakeissuer.State) { s.Metadata = fakeissuer.Object{"Issuer": url} },
		"jwks_uri is missing":        func(s *fakeissuer.State) { delete(s.Metadata, "jwks_uri") },
		"is not an https URL":        func(s *fakeissuer.State) { s.Metadata["jwks_uri"] = "http://127.0.0.1/keys" },
		"limit of 4 KiB":             func(s *fakeissuer.State) { s.Metadata["jwks_uri"] = url + strings.Repeat("/x", 4000) },
		"is HTML":                    func(s *fakeissuer.State) { s.Discovery = fakeissuer.Answer(200, "\n<html>") },
		"redirects are not followed": func(s *fakeissuer.State) { s.JWKS = fakeissuer.Answer(302, "", "Location", "/") },
		"or send a bearer token":     func(s *fakeissuer.State) { s.Discovery = fakeissuer.Answer(401, "") },
		url + "/keys: is not a JWKS: ": func(s *fakeissuer.State) {
			s.Metadata["jwks_uri"] = url + "/keys?signature=secret"
			s.Keys = nil
		},
	} {
		issuer := fakeissuer.New(t, url, harness.ECKey(t))
		issuer.Change(change)
		if _, err := fetchKeys(t, Config{Issuer: url, Transport: issuer}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDifferenceNamesWhatDiffers(t *testing.T) {
	const base = "https://kubernetes.default.svc/a"
	for other, want := range map[string]string{
		base + "/":                                       "a trailing slash",
		base + "\n":                                      "surrounding whitespace",
		"https://kubernetes.default.svc:443/a":           "the port",
		"https://Kubernetes.default.svc/a":               "letter case",
		"https://kubernetes.default.svc/A/":              "letter case and a trailing slash",
		"http://kubernetes.default.svc/b":                "the scheme and the path",
		"https://other.example/a":                        "the host",
		"https://kubernetes.default.svc.cluster.local/a": "the suffix .cluster.local",
		"https://kubernetes.default.svc/%61":             "character 32",
		"":                                               "character 1",
	} {
		if got, reverse := Difference(base, other), Difference(other, base); got != want || reverse != want {
			t.Errorf("%q: got %q and %q, want %q", other, got, reverse, want)
		}
	}
}

func TestFreshnessTakesTheStrictestDirective(t *testing.T) {
	for header, want := range map[string]Freshness{
		"":                                    {},
		"public, s-maxage=9":                  {SharedMaxAge: 9 * time.Second},
		`private, MAX-AGE="60"`:               {Stated: true, MaxAge: time.Minute},
		"max-age=60\nmax-age=5":               {Stated: true, MaxAge: 5 * time.Second},
		"no-cache, max-age=60":                {Stated: true},
		"max-age=60, no-store":                {Stated: true},
		`no-cache="Set-Cookie", max-age=60`:   {Stated: true, MaxAge: time.Minute},
		"max-age=-1":                          {Stated: true},
		"max-age=999999999999999999999999999": {Stated: true, MaxAge: (1<<31 - 1) * time.Second},
	} {
		want.Age = 7 * time.Second
		if got := ParseFreshness(http.Header{"Cache-Control": strings.Split(header, "\n"), "Age": {"7"}}); got != want {
			t.Errorf("%q: got %+v, want %+v", header, got, want)
		}
	}
}
