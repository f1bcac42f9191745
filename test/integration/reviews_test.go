package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	reviewsPage    = "docs/reviews.md"
	reviewsHost    = "issuer-discovery-reviews.identity.svc"
	reviewsCA      = "/etc/reviews/ca.crt"
	policiesHeader = "apiVersion: issuer-discovery/v1\nkind: ReviewPolicies\npolicies:\n"
)

func serveReviews(t *testing.T, ca *harness.CA, policies string, flags ...string) *harness.Server {
	t.Helper()
	return harness.Serve(t, append(append(ca.Issue(t, reviewsHost, publishedHost, "127.0.0.1").Flags(), "--authorization-mode=AlwaysAllow",
		"--review-address="+harness.FreeAddress(t), "--review-policy-file="+harness.TempFile(t, "policies.yaml", []byte(policies))), flags...)...)
}

func policyForAll(name, audiences, prefix string) string {
	const policy = "- {name: %s, audiences: [%s], allow: [{namespace: '*', serviceAccount: '*', usernamePrefix: %q}]}\n"
	return fmt.Sprintf(policy, name, audiences, prefix)
}

func askAuth(ca *harness.CA, server *harness.Server, code int, policy, token string) error {
	return harness.Expect(code, harness.WithToken(ca.Client(server.ReviewAddress), token), "https://"+reviewsHost+"/policies/"+policy+"/auth")
}

// resigned returns a real token's claims, with changes, as signed by key.
func resigned(t *testing.T, token string, key *harness.Key, changes fakeissuer.Object) string {
	t.Helper()
	claims := fakeissuer.ClaimsOf(t, token)
	for name, value := range changes {
		claims[name] = value
	}
	return fakeissuer.Token(t, key, harness.Issuer, claims)
}

func TestAReviewEqualsTheAPIServersAndAgreesWithVerify(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	kubeconfig := api.Kubeconfig(t, api.AdminToken)
	server := serveReviews(t, api.CA, policiesHeader+policyForAll("all", "orders, billing", ""), "--kubeconfig="+kubeconfig)
	issue := func(request harness.TokenRequest, audiences ...string) string {
		request.Namespace = "reviewed"
		request.Audiences = audiences
		return api.Token(t, request)
	}
	plain := issue(harness.TokenRequest{}, "orders")
	now := time.Now()
	podBound := issue(harness.TokenRequest{Pod: "reviewed-0", Node: "reviewed-node"}, "orders")
	parts := strings.Split(plain, ".")
	otherParts := strings.Split(podBound, ".")
	tokens := map[string]struct {
		token string
		good  bool
	}{
		"unbound":               {plain, true},
		"pod-bound":             {podBound, true},
		"a pod with no node":    {issue(harness.TokenRequest{Pod: "reviewed-1"}, "orders"), true},
		"node-bound":            {issue(harness.TokenRequest{Node: "reviewed-node"}, "orders"), true},
		"several audiences":     {issue(harness.TokenRequest{}, "vault", "billing", "orders"), true},
		"signed anew":           {resigned(t, podBound, api.Key, nil), true},
		"expired":               {resigned(t, podBound, api.Key, fakeissuer.Object{"exp": now.Add(-2 * time.Minute).Unix()}), false},
		"not valid yet":         {resigned(t, podBound, api.Key, fakeissuer.Object{"nbf": now.Add(time.Hour).Unix()}), false},
		"another audience":      {issue(harness.TokenRequest{}, "vault"), false},
		"the cluster's own":     {issue(harness.TokenRequest{}), false},
		"tampered":              {parts[0] + "." + otherParts[1] + "." + parts[2], false},
		"signed by another key": {resigned(t, podBound, harness.ECKey(t), nil), false},
		"another issuer":        {resigned(t, podBound, api.Key, fakeissuer.Object{"iss": publicIssuer}), false},
		"no JWT":                {"garbage", false},
	}
	verifier, err := verify.New(verify.Config{
		Issuers:   []verify.Issuer{{URL: harness.Issuer, JWKSURL: defaultIssuerJWKS, Transport: api.HTTPClient(api.AdminToken).Transport}},
		Audiences: []string{"orders", "billing"},
	})
	rbacCheck(t, err)
	review := func(client kubernetes.Interface, token string) authenticationv1.TokenReviewStatus {
		got, err := client.AuthenticationV1().TokenReviews().Create(t.Context(), &authenticationv1.TokenReview{
			Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{"orders", "billing"}},
		}, metav1.CreateOptions{})
		rbacCheck(t, err)
		// The words differ, as the docs say.
		if got.Status.Error != "" {
			got.Status.Error = "a reason"
		}
		return got.Status
	}
	for _, contentType := range []string{"", "application/json"} {
		ours := kubernetes.NewForConfigOrDie(&rest.Config{
			Host: "https://" + server.ReviewAddress + "/policies/all", TLSClientConfig: rest.TLSClientConfig{CAFile: api.CA.File}, QPS: -1,
			ContentConfig: rest.ContentConfig{ContentType: contentType},
		})
		for name, c := range tokens {
			if got, want := review(ours, c.token), review(api.Client, c.token); !reflect.DeepEqual(got, want) || got.Authenticated != c.good {
				t.Errorf("%s, as %q:\ngot  %+v\nwant %+v", name, contentType, got, want)
			}
		}
	}
	for name, c := range tokens {
		_, err := verifier.Verify(t.Context(), c.token)
		command := harness.Command{Stdin: c.token, Args: []string{
			"verify", "--issuer", harness.Issuer, "--audience=orders", "--certificate-authority", api.CA.File,
			"--discovery-url", api.URL + "/.well-known/openid-configuration",
			"--bearer-token-file", harness.TempFile(t, "token", []byte(api.AdminToken)),
		}}.Run(t)
		if (err == nil) != c.good || (command.Code == 0) != c.good || (askAuth(api.CA, server, http.StatusOK, "all", c.token) == nil) != c.good {
			t.Errorf("%s: pkg/verify gives %v, and the command %+v", name, err, command)
		}
	}
	if harness.HasToken(server.Log()) {
		t.Errorf("a token is in the log:\n%s", server.Log())
	}
}

