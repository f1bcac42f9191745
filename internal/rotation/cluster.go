package rotation

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
)

const (
	// A replica that takes a fifth of the connections is missed by all of these about once in 70,000 times.
	tokenSamples = 50
	// No service accepts this audience.
	tokenAudience = "issuer-discovery/can-remove"
	// kube-apiserver allows no shorter lifetime.
	tokenSeconds = 600

	secretsPerPage = 100
	maxPageBytes   = 32 << 20
	pageTimeout    = 6 * fetch.Timeout
)

type cluster struct {
	config    *rest.Config
	core      corev1client.CoreV1Interface
	namespace string
	account   string
}

// NewCluster returns a Cluster that asks for tokens of one service account. It connects to nothing.
func NewCluster(config *rest.Config, namespace, account string) (Cluster, error) {
	// A connection that was kept would reach the same replica every time.
	fresh := rest.CopyConfig(config)
	fresh.NextProtos = []string{"http/1.1"}
	fresh.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return fetch.RoundTripper(func(request *http.Request) (*http.Response, error) {
			request = request.Clone(request.Context())
			request.Close = true
			return next.RoundTrip(request)
		})
	})
	fresh, client, err := kube.NewClient(fresh, maxPageBytes)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfigAndClient(fresh, client)
	return cluster{config: config, core: core, namespace: namespace, account: account}, err
}

func (c cluster) Keys(ctx context.Context) (jwks.Set, error) {
	mirror, err := apiserver.NewSource(c.config, apiserver.Config{Thorough: true})
	if err != nil {
		return jwks.Set{}, err
	}
	reading, err := mirror.Read(ctx, jwks.Set{})
	if status, ok := errors.AsType[*fetch.StatusError](err); ok && status.Code == http.StatusForbidden {
		err = Refused{err}
	}
	return reading.Keys, err
}

func (c cluster) NewTokens(ctx context.Context) (tokens []string, _ error) {
	spec := authenticationv1.TokenRequestSpec{Audiences: []string{tokenAudience}, ExpirationSeconds: new(int64(tokenSeconds))}
	request := &authenticationv1.TokenRequest{Spec: spec}
	for range tokenSamples {
		ctx, cancel := context.WithTimeout(ctx, fetch.Timeout)
		issued, err := c.core.ServiceAccounts(c.namespace).CreateToken(ctx, c.account, request, metav1.CreateOptions{})
		cancel()
		switch {
		case apierrors.IsForbidden(err):
			const format = "can't see which key signs: that takes the permission to create serviceaccounts/token for %s/%s"
			return tokens, Refused{fmt.Errorf(format, c.namespace, c.account)}
		case apierrors.IsNotFound(err):
			const format = "can't see which key signs: there is no service account %s/%s; name one with --service-account"
			return tokens, Refused{fmt.Errorf(format, c.namespace, c.account)}
		case err != nil:
			return tokens, fmt.Errorf("can't see which key signs: %w", err)
		}
		// A token that can't be read would pass for one of another key.
		if _, err := token.Parse(issued.Status.Token); err != nil {
			return tokens, fmt.Errorf("can't see which key signs: the cluster issued %w", err)
		}
		tokens = append(tokens, issued.Status.Token)
	}
	return tokens, nil
}

func (c cluster) OwnToken() string {
	if c.config.BearerTokenFile == "" {
		return c.config.BearerToken
	}
	rawToken, _ := token.ReadFile(c.config.BearerTokenFile) // The other checks fail without it.
	return rawToken
}

func (c cluster) LegacyTokens(ctx context.Context, visit func(secret, token string)) error {
	options := metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken), Limit: secretsPerPage}
	for {
		ctx, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := c.core.Secrets(metav1.NamespaceAll).List(ctx, options)
		cancel()
		switch {
		case apierrors.IsForbidden(err):
			return Refused{errors.New("can't see the legacy tokens: that takes the permission to list secrets in all namespaces")}
		case err != nil:
			return fmt.Errorf("can't see the legacy tokens: %w", err)
		}
		for _, secret := range page.Items {
			visit(secret.Namespace+"/"+secret.Name, string(secret.Data[corev1.ServiceAccountTokenKey]))
		}
		if page.Continue == "" {
			return nil
		}
		options.Continue = page.Continue
	}
}
