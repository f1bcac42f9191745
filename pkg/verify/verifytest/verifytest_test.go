package verifytest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify/verifytest"
)

const url = "https://oidc.example.com/blue"

func checkout() verifytest.TokenRequest {
	return verifytest.TokenRequest{Namespace: "shop", ServiceAccount: "checkout", Audiences: []string{"reports"}}
}

func Example() {
	cluster := verifytest.NewIssuer("https://oidc.example.com")
	verifier := cluster.Verifier("reports")
	token := cluster.Token(verifytest.TokenRequest{Namespace: "shop", ServiceAccount: "checkout", Audiences: []string{"reports"}})

	identity, err := verifier.Verify(context.Background(), token)
	fmt.Println(identity.Namespace, identity.ServiceAccount.Name, err)

	cluster.Revoke(cluster.KeyID())
	_, err = verifier.Verify(context.Background(), token)
	fmt.Println(errors.Is(err, verify.ErrUnknownKey))
	// Output:
	// shop checkout <nil>
	// true
}

func expect(t *testing.T, verifier *verify.Verifier, token string, want error) {
	t.Helper()
	if _, err := verifier.Verify(t.Context(), token); !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

func TestAVerifierSeesEachRotationAndRevocationAtOnce(t *testing.T) {
	for _, running := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			cluster := verifytest.NewIssuer(url)
			verifier := cluster.Verifier("reports")
			if running {
				go verifier.Run(t.Context())
			}
			// More rounds than the verifier's cool-down on unknown keys would allow.
			for range 4 {
				oldKey := cluster.KeyID()
				oldToken := cluster.Token(checkout())
				expect(t, verifier, oldToken, nil)
				cluster.Rotate()
				newToken := cluster.Token(checkout())
				expect(t, verifier, newToken, nil)
				expect(t, verifier, oldToken, nil)
				cluster.Revoke(oldKey)
				expect(t, verifier, oldToken, verify.ErrUnknownKey)
				expect(t, verifier, newToken, nil)
			}
		})
	}
}

func TestARequestMakesEachKindOfBadToken(t *testing.T) {
	cluster := verifytest.NewIssuer(url)
	verifier := cluster.Verifier("reports")
	for want, change := range map[error]func(*verifytest.TokenRequest){
		verify.ErrExpired:     func(r *verifytest.TokenRequest) { r.IssuedAt = time.Now().Add(-2 * time.Hour) },
		verify.ErrNotYetValid: func(r *verifytest.TokenRequest) { r.IssuedAt = time.Now().Add(time.Hour) },
		verify.ErrLifetime:    func(r *verifytest.TokenRequest) { r.Lifetime = 25 * time.Hour },
		verify.ErrAudience:    func(r *verifytest.TokenRequest) { r.Audiences = []string{"vault"} },
	} {
		request := checkout()
		change(&request)
		expect(t, verifier, cluster.Token(request), want)
	}
	expect(t, verifier, verifytest.NewIssuer(url).Token(checkout()), verify.ErrUnknownKey)
	expect(t, verifier, verifytest.NewIssuer("https://other.example").Token(checkout()), verify.ErrIssuer)
}

func TestGoOIDCTrustsTheIssuerThroughItsTransport(t *testing.T) {
	cluster := verifytest.NewIssuer(url)
	ctx := oidc.ClientContext(t.Context(), &http.Client{Transport: cluster.Config().Transport})
	provider, err := oidc.NewProvider(ctx, url)
	if err != nil {
		t.Fatal(err)
	}
	token, err := provider.Verifier(&oidc.Config{ClientID: "reports"}).Verify(ctx, cluster.Token(checkout()))
	if err != nil || token.Subject != "system:serviceaccount:shop:checkout" {
		t.Errorf("got %+v, %v", token, err)
	}
}

func TestAMistakeInTheSetupIsAPanicThatNamesIt(t *testing.T) {
	for want, mistake := range map[string]func(){
		"https":             func() { verifytest.NewIssuer("http://oidc.example.com") },
		"needs a Namespace": func() { verifytest.NewIssuer(url).Token(verifytest.TokenRequest{}) },
		`the ID "typo"`:     func() { verifytest.NewIssuer(url).Revoke("typo") },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got the panic %s, want one with %q", got, want)
				}
			}()
			mistake()
		}()
	}
}