func TestAnotherAPIServerAndVaultAcceptATokenThroughAReview(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	policies := policiesHeader + policyForAll("hub", "hub", "blue:") + policyForAll("vault-blue", "vault", "")
	server := serveReviews(t, api.CA, policies, "--kubeconfig="+api.Kubeconfig(t, api.AdminToken))
	local := []string{reviewsHost + ":443", server.ReviewAddress, reviewsCA, api.CA.File}
	token := func(account string, audiences ...string) string {
		return api.Token(t, harness.TokenRequest{Namespace: "shop", ServiceAccount: account, Audiences: audiences})
	}

	t.Run("kube-apiserver", func(t *testing.T) {
		webhook := harness.TempFile(t, "webhook.yaml", []byte(harness.Recipe(t, reviewsPage, "kube-apiserver", "yaml", local...)))
		const kubeadm = "https://kubernetes.default.svc.cluster.local"
		hub := harness.StartAPIServer(t, harness.APIServerConfig{
			// The hub also has the other cluster's issuer, as clusters often do.
			Issuers: []string{kubeadm, harness.Issuer},
			Flags:   strings.Fields(harness.Recipe(t, reviewsPage, "kube-apiserver", "text", "/etc/reviews/webhook.yaml", webhook)),
		})
		whoAmI := func(token string) (*authenticationv1.SelfSubjectReview, error) {
			reviews := kubernetes.NewForConfigOrDie(hub.Config(token)).AuthenticationV1().SelfSubjectReviews()
			return reviews.Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		}
		got, err := whoAmI(token("checkout", "hub"))
		rbacCheck(t, err)
		groups := []string{"blue:system:serviceaccounts", "blue:system:serviceaccounts:shop", "blue:system:authenticated", "system:authenticated"}
		if user := got.Status.UserInfo; user.Username != "blue:system:serviceaccount:shop:checkout" || !reflect.DeepEqual(user.Groups, groups) {
			t.Errorf("the hub sees %+v", user)
		}
		if _, err := whoAmI(hub.Token(t, harness.TokenRequest{Audiences: []string{kubeadm}})); err != nil {
			t.Errorf("a token of the hub's own pods, from before the flags, is refused: %v", err)
		}
		if got, err := whoAmI(token("checkout", kubeadm)); err == nil {
			t.Errorf("a token for the default audience passes as %+v", got.Status)
		}
	})

	t.Run("Vault", func(t *testing.T) {
		vault := harness.StartVault(t)
		if got := vault.Shell(t, harness.Recipe(t, reviewsPage, "Vault", "sh", local...)); got.Code != 0 {
			t.Fatalf("%+v", got)
		}
		login := func(token string) harness.Result {
			return vault.Shell(t, "vault write -format=json auth/blue/login role=checkout jwt=@"+harness.TempFile(t, "token", []byte(token)))
		}
		var answer struct {
			Auth struct{ Metadata map[string]string }
		}
		good := token("checkout", "vault")
		if got := login(good); json.Unmarshal([]byte(got.Stdout), &answer) != nil || answer.Auth.Metadata["service_account_name"] != "checkout" {
			t.Errorf("%+v", got)
		}
		const unauthenticated = `issuer_discovery_reviews_total{policy="vault-blue",result="unauthenticated"}`
		if got := login(resigned(t, good, harness.ECKey(t), nil)); got.Code == 0 || server.Metric(t, unauthenticated) != 1 {
			t.Errorf("a forged token: %+v", got)
		}
	})
}

