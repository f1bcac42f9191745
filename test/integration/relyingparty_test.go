package integration

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	relyingAudience = "relying-party"
	relyingSubject  = "system:serviceaccount:default:workload"
	// Where the documents of harness.Issuer are.
	defaultIssuerConfiguration = harness.Issuer + "/.well-known/openid-configuration"
	defaultIssuerJWKS          = harness.Issuer + "/openid/v1/jwks"
)

// relyingToken returns a new token for a relying party.
func relyingToken(t *testing.T, api *harness.APIServer) string {
	t.Helper()
	return api.Token(t, harness.TokenRequest{Audiences: []string{relyingAudience}})
}

// goOIDC is a relying party that knows only an issuer's URL.
type goOIDC struct{ verifier *oidc.IDTokenVerifier }

func discoverWithGoOIDC(t *testing.T, client *http.Client, issuer string) goOIDC {
	t.Helper()
	provider, err := oidc.NewProvider(oidc.ClientContext(context.Background(), client), issuer)
	if err != nil {
		t.Fatalf("discovering %s: %v", issuer, err)
	}
	return goOIDC{provider.Verifier(&oidc.Config{ClientID: relyingAudience})}
}

func (g goOIDC) accepts(t *testing.T, what, token string) {
	t.Helper()
	verified, err := g.verifier.Verify(t.Context(), token)
	if err != nil {
		t.Fatalf("%s doesn't verify: %v", what, err)
	}
	if verified.Subject != relyingSubject {
		t.Fatalf("%s has the subject %q, want %q", what, verified.Subject, relyingSubject)
	}
}

// refuses wants a refusal for the token's key or its algorithm, not for a failure to fetch.
func (g goOIDC) refuses(t *testing.T, what, token string) {
	t.Helper()
	_, err := g.verifier.Verify(t.Context(), token)
	says := func(text string) bool { return err != nil && strings.Contains(err.Error(), text) }
	if !says("failed to verify id token signature") && !says("unexpected signature algorithm") {
		t.Fatalf("%s: got the error %v, want one for its signature", what, err)
	}
}

// openServeFlags make serve answer everyone, with a certificate for the names.
func openServeFlags(t *testing.T, ca *harness.CA, names ...string) []string {
	t.Helper()
	return append(ca.Issue(t, names...).Flags(), "--authorization-mode=AlwaysAllow")
}
