// Package incluster sets up token verification for the cluster that the program's pod runs in.
//
// Call [New], or [Issuer] to trust other clusters too. Both need only the pod's mounted token and
// the permission that every service account has.
package incluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
)

// New returns a verifier of this cluster's tokens for audience. ctx limits the setup alone.
//
// The issuer is read once, so restart the program if the cluster's issuer changes. To set other options, such as
// MaxLifetime, give the result of [Issuer] to [verify.New].
func New(ctx context.Context, audience string) (*verify.Verifier, error) {
	issuer, err := Issuer(ctx)
	if err != nil {
		return nil, err
	}
	return verify.New(verify.Config{Issuers: []verify.Issuer{issuer}, Audiences: []string{audience}})
}

// Issuer asks the pod's apiserver for its issuer. The result takes its keys from that apiserver too,
// so neither the issuer's URL nor the advertised jwks_uri has to be reachable, and the pod's token
// goes nowhere else. The token and the cluster's CA are read again for each request.
func Issuer(ctx context.Context) (verify.Issuer, error) {
	cluster, err := kube.InCluster()
	if err != nil {
		return verify.Issuer{}, fmt.Errorf("can't use the pod's service account: %w", err)
	}
	return issuerAt(ctx, cluster.Host, cluster.CAFile, cluster.BearerTokenFile)
}

func issuerAt(ctx context.Context, apiserver, caFile, tokenFile string) (verify.Issuer, error) {
	issuer := verify.Issuer{
		DiscoveryURL:    apiserver + route.ConfigurationPath + "?" + route.FirstIssuerQuery,
		JWKSURL:         apiserver + route.JWKSPath,
		BearerTokenFile: tokenFile,
		Transport:       trusting(caFile),
	}
	client, err := relyingparty.New(relyingparty.Config{
		Issuer:          apiserver,
		DiscoveryURL:    issuer.DiscoveryURL,
		BearerTokenFile: tokenFile,
		Transport:       issuer.Transport,
	})
	if err != nil {
		return verify.Issuer{}, err
	}
	metadata, err := client.Metadata(ctx)
	if status, ok := errors.AsType[*fetch.StatusError](err); ok && status.Code == http.StatusNotFound {
		err = fmt.Errorf("%w; kube-apiserver serves it only if its first --service-account-issuer is an https URL", err)
	}
	if err != nil {
		return verify.Issuer{}, fmt.Errorf("can't learn the cluster's issuer: %w", err)
	}
	issuer.URL = metadata.Issuer
	return issuer, nil
}

// trusting is a transport that trusts the CAs that a file holds at the time of each request.
type trusting string

func (caFile trusting) RoundTrip(request *http.Request) (*http.Response, error) {
	roots, err := input.ReadCertPool(string(caFile))
	if err != nil {
		return nil, fmt.Errorf("the cluster's CA: %w", err)
	}
	return fetch.Transport(roots).RoundTrip(request)
}
