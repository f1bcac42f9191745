package verify_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify/verifytest"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

const blue, green = "https://blue.example", "https://green.example"

func trusting(clusters ...*verifytest.Issuer) *verify.Verifier {
	config := verify.Config{Audiences: []string{"reports"}}
	for _, cluster := range clusters {
		config.Issuers = append(config.Issuers, cluster.Config())
	}
	return testkeys.Must(verify.New(config))
}

func TestAllowPassesOnlyTheListedCallers(t *testing.T) {
	clusters := map[string]*verifytest.Issuer{blue: verifytest.NewIssuer(blue), green: verifytest.NewIssuer(green)}
	callers := []verify.Caller{
		{Issuer: blue, Namespace: "shop", ServiceAccount: "checkout"},
		{Issuer: green, Namespace: "ops", ServiceAccount: verify.Any},
		{Issuer: green, Namespace: verify.Any, ServiceAccount: "auditor"},
	}
	handler := testkeys.Must(trusting(clusters[blue], clusters[green]).Allow(callers, http.NotFoundHandler()))
	callers[0].ServiceAccount = "cart" // A later change of the slice has no effect.

	const passed, refused = http.StatusNotFound, http.StatusForbidden
	for caller, want := range map[verify.Caller]int{
		{blue, "shop", "checkout"}:  passed,
		{blue, "shop", "cart"}:      refused,
		{blue, "ops", "checkout"}:   refused,
		{green, "shop", "checkout"}: refused,
		{green, "ops", "anyone"}:    passed,
		{green, "bank", "auditor"}:  passed,
		{blue, "bank", "auditor"}:   refused,
		{blue, "*", "*"}:            http.StatusUnauthorized,
	} {
		token := clusters[caller.Issuer].Token(verifytest.TokenRequest{
			Namespace: caller.Namespace, ServiceAccount: caller.ServiceAccount, Audiences: []string{"reports"},
		})
		response := httptest.NewRecorder()
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.Header.Set("Authorization", "Bearer "+token)
		handler.ServeHTTP(response, request)
		if response.Code != want {
			t.Errorf("%v: got %d, want %d", caller, response.Code, want)
		}
	}
}

func TestAllowRefusesAListThatSaysTooLittle(t *testing.T) {
	verifier := trusting(verifytest.NewIssuer(blue), verifytest.NewIssuer(green))
	for want, callers := range map[string][]verify.Caller{
		"no caller is allowed":             nil,
		"callers[1] has no Issuer":         {{blue, "shop", "cart"}, {"", "shop", "checkout"}},
		"which is not trusted":             {{blue + "/", "shop", "checkout"}},
		`the Namespace ""`:                 {{blue, "", "checkout"}},
		`the Namespace "shop-*"`:           {{blue, "shop-*", "checkout"}},
		`the ServiceAccount ""`:            {{blue, "shop", ""}},
		`the ServiceAccount "cart, audit"`: {{blue, "shop", "cart, audit"}},
	} {
		handler, err := verifier.Allow(callers, http.NotFoundHandler())
		if handler != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
