package cli

import (
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

func TestAnAddressAndAnIssAreLoggedAndRedactedAsAStringIs(t *testing.T) {
	const url = "https://user:hunter2@oidc.example/a b"
	for _, format := range []string{"text", "json"} {
		logged := func(value any) string {
			var log strings.Builder
			flags := logFlags{format: format}
			flags.logger(&log).With("issuer", value).Info("message", "former", value)
			_, afterTime, _ := strings.Cut(log.String(), "message")
			return afterTime
		}
		want := logged(url)
		if strings.Contains(want, "hunter2") || !strings.Contains(want, "oidc.example") {
			t.Fatalf("a string is logged as %s", want)
		}
		for _, value := range []any{issuerurl.Address(url), issuerurl.Iss(url)} {
			if got := logged(value); got != want {
				t.Errorf("an %T is logged as %s, want %s", value, got, want)
			}
		}
	}
}
