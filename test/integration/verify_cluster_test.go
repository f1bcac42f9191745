package integration

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"

	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func newTestVerifier(t *testing.T, issuer verify.Issuer) *verify.Verifier {
	t.Helper()
	verifier, err := verify.New(verify.Config{
		Issuers:   []verify.Issuer{issuer},
		Audiences: []string{fakeissuer.Audience},
		Logger:    slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	return verifier
}

// verifiedCluster advertises a jwks_uri that nothing listens on.
type verifiedCluster struct {
	*harness.APIServer
	rsaKey *harness.Key
}

func TestVerifyOnARealCluster(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t)
	rsaKey := harness.RSAKey(t)
	c := verifiedCluster{rsaKey: rsaKey, APIServer: cluster.StartAPIServer(t, harness.APIServerConfig{
		SigningKey: rsaKey, Keys: []*harness.Key{rsaKey, cluster.Key},
		Flags: []string{
			"--feature-gates=APIServerWebhookAuthenticationToken=true", "--service-account-jwks-uri=https://" + harness.FreeAddress(t) + "/keys",
		},
	})}
	t.Run("agrees with TokenReview", c.agreesWithTokenReview)
	t.Run("can't see a deleted pod", c.missesADeletedPod)
	t.Run("bounds a token's lifetime", c.boundsTheLifetime)
	t.Run("verifytest mints the same claims", c.hasVerifytestsClaims)
	t.Run("the example workload runs in a pod", c.runsTheExample)
}

func (c verifiedCluster) verifier(t *testing.T) *verify.Verifier {
	return newTestVerifier(t, verify.Issuer{
		URL: harness.Issuer, DiscoveryURL: c.URL + "/.well-known/openid-configuration", JWKSURL: c.URL + "/openid/v1/jwks",
		RootCAs: c.CA.Pool(), BearerTokenFile: harness.TempFile(t, "token", []byte(c.Token(t, harness.TokenRequest{}))),
	})
}

func (c verifiedCluster) review(t *testing.T, token string, audiences ...string) authenticationv1.TokenReviewStatus {
	t.Helper()
	review, err := c.Client.AuthenticationV1().TokenReviews().Create(t.Context(),
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: audiences}}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return review.Status
}

// otherBindings returns tokens bound to the kinds of object that the harness doesn't make.
func (c verifiedCluster) otherBindings(t *testing.T) map[string]string {
	ctx := t.Context()
	meta := metav1.ObjectMeta{Name: "bound"}
	options := metav1.CreateOptions{}
	admission := c.Client.AdmissionregistrationV1()
	core := c.Client.CoreV1()
	_, err1 := admission.ValidatingWebhookConfigurations().Create(ctx, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta}, options)
	_, err2 := admission.MutatingWebhookConfigurations().Create(ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta}, options)
	_, err3 := core.Secrets("default").Create(ctx, &corev1.Secret{ObjectMeta: meta}, options)
	_, err4 := core.Pods("default").Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		ServiceAccountName: "workload", NodeName: "unregistered", Containers: []corev1.Container{{Name: "main", Image: "localhost/never-pulled"}},
	}}, options)
	_, err5 := c.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{
			Verbs:     []string{"attest"},
			APIGroups: []string{authenticationv1.GroupName},
			Resources: []string{authenticationv1.AttestationAdmissionReviewAPIGroups},
		},
	}}, options)
	_, err6 := c.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: "workload"}},
	}, options)
	if err := errors.Join(err1, err2, err3, err4, err5, err6); err != nil {
		t.Fatal(err)
	}
	tokens := map[string]string{}
	for _, kind := range []string{"Secret", "Pod", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"} {
		spec := authenticationv1.TokenRequestSpec{
			Audiences:      []string{fakeissuer.Audience},
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: kind, Name: meta.Name},
		}
		if strings.Contains(kind, "Webhook") {
			spec.BoundObjectRef.APIVersion = admissionv1.SchemeGroupVersion.String()
			spec.Attestations = map[string]authenticationv1.AttestationValue{authenticationv1.AttestationAdmissionReviewAPIGroups: {"*"}}
		}
		harness.Eventually(t, "a token bound to a "+kind, func() error {
			issued, err := core.ServiceAccounts("default").CreateToken(ctx, "workload", &authenticationv1.TokenRequest{Spec: spec}, options)
			tokens["bound to a "+kind] = issued.Status.Token
			return err
		})
	}
	return tokens
}

