package cli

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
)

// addFleetFlags adds the flags that serve, publish and validate share.
func addFleetFlags(flags *pflag.FlagSet, o *app.FleetOptions) {
	flags.SortFlags = false
	flags.StringArrayVar(&o.Issuer.URLs, "service-account-issuer", nil, "issuer `URL`, exactly as tokens carry it; repeatable. Without it, the mirrored cluster's is adopted")
	flags.StringVar(&o.Issuer.JWKSURI, "service-account-jwks-uri", "", "`URL` to advertise as jwks_uri")
	flags.StringVar(&o.Issuer.ExternalAddress, "external-address", "", "`HOST[:PORT]` to build jwks_uri on, in place of the issuer")
	flags.StringArrayVar(&o.Issuer.KeyFiles, "service-account-key-file", nil, "`FILE` of keys in PEM, DER or JWK form, reloaded live; repeatable")
	flags.BoolVar(&o.Issuer.FromAPIServer, "from-apiserver", false, "mirror the cluster's keys; for serve, the default when no source is named")
	flags.StringArrayVar(&o.Issuer.JWKSURLs, "from-jwks-url", nil, "https `URL` of a JWKS to follow; repeatable")
	flags.StringArrayVar(&o.Issuer.JWKSCAFiles, "jwks-certificate-authority", nil, "`FILE` of CAs for --from-jwks-url: one for all URLs, or one for each")
	flags.DurationVar(&o.Issuer.KeyRetention, "key-retention", 0, "how long a key that no source lists stays published")
	flags.StringArrayVar(&o.Issuer.ExtraMetadata, "extra-metadata", nil, "`NAME=VALUE` to add to the discovery document, as JSON or a plain string; repeatable")

	flags.StringVar(&o.ConfigFile, "config", "", "`FILE` of many issuers, in place of the flags above, reloaded live")
	flags.DurationVar(&o.RemovalDelay, "removal-delay", time.Hour,
		"with --config, how long after an edit removes an issuer its keys are replaced by an empty set")
	flags.StringArrayVar(&o.RevokedKeysFiles, "revoked-keys-file", nil, "`FILE` of key IDs to withdraw from every issuer, one a line, reloaded live; repeatable")
	flags.DurationVar(&o.RefreshInterval, "refresh-interval", 10*time.Second, "how often sources are read again")
	flags.DurationVar(&o.CacheMaxAge, "cache-max-age", 5*time.Minute, "how long relying parties may cache the documents")
	flags.StringVar(&o.StateDir, "state-dir", "", "`DIR` in which to remember keys and revocations across restarts")
	flags.StringVar(&o.StateNamespace, "state-namespace", "", "`NAMESPACE` in whose ConfigMaps replicas remember keys and revocations together")
	addClusterFlags(flags, &o.Cluster, "kubeconfig `FILE`, or a list of them; by default KUBECONFIG, the pod's account, then ~/.kube/config")
}
