package integration

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// awaitAdminText waits until a path of the admin listener answers with the code and the text.
func awaitAdminText(t *testing.T, server *harness.Server, path string, code int, text string) {
	t.Helper()
	server.Await(t, path+" to say "+text, func() error {
		if got := server.Admin(t, path); got.Code != code || !strings.Contains(got.Body, text) {
			return fmt.Errorf("it says %d %s", got.Code, got.Body)
		}
		return nil
	})
}

func TestTheMirrorWaitsForALateAPIServerAndFollowsItsIssuer(t *testing.T) {
	t.Parallel()
	const issuer, changed = "https://oidc.example.com/late", "https://oidc.example.com/changed"
	api := harness.StartAPIServer(t, harness.APIServerConfig{Issuers: []string{issuer}})
	kubeconfig := api.Kubeconfig(t, api.Token(t, harness.TokenRequest{ServiceAccount: "mirror"}))
	token := relyingToken(t, api)
	api.Stop()

	server := harness.Command{Args: append([]string{"serve", "--kubeconfig=" + kubeconfig, "--refresh-interval=250ms"},
		openServeFlags(t, api.CA, "oidc.example.com")...)}.Listen(t)
	client := api.CA.Client(server.Address)
	awaitAdminText(t, server, "/readyz", http.StatusServiceUnavailable, "refused")
	awaitAdminText(t, server, "/livez", http.StatusOK, "")
	server.WaitForLog(t, "refused")
	early := harness.Get(t, client, issuer+"/openid/v1/jwks")
	if early.Code != http.StatusServiceUnavailable || early.Header.Get("Retry-After") == "" {
		t.Errorf("before the first keys: got %v, want 503 with Retry-After", early)
	}

	api.Start(t, harness.APIServerConfig{Issuers: []string{issuer}})
	server.WaitReady(t)
	discoverWithGoOIDC(t, client, issuer).accepts(t, "a token of the adopted issuer", token)

	dir := t.TempDir()
	publish := []string{"publish", dir, "--watch", "--from-apiserver", "--kubeconfig=" + kubeconfig, "--refresh-interval=250ms"}
	publisher := harness.Command{Args: publish}.Listen(t)
	publisher.WaitReady(t)

	api.Start(t, harness.APIServerConfig{Issuers: []string{changed, issuer}})
	harness.WaitForKeys(t, client, changed+"/openid/v1/jwks", api.Key)
	server.WaitForLog(t, `"former":"`+issuer)
	younger := harness.Serve(t, append(openServeFlags(t, api.CA, "oidc.example.com"), "--kubeconfig="+kubeconfig)...)
	for _, replica := range []*harness.Server{server, younger} {
		client := api.CA.Client(replica.Address)
		discoverWithGoOIDC(t, client, changed).accepts(t, "a token of the cluster's new issuer", relyingToken(t, api))
		rbacCheck(t, harness.Expect(http.StatusNotFound, client, issuer+"/.well-known/openid-configuration"))
	}
	publisher.Await(t, "the copy to name the new issuer", func() error {
		if got := publishRead(t, dir, copiedConfiguration); !strings.Contains(got, changed) {
			return errors.New(got)
		}
		return nil
	})
}

func TestTheMirrorNeedsOnlyAPlainServiceAccount(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	token := api.Token(t, harness.TokenRequest{Namespace: "plain-mirror"})
	for _, path := range []string{"/api/v1/namespaces/plain-mirror/configmaps", "/api/v1/namespaces/default/endpoints"} {
		if err := harness.Expect(http.StatusForbidden, api.HTTPClient(token), api.URL+path); err != nil {
			t.Fatalf("the account isn't plain: %v", err)
		}
	}
	server := harness.Serve(t, append(openServeFlags(t, api.CA, "kubernetes.default.svc"),
		"--from-apiserver", "--kubeconfig="+api.Kubeconfig(t, token), "--service-account-issuer="+harness.Issuer)...)
	client := api.CA.Client(server.Address)
	harness.WaitForKeys(t, client, defaultIssuerJWKS, api.Key)
	relyingParty := discoverWithGoOIDC(t, client, harness.Issuer)
	audiences := []string{relyingAudience}
	relyingParty.accepts(t, "an unbound token", relyingToken(t, api))
	podToken := api.Token(t, harness.TokenRequest{Audiences: audiences, Pod: "plain-mirror", Node: "plain-mirror"})
	relyingParty.accepts(t, "a pod's token", podToken)
	relyingParty.accepts(t, "a node's token", api.Token(t, harness.TokenRequest{Audiences: audiences, Node: "plain-mirror"}))
}

func TestTheMirrorTakesNoKeysFromAClusterOfAnotherIssuer(t *testing.T) {
	t.Parallel()
	const issuer = "https://production.example.com"
	api := harness.SharedAPIServer(t)
	server := harness.Command{
		Args: append([]string{"serve", "--kubeconfig=" + api.Kubeconfig(t, api.AdminToken), "--service-account-issuer=" + issuer},
			openServeFlags(t, api.CA, "production.example.com")...),
	}.Listen(t)
	awaitAdminText(t, server, "/readyz", http.StatusServiceUnavailable, `the cluster's issuer is "`+harness.Issuer+`"`)
	server.WaitForLog(t, "check the kubeconfig's context")
	if err := harness.Expect(http.StatusServiceUnavailable, api.CA.Client(server.Address), issuer+"/openid/v1/jwks"); err != nil {
		t.Error(err)
	}
}

func TestASecondKubeAPIServerAuthenticatesTheFirstsTokensThroughUs(t *testing.T) {
	t.Parallel()
	first := harness.SharedAPIServer(t)
	address := harness.FreeAddress(t)
	harness.Serve(t, append(openServeFlags(t, first.CA),
		"--kubeconfig="+first.Kubeconfig(t, first.AdminToken), "--listen-address="+address, "--external-address="+address)...)

	authentication := fmt.Appendf(nil, `
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer:
    url: %s
    discoveryURL: https://%s/.well-known/openid-configuration
    certificateAuthority: %q
    audiences: [%s]
  claimMappings:
    username: {claim: sub, prefix: "first:"}
`, harness.Issuer, address, first.CA.PEM, relyingAudience)
	second := harness.StartAPIServer(t, harness.APIServerConfig{
		Issuers: []string{"https://second.example.com"},
		Flags:   []string{"--authentication-config=" + harness.TempFile(t, "authentication.yaml", authentication)},
	})
	whoIs := func(token string) (string, error) {
		reviews := kubernetes.NewForConfigOrDie(second.Config(token)).AuthenticationV1().SelfSubjectReviews()
		review, err := reviews.Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if err != nil {
			return "", err
		}
		return review.Status.UserInfo.Username, nil
	}

	token := relyingToken(t, first)
	// kube-apiserver discovers an issuer in the background.
	harness.Eventually(t, "the second cluster to know the caller", func() error {
		name, err := whoIs(token)
		if err == nil && name != "first:"+relyingSubject {
			t.Fatalf("the caller is %q, want the first cluster's %q", name, relyingSubject)
		}
		return err
	})
	if name, err := whoIs(first.Token(t, harness.TokenRequest{})); !apierrors.IsUnauthorized(err) {
		t.Errorf("a token for the first cluster's own audience gives %q, %v; want 401", name, err)
	}
}
