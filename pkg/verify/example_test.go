package verify_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify/verifytest"
)

func Example() {
	cluster := verifytest.NewIssuer("https://oidc.example.com")
	verifier, err := verify.New(verify.Config{
		Issuers:   []verify.Issuer{cluster.Config()}, // For a real cluster: {URL: "https://oidc.example.com"}.
		Audiences: []string{"reports"},
	})
	if err != nil {
		panic(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go verifier.Run(ctx)

	report := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _ := verify.FromContext(r.Context())
		fmt.Fprintln(w, "the report for", caller.ServiceAccount.Name)
	})
	handler, err := verifier.Allow([]verify.Caller{{Namespace: "shop", ServiceAccount: "checkout"}}, report)
	if err != nil {
		panic(err)
	}

	for _, account := range []string{"checkout", "cart"} {
		token := cluster.Token(verifytest.TokenRequest{Namespace: "shop", ServiceAccount: account, Audiences: []string{"reports"}})
		response := httptest.NewRecorder()
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.Header.Set("Authorization", "Bearer "+token)
		handler.ServeHTTP(response, request)
		fmt.Print(response.Code, " ", response.Body)
	}
	// Output:
	// 200 the report for checkout
	// 403 shop/cart is not allowed
}

func ExampleVerifier_Verify() {
	cluster := verifytest.NewIssuer("https://oidc.example.com")
	token := cluster.Token(verifytest.TokenRequest{Namespace: "shop", ServiceAccount: "checkout", Audiences: []string{"vault"}})

	identity, err := cluster.Verifier("vault").Verify(context.Background(), token)
	fmt.Println(identity.Namespace, identity.ServiceAccount.Name, err)

	_, err = cluster.Verifier("reports").Verify(context.Background(), token)
	fmt.Println(errors.Is(err, verify.ErrAudience), err)
	// Output:
	// shop checkout <nil>
	// true the token is for another audience: found "vault"; expected "reports"
}
