package integration

import (
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestATypoInOnePolicyDelaysNoEditOfAnother(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	policy := func(name string) string { return policyForAll(name, fakeissuer.Audience, "") }
	flags := []string{"--service-account-issuer=" + publicIssuer, publishKeyFlag(t, key)}
	server := serveReviews(t, ca, policiesHeader+policy("typo")+policy("narrowed")+policy("removed"), flags...)
	file := server.Flag("--review-policy-file")
	validate := append([]string{"validate", "--review-policy-file=" + file}, flags...)
	check := []string{"keys", "--check", "--admin-address=" + server.AdminAddress}
	token := fakeissuer.Token(t, key, publicIssuer, nil)

	misspell := strings.NewReplacer("namespace:", "namespaces:").Replace
	narrowed := strings.Replace(policy("narrowed"), "'*'", "other", 1)
	harness.ReplaceFile(t, file, []byte(policiesHeader+misspell(policy("typo"))+narrowed+misspell(policy("new"))))
	server.WaitForLog(t, "policies.yaml:6")
	for name, code := range map[string]int{"typo": 200, "narrowed": 403, "removed": 404, "new": 404} {
		if err := askAuth(ca, server, code, name, token); err != nil {
			t.Error(err)
		}
	}
	faults := []string{"policies.yaml:4", "policies.yaml:6"}
	expectParts(t, server.Log(), faults...)
	expectParts(t, server.Admin(t, "/status").Body, faults...)
	expectPrinted(t, harness.Run(t, check...), 1, faults...)
	expectPrinted(t, harness.Run(t, validate...), 2, faults...)
	if got := server.Metric(t, "issuer_discovery_review_policies_applied"); got != 0 {
		t.Errorf("the edit counts as applied: %v", got)
	}
	start := append([]string{
		"serve", "--authorization-mode=AlwaysAllow", "--review-policy-file=" + file, "--review-address=" + harness.FreeAddress(t),
		"--listen-address=" + harness.FreeAddress(t), "--admin-address=" + harness.FreeAddress(t),
	}, flags...)
	expectPrinted(t, harness.Run(t, append(start, ca.Issue(t, reviewsHost).Flags()...)...), 2, faults...)

	// An audience that is likely to be a list is valid, with a warning.
	harness.ReplaceFile(t, file, []byte(policiesHeader+policyForAll("new", `"rp, other"`, "")))
	const warning = "as an item of its own"
	server.WaitForLog(t, warning)
	expectPrinted(t, harness.Run(t, check...), 0, warning)
	expectPrinted(t, harness.Run(t, validate...), 0, warning)
	rbacCheck(t, askAuth(ca, server, http.StatusOK, "new", fakeissuer.Token(t, key, publicIssuer, fakeissuer.Object{"aud": "rp, other"})))
	if got := server.Metric(t, "issuer_discovery_review_policies_applied"); got != 1 {
		t.Errorf("the corrected file counts as not applied: %v", got)
	}
}

func policyWithLifetime(name, lifetime string) string {
	return strings.Replace(policyForAll(name, "orders", ""), "allow:", "maxTokenLifetime: "+lifetime+", allow:", 1)
}

func TestADeletedAccountsTenYearTokenPassesOnlyAPolicyThatAllowsItsLifetime(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	policies := policyForAll("default", "orders", "") + policyWithLifetime("long", "87600h") + policyWithLifetime("short", "10m")
	server := serveReviews(t, api.CA, policiesHeader+policies, "--kubeconfig="+api.Kubeconfig(t, api.AdminToken))
	issue := func(lifetime time.Duration) string {
		return api.Token(t, harness.TokenRequest{ServiceAccount: "departed", Audiences: []string{"orders"}, Lifetime: lifetime})
	}
	tenYears := issue(87600 * time.Hour)
	day := issue(24 * time.Hour)
	tenMinutes := issue(10 * time.Minute)
	rbacCheck(t, api.Client.CoreV1().ServiceAccounts("default").Delete(t.Context(), "departed", metav1.DeleteOptions{}))

	// The yes comes first, so that a remembered token is judged again.
	rbacCheck(t, askAuth(api.CA, server, http.StatusOK, "long", tenYears))
	got := harness.Get(t, harness.WithToken(api.CA.Client(server.ReviewAddress), tenYears), "https://"+reviewsHost+"/policies/default/auth")
	expectParts(t, got.Body, "the token's lifetime is too long")
	rbacCheck(t, askAuth(api.CA, server, http.StatusUnauthorized, "default", tenYears))
	rbacCheck(t, askAuth(api.CA, server, http.StatusOK, "default", day))
	rbacCheck(t, askAuth(api.CA, server, http.StatusUnauthorized, "short", day))
	rbacCheck(t, askAuth(api.CA, server, http.StatusOK, "short", tenMinutes))
}

func TestTheChartAndTheServerTakeOnlyAPositiveMaxTokenLifetime(t *testing.T) {
	t.Parallel()
	keyFlag := publishKeyFlag(t, harness.ECKey(t))
	for lifetime, valid := range map[string]bool{
		"87600h": true, "1h30m": true, "0s": false, "-1h": false, "10y": false, "600": false, "''": false,
	} {
		policy := policyWithLifetime("p", lifetime)
		chart := chartHelm(t, "identity", chartOpen+"reviews:\n  enabled: true\n  policies:\n  "+policy)
		file := harness.TempFile(t, "p.yaml", []byte(policiesHeader+policy))
		server := harness.Run(t, "validate", "--service-account-issuer="+publicIssuer, keyFlag, "--review-policy-file="+file)
		if (chart.Code == 0) != valid || (server.Code == 0) != valid {
			t.Errorf("%s\nhelm says %s\nvalidate says %s", lifetime, chart.Stderr, server.Stderr)
		}
	}
}
