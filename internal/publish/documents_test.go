package publish

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

func TestTheJWKSStaysBelowTheDestination(t *testing.T) {
	const issuer = "https://oidc.example.com/blue"
	for uri, want := range map[string]string{
		issuer + "/keys.json":                         "keys.json",
		issuer + "/a/my%20keys?v=2":                   "a/my keys",
		issuer + "/.well-known/jwks.json":             ".well-known/jwks.json",
		"https://OIDC.example.com:443/blue/keys.json": "keys.json",

		issuer:                                     "",
		issuer + "/":                               "",
		issuer + "/keys/":                          "",
		issuer + "//etc/keys":                      "",
		issuer + "-green/keys":                     "",
		issuer + "/../keys":                        "",
		issuer + "/%2e%2e/keys":                    "",
		issuer + "/..%2Fkeys":                      "",
		issuer + "/..%5Ckeys":                      "",
		issuer + "/keys%00":                        "",
		issuer + "/keys%ff":                        "",
		issuer + "/.well-known":                    "",
		issuer + "/" + configurationName + "/keys": "",
		"https://oidc.example.com:8443/blue/keys":  "",
		"https://cdn.example.com/blue/keys":        "",
	} {
		for _, issuer := range []string{issuer, issuer + "/"} {
			if got, err := jwksName(issuerurl.Address(issuer), uri); got != want || (err == nil) != (want != "") {
				t.Errorf("%q under %q gives %q and %v, want %q", uri, issuer, got, err, want)
			}
		}
	}
}

func TestDestinationsMayNestButNotCollide(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(dir, link); err != nil {
		t.Skip(err)
	}
	for _, test := range []struct {
		first, second, secondJWKS string
		collide                   bool
	}{
		{"s3://oidc", "s3://oidc/blue", standardJWKSName, false},
		{"s3://oidc/blue", "s3://oidc", standardJWKSName, false},
		{"s3://oidc/blue", "s3://other/blue", standardJWKSName, false},
		{dir, dir + "/blue", standardJWKSName, false},
		{"s3://oidc/blue", "s3://oidc/blue/", "keys.json", true},
		{"s3://oidc/blue", "s3://oidc", "blue/" + standardJWKSName, true},
		{dir + "/blue", dir, "blue", true},
		{dir, dir + "/" + standardJWKSName, standardJWKSName, true},
		{dir + "/new", link + "/new", standardJWKSName, true},
	} {
		list := config.Admit([]config.Entry{
			{Issuer: &config.Issuer{URLs: []issuerurl.Address{"https://a.example"}, PublishTo: test.first}},
			{Issuer: &config.Issuer{
				URLs:      []issuerurl.Address{"https://b.example"},
				PublishTo: test.second,
				JWKSURI:   "https://b.example/" + test.secondJWKS,
			}},
		}, nil, New(Config{}).Claims)
		if err := list.Errors(); strings.Contains(fmt.Sprint(err), "claims the path") != test.collide || len(list.Issuers) == 0 {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