func (c verifiedCluster) agreesWithTokenReview(t *testing.T) {
	verifier := c.verifier(t)
	audiences := []string{"vault", fakeissuer.Audience}
	auth, _ := verifier.Authenticator()
	plain := c.Token(t, harness.TokenRequest{Audiences: audiences})
	parsed, _ := token.Parse(plain)
	// resigned is a token of the same account, signed with one of the cluster's own keys.
	resigned := func(key *harness.Key, changes fakeissuer.Object) string {
		if _, changed := changes["kubernetes.io"]; !changed {
			changes["kubernetes.io"] = fakeissuer.Object{"namespace": "default", "serviceaccount": parsed.Claims.Kubernetes.ServiceAccount}
		}
		return fakeissuer.Token(t, key, harness.Issuer, changes)
	}

	valid := c.otherBindings(t)
	valid["plain"] = plain
	valid["pod-bound"] = c.Token(t, harness.TokenRequest{Audiences: audiences, Namespace: "shop", Pod: "checkout-0", Node: "node-1"})
	valid["pod-bound and unscheduled"] = c.Token(t, harness.TokenRequest{Audiences: audiences, Pod: "pending"})
	valid["node-bound"] = c.Token(t, harness.TokenRequest{Audiences: audiences, Node: "node-1"})
	valid["by the EC key, with no jti"] = resigned(c.Key, fakeissuer.Object{"jti": nil})
	valid["with one audience as a string"] = resigned(c.Key, fakeissuer.Object{"aud": fakeissuer.Audience})
	valid["ahead, within the skew"] = resigned(c.Key, fakeissuer.Object{"nbf": time.Now().Unix() + 50, "iat": time.Now().Unix() + 50})
	for name, rawToken := range valid {
		for _, requested := range [][]string{{fakeissuer.Audience}, {"other", fakeissuer.Audience, "vault"}} {
			var want authenticationv1.TokenReviewStatus
			harness.Eventually(t, "the cluster to accept the token "+name, func() error {
				want = c.review(t, rawToken, requested...)
				if !want.Authenticated {
					return errors.New(want.Error)
				}
				return nil
			})
			response, ok, err := auth.AuthenticateToken(authenticator.WithAudiences(t.Context(), requested), rawToken)
			if !ok {
				t.Fatalf("%s: refused with %v", name, err)
			}
			got := authenticationv1.TokenReviewStatus{Authenticated: true, Audiences: response.Audiences, User: authenticationv1.UserInfo{
				Username: response.User.GetName(), UID: response.User.GetUID(), Groups: response.User.GetGroups(),
			}}
			for key, values := range response.User.GetExtra() {
				if got.User.Extra == nil {
					got.User.Extra = map[string]authenticationv1.ExtraValue{}
				}
				got.User.Extra[key] = values
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
			}
		}
	}

	parts := strings.Split(plain, ".")
	now := time.Now().Unix()
	stranger := harness.ECKey(t)
	for name, test := range map[string]struct {
		token string
		want  error
	}{
		"no JWT":   {"opaque", verify.ErrMalformed},
		"unsigned": {"eyJhbGciOiJub25lIn0." + parts[1] + ".", verify.ErrAlgorithm},
		"HMAC": {
			fakeissuer.Sign(t, jose.HS256, c.rsaKey.ID, c.rsaKey.PublicPEM, []byte(`{"iss":"`+harness.Issuer+`"}`)), verify.ErrAlgorithm,
		},
		"another issuer":   {resigned(c.Key, fakeissuer.Object{"iss": harness.Issuer + "/"}), verify.ErrIssuer},
		"an unknown key":   {resigned(stranger, fakeissuer.Object{}), verify.ErrUnknownKey},
		"forged":           {resigned(fakeissuer.Renamed(stranger, c.Key.ID), fakeissuer.Object{}), verify.ErrSignature},
		"altered":          {parts[0] + "." + strings.Split(valid["pod-bound"], ".")[1] + "." + parts[2], verify.ErrSignature},
		"no account":       {resigned(c.Key, fakeissuer.Object{"kubernetes.io": nil}), verify.ErrClaims},
		"another audience": {c.Token(t, harness.TokenRequest{}), verify.ErrAudience},
		"no audience":      {resigned(c.Key, fakeissuer.Object{"aud": nil}), verify.ErrAudience},
		"expired":          {resigned(c.Key, fakeissuer.Object{"exp": now - 62}), verify.ErrExpired},
		"not valid yet":    {resigned(c.Key, fakeissuer.Object{"nbf": now + 900}), verify.ErrNotYetValid},
		"issued later":     {resigned(c.Key, fakeissuer.Object{"iat": now + 900}), verify.ErrNotYetValid},
	} {
		_, err := verifier.Verify(t.Context(), test.token)
		_, ok, _ := auth.AuthenticateToken(t.Context(), test.token)
		if status := c.review(t, test.token, fakeissuer.Audience); status.Authenticated || ok || !errors.Is(err, test.want) {
			t.Errorf("%s: TokenReview gave %+v, the authenticator %v and Verify %v", name, status, ok, err)
		}
	}
}