func TestPoliciesFollowEditsAndTheClustersThatATemplateFinds(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	key := harness.ECKey(t)
	api.ServiceAccount(t, "reviewed-clusters", "default")
	const issuer = publicIssuer + "/reviewed-clusters/blue"
	fleet := harness.TempFile(t, "fleet.yaml", []byte(`apiVersion: issuer-discovery/v1
kind: Configuration
issuerTemplates:
- objects: {kind: ConfigMap, namespaces: [reviewed-clusters], labelSelector: issuer, key: sa.pub}
  url: `+publicIssuer+"/{namespace}/{name}\n"))
	policies := harness.Recipe(t, reviewsPage, "Write a policy", "yaml", publicIssuer+"/blue", issuer)
	server := serveReviews(t, api.CA, policies, "--config="+fleet, "--kubeconfig="+api.Kubeconfig(t, api.AdminToken))
	file := server.Flag("--review-policy-file")
	token := fakeissuer.Token(t, key, issuer, fakeissuer.Object{"aud": "orders"})
	await := func(what string, code int) {
		t.Helper()
		server.Await(t, what, func() error { return askAuth(api.CA, server, code, "orders", token) })
	}
	await("a refusal before the cluster exists", http.StatusUnauthorized)
	expectParts(t, harness.Run(t, "keys", "--admin-address="+server.AdminAddress).Stdout, "policies.yaml:9", "allows nobody")

	objects := api.Client.CoreV1().ConfigMaps("reviewed-clusters")
	_, err := objects.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "blue", Labels: map[string]string{"issuer": ""}},
		Data:       map[string]string{"sa.pub": string(key.PublicPEM)},
	}, metav1.CreateOptions{})
	rbacCheck(t, err)
	await("the new cluster's token to pass", http.StatusOK)

	harness.ReplaceFile(t, file, []byte(strings.Replace(policies, "namespace:", "namespaces:", 1)))
	server.WaitForLog(t, "invalid ones keep their last good version")
	await("the old policy to stay", http.StatusOK)
	if got := server.Metric(t, "issuer_discovery_review_policies_applied"); got != 0 {
		t.Errorf("a bad edit counts as applied: %v", got)
	}
	expectPrinted(t, harness.Run(t, "validate", "--config="+fleet, "--review-policy-file="+file), 2, `policies.yaml:10:.*namespaces`)

	harness.ReplaceFile(t, file, []byte(strings.Replace(policies, issuer, "https://other.example", 1)))
	await("the edited rule to apply", http.StatusForbidden)
	expectPrinted(t, harness.Run(t, "validate", "--config="+fleet, "--review-policy-file="+file), 0, "allows nobody", "policies: 1")

	rbacCheck(t, objects.Delete(t.Context(), "blue", metav1.DeleteOptions{}))
	await("the deleted cluster to be unknown", http.StatusUnauthorized)
}

func TestTheFeatureGateClosesTheReviewListener(t *testing.T) {
	t.Parallel()
	server := serveReviews(t, harness.NewCA(t), policiesHeader+policyForAll("all", "a", ""),
		"--service-account-issuer="+publicIssuer, publishKeyFlag(t, harness.ECKey(t)), "--feature-gates=ServiceAccountIssuerDiscovery=false")
	if connection, err := (harness.Hosts{}).DialContext(t.Context(), "tcp", server.Flag("--review-address")); err == nil {
		_ = connection.Close()
		t.Error("it is open")
	}
}
