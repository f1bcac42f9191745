package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// loggedReview is what a review adds to a line of the access log.
type loggedReview struct{ Policy, Result, Issuer, User, Reason string }

// awaitLoggedReview returns the one line of the request that had a User-Agent.
func awaitLoggedReview(t *testing.T, server *harness.Server, agent string) (logged loggedReview) {
	t.Helper()
	field := fmt.Sprintf(`"userAgent":%q`, agent)
	server.WaitForLog(t, field)
	if count := strings.Count(server.Log(), field); count != 1 {
		t.Errorf("%s has %d lines", agent, count)
	}
	for line := range strings.Lines(server.Log()) {
		if strings.Contains(line, field) {
			rbacCheck(t, json.Unmarshal([]byte(line), &logged))
		}
	}
	return logged
}

func TestTheAccessLogNamesOnlyCallersWhoseTokensVerified(t *testing.T) {
	t.Parallel()
	const (
		policy      = "- {name: orders, audiences: [reports], allow: [{namespace: shop, serviceAccount: '*', usernamePrefix: 'blue:'}]}\n"
		auth        = "/policies/orders/auth"
		tokenReview = "/policies/orders/apis/authentication.k8s.io/v1/tokenreviews"
	)
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	server := serveReviews(t, ca, policiesHeader+policy, "--access-log", "--service-account-issuer="+publicIssuer, publishKeyFlag(t, key))
	server.WaitReady(t)
	client := ca.Client(server.ReviewAddress)
	send := func(agent, path, token, body string) loggedReview {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+reviewsHost+path, strings.NewReader(body))
		rbacCheck(t, err)
		request.Header.Set("User-Agent", agent)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := client.Do(request)
		rbacCheck(t, err)
		rbacCheck(t, response.Body.Close())
		return awaitLoggedReview(t, server, agent)
	}
	account := func(namespace, name string) fakeissuer.Object {
		return fakeissuer.Object{
			"sub":           "system:serviceaccount:" + namespace + ":" + name,
			"kubernetes.io": fakeissuer.Object{"namespace": namespace, "serviceaccount": fakeissuer.Object{"name": name, "uid": "u"}},
		}
	}
	refused := func(reason string) loggedReview {
		return loggedReview{Policy: "orders", Result: "unauthenticated", Reason: reason}
	}
	longest := strings.Repeat("n", 253)
	expired := account("shop", "claimed")
	expired["exp"] = time.Now().Add(-time.Hour).Unix()
	forger := harness.ECKey(t)
	forger.ID = key.ID

	for name, c := range map[string]struct {
		token string
		want  loggedReview
	}{
		"allowed": {
			fakeissuer.Token(t, key, publicIssuer, account("shop", "checkout")),
			loggedReview{"orders", "allowed", publicIssuer, "blue:system:serviceaccount:shop:checkout", ""},
		},
		"forbidden": {
			fakeissuer.Token(t, key, publicIssuer, account(longest[:63], longest)),
			loggedReview{
				"orders", "forbidden", publicIssuer, "system:serviceaccount:" + longest[:63] + ":" + longest,
				"no rule of the policy allows the caller",
			},
		},
		"forged":         {fakeissuer.Token(t, forger, publicIssuer, account("shop", "claimed")), refused("the token's signature is wrong")},
		"expired":        {fakeissuer.Token(t, key, publicIssuer, expired), refused("the token has expired")},
		"another issuer": {fakeissuer.Token(t, key, "https://claimed.example", nil), refused("the token's issuer is not trusted")},
	} {
		if got := send(name+" by proxy", auth, c.token, ""); got != c.want {
			t.Errorf("%s, by proxy:\ngot  %+v\nwant %+v", name, got, c.want)
		}
		if got := send(name+" by TokenReview", tokenReview, "", fmt.Sprintf(`{"spec": {"token": %q}}`, c.token)); got != c.want {
			t.Errorf("%s, by TokenReview:\ngot  %+v\nwant %+v", name, got, c.want)
		}
	}
	for path, want := range map[string]loggedReview{
		auth:                   refused("a bearer token is required"),
		tokenReview:            {Policy: "orders", Result: "bad_request", Reason: "spec.token is required"},
		"/policies/other/auth": {},
	} {
		if got := send(path, path, "", "{}"); got != want {
			t.Errorf("%s with no token:\ngot  %+v\nwant %+v", path, got, want)
		}
	}
	if log := server.Log(); harness.HasToken(log) || strings.Contains(log, "claimed") {
		t.Errorf("the log has too much:\n%s", log)
	}
}