func (c verifiedCluster) missesADeletedPod(t *testing.T) {
	token := c.Token(t, harness.TokenRequest{Audiences: []string{fakeissuer.Audience}, Pod: "doomed"})
	if err := c.Client.CoreV1().Pods("default").Delete(t.Context(), "doomed", *metav1.NewDeleteOptions(0)); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "TokenReview to refuse the token", func() error {
		if c.review(t, token, fakeissuer.Audience).Authenticated {
			return errors.New("it is accepted")
		}
		return nil
	})
	if identity, err := c.verifier(t).Verify(t.Context(), token); err != nil || identity.Pod.Name != "doomed" {
		t.Errorf("got %+v, %v; the docs say that it verifies", identity, err)
	}
}

// runsTheExample gives the workload a pod's files, in a mount namespace of its own.
func (c verifiedCluster) runsTheExample(t *testing.T) {
	const mount = `mount -t tmpfs none /var/run && d=/var/run/secrets/kubernetes.io/serviceaccount && mkdir -p $d`
	unshare := []string{"--user", "--map-root-user", "--mount", "sh", "-c"}
	if output, err := exec.Command("unshare", append(unshare, mount)...).CombinedOutput(); err != nil {
		harness.Unavailable(t, fmt.Sprintf("this machine gives no mount namespace: %v: %s", err, output))
	}
	binary := filepath.Join(t.TempDir(), "workload")
	if output, err := exec.Command("go", "build", "-ldflags=-w", "-o", binary, "../../examples/workload").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	host, port, _ := net.SplitHostPort(c.Address)
	address := harness.FreeAddress(t)
	own := c.Token(t, harness.TokenRequest{Pod: "reports-0"})
	harness.Command{
		Path: "unshare",
		Args: append(unshare, mount+` && cat >$d/token && cp "$1" $d/ca.crt && shift && exec "$@"`, "sh", c.CA.File,
			binary, "--listen-address", address, "--allow", "shop/checkout"),
		Env:   []string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port},
		Stdin: own,
	}.Start(t).WaitForLog(t, "listening on")

	caller := func(account string) string {
		return c.Token(t, harness.TokenRequest{Audiences: []string{"reports"}, Namespace: "shop", ServiceAccount: account, Pod: account + "-1"})
	}
	for want, token := range map[string]string{
		`200 hello, shop/checkout in pod "checkout-1"`: caller("checkout"),
		"403 shop/cart is not allowed":                 caller("cart"),
		"401 the token is for another audience":        own,
	} {
		got := harness.Get(t, harness.WithToken(c.CA.Client(address), token), "http://"+address)
		if fmt.Sprint(got.Code, " ", got.Body) != want+"\n" {
			t.Errorf("got %d %s, want %s", got.Code, got.Body, want)
		}
	}
}

func TestVerifyRefusesNoValidTokenThroughARotation(t *testing.T) {
	t.Parallel()
	api := harness.StartAPIServer(t, harness.APIServerConfig{})
	old := api.Key
	next := harness.ECKey(t)
	server := harness.Serve(t, append(api.CA.Issue(t, "kubernetes.default.svc").Flags(), "--kubeconfig", api.Kubeconfig(t, api.AdminToken),
		"--authorization-mode=AlwaysAllow", "--cache-max-age=1s", "--refresh-interval=1s")...)
	client := api.CA.Client(server.Address)
	verifier := newTestVerifier(t, verify.Issuer{URL: harness.Issuer, Transport: client.Transport})
	var workers sync.WaitGroup
	t.Cleanup(workers.Wait)
	workers.Go(func() { verifier.Run(t.Context()) })

	request := harness.TokenRequest{Audiences: []string{fakeissuer.Audience}}
	oldToken := api.Token(t, request)
	var valid atomic.Pointer[[]string]
	var rounds atomic.Int64
	valid.Store(&[]string{oldToken})
	workers.Go(func() {
		for tick := time.Tick(5 * time.Millisecond); t.Context().Err() == nil; <-tick {
			for _, token := range *valid.Load() {
				if _, err := verifier.Verify(t.Context(), token); err != nil && t.Context().Err() == nil {
					t.Errorf("a valid token was refused: %v", err)
					return
				}
			}
			rounds.Add(1)
		}
	})
	verifySteadily := func(tokens ...string) {
		valid.Store(&tokens)
		start := rounds.Load()
		harness.Eventually(t, "more rounds of verification", func() error {
			if rounds.Load() < start+20 && !t.Failed() {
				return errors.New("too few so far")
			}
			return nil
		})
	}

	verifySteadily(oldToken)
	api.Start(t, harness.APIServerConfig{SigningKey: next, Keys: []*harness.Key{old, next}})
	harness.WaitForKeys(t, client, harness.Issuer+"/openid/v1/jwks", old, next)
	newToken := api.Token(t, request)
	verifySteadily(oldToken, newToken)
	verifySteadily(newToken)
	api.Start(t, harness.APIServerConfig{SigningKey: next})
	harness.Eventually(t, "the removed key's token to be refused", func() error {
		if _, err := verifier.Verify(t.Context(), oldToken); !errors.Is(err, verify.ErrUnknownKey) {
			return fmt.Errorf("got %v", err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
	verifySteadily(newToken)
}
