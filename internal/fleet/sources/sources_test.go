package sources

import (
	"slices"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

func TestOnlyALargeFleetsKeyFilesAreReadLessOften(t *testing.T) {
	file := config.Source{File: "keys"}
	url := config.Source{JWKS: &config.JWKS{URL: "https://keys.example"}}
	for _, test := range []struct {
		issuers int
		sources []config.Source
		want    time.Duration
	}{
		{1000, []config.Source{file}, 10 * time.Second},
		{10_000, []config.Source{file}, 100 * time.Second},
		{100_000, []config.Source{file}, 5 * time.Minute},
		{10_000, []config.Source{file, url}, 10 * time.Second},
	} {
		set := NewBuilder(Options{}).Build(&config.Issuer{Sources: test.sources})
		if got := set.RefreshInterval(10*time.Second, test.issuers); got != test.want {
			t.Errorf("%d issuers with %d sources: %s, want %s", test.issuers, len(test.sources), got, test.want)
		}
	}
}

func TestKubeconfigsWhoseNamesResembleTokensAreDifferentSources(t *testing.T) {
	name := func(path string) string {
		return newRemote(config.Source{APIServer: &config.APIServer{Kubeconfig: path}}, &config.Issuer{}, false).Name()
	}
	if blue := name("/eyJhbGciOiJSUzI1NiJ9.cluster-blue"); blue == name("/eyJhbGciOiJSUzI1NiJ9.cluster-green") {
		t.Errorf("both are named %s", blue)
	}
	if got := name("/etc/blue"); got != "apiserver:/etc/blue" {
		t.Errorf("an ordinary path is named %s", got)
	}
}

func TestAMirrorsSamplingFollowsTheNumberOfEntries(t *testing.T) {
	builder := NewBuilder(Options{})
	set := builder.Build(&config.Issuer{Sources: []config.Source{{APIServer: &config.APIServer{}}}, InlineKeys: &config.InlineKeys{}})
	mirror := set.members[0].Source.(*remote)
	var opened []bool
	mirror.open = func(frugal bool) (jwks.Source, error) {
		opened = append(opened, frugal)
		return inline{keys: &set.inlineKeys}, nil
	}
	for _, entries := range []int{1, largeFleet, largeFleet + 1, largeFleet + 2, 1} {
		builder.SetEntries(entries)
		if _, err := mirror.Read(t.Context(), jwks.Set{}); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(opened, []bool{false, true, false}) {
		t.Errorf("it was made with Frugal %v", opened)
	}
}
