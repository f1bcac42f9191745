package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestCanRemoveSaysNoWhileAnythingUsesTheKeyOrItMayNotLook(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t)
	next := harness.ECKey(t)
	old := cluster.Key
	balancer := harness.NewBalancer(t)
	signing := func(key *harness.Key) harness.APIServerConfig {
		return harness.APIServerConfig{SigningKey: key, Keys: []*harness.Key{old, next}}
	}
	lagging := cluster.StartAPIServer(t, signing(old))
	api := cluster.StartAPIServer(t, signing(next))
	balancer.SetBackends(api.Address, cluster.StartAPIServer(t, signing(next)).Address, lagging.Address)
	api.ServiceAccount(t, "default", "default")
	ask := func(token string, flags ...string) harness.Result {
		kubeconfig := cluster.KubeconfigFor(t, balancer.Address, token)
		return harness.Run(t, append([]string{"keys", "can-remove", "--kubeconfig=" + kubeconfig}, flags...)...)
	}
	byFile := "--key-file=" + harness.KeyFile(t, old)

	// As kube-controller-manager makes them, but with no kid. The Secrets fill more than one page.
	secrets := api.Client.CoreV1().Secrets("default")
	for n := range 102 {
		signer := map[bool]*harness.Key{true: old, false: next}[n == 101]
		_, err := secrets.Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Name:        fmt.Sprintf("legacy-%03d", n),
				Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"},
			},
			Type:       corev1.SecretTypeServiceAccountToken,
			StringData: map[string]string{"token": fakeissuer.Sign(t, "ES256", "", signer.Signer, []byte(`{"iss": "kubernetes/serviceaccount"}`))},
		}, metav1.CreateOptions{})
		rbacCheck(t, err)
	}
	// A no comes at once, although the default is to watch for a day.
	expectPrinted(t, ask(api.AdminToken, byFile), 1,
		"^no: keep "+old.ID, `still signs with the key .* 1[67] of 50`, "the Secret default/legacy-101 holds")
	lasting := lagging.Token(t, harness.TokenRequest{Lifetime: tenYears})
	expectPrinted(t, ask(lasting, byFile), 1, `own credential is a long-lived token \(until 20.*\), and the key `+old.ID)
	lagging.Start(t, signing(next))
	expectPrinted(t, ask(api.AdminToken, "--kid="+old.ID, "--output=json"), 1, `"canRemove": false`, "legacy-101")
	rbacCheck(t, secrets.Delete(t.Context(), "legacy-101", metav1.DeleteOptions{}))

	expectPrinted(t, ask(api.AdminToken, byFile, "--for=0s"), 0, "^yes: "+old.ID, "read its token once", "kube-controller-manager", "24 hours")
	expectPrinted(t, ask(api.Token(t, harness.TokenRequest{}), byFile, "--for=0s"), 1,
		"create serviceaccounts/token for default/default", "list secrets in all namespaces")
	expectPrinted(t, ask(api.AdminToken, "--kid=typo", "--for=0s"), 1, "doesn't list the key typo")
	expectPrinted(t, ask(api.AdminToken, byFile, "--service-account=default/absent"), 1, "no service account default/absent")
	expectPrinted(t, ask(api.AdminToken, "--service-account=default"), 2, "--kid, --key-file", "NAMESPACE/NAME")
}
