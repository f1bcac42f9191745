package cli

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
)

// addFleetFlags adds the flags that serve, publish and validate share.
func addFleetFlags(flags *pflag.FlagSet, o *app.FleetOptions) {
	flags.SortFlags = false
	flags.StringArrayVar(&o.Issuer.URLs, "service-account-issuer", nil,
		"issuer `URL`, exactly as in tokens' iss; repeatable. By default, that of the mirrored cluster")
	flags.StringVar(&o.Issuer.JWKSURI, "service-account-jwks-uri", "", "`URL` to advertise as jwks_uri")
	flags.StringVar(&o.Issuer.ExternalAddress, "external-address", "", "advertise a jwks_uri at this `HOST[:PORT]`, not under the issuer URL")
	flags.StringArrayVar(&o.Issuer.KeyFiles, "service-account-key-file", nil,
		"`FILE` of keys in PEM, DER or JWK form, reloaded live; repeatable")
	flags.BoolVar(&o.Issuer.FromAPIServer, "from-apiserver", false, "mirror the cluster's keys; serve does so if no other source is given")
	flags.StringArrayVar(&o.Issuer.JWKSURLs, "from-jwks-url", nil, "mirror the JWKS at this https `URL`; repeatable")
	flags.StringArrayVar(&o.Issuer.JWKSCAFiles, "jwks-certificate-authority", nil,
		"CA `FILE` for --from-jwks-url: one for all URLs, or one for each")
	flags.DurationVar(&o.Issuer.KeyRetention, "key-retention", 0, "how long a key stays published after the last source drops it")
	flags.StringArrayVar(&o.Issuer.ExtraMetadata, "extra-metadata", nil,
		"add `NAME=VALUE` to the discovery document, where VALUE is JSON or plain text; repeatable")

	flags.StringVar(&o.ConfigFile, "config", "", "`FILE` of many issuers, reloaded live; it replaces the flags above")
	flags.DurationVar(&o.RemovalDelay, "removal-delay", time.Hour,
		"how long after an issuer is removed from --config to replace its keys with an empty set")
	flags.StringArrayVar(&o.RevokedKeysFiles, "revoked-keys-file", nil,
		"`FILE` of key IDs to revoke for every issuer, one per line, reloaded live; repeatable")
	flags.DurationVar(&o.RefreshInterval, "refresh-interval", 10*time.Second, "how often sources are read again")
	flags.DurationVar(&o.CacheMaxAge, "cache-max-age", 5*time.Minute, "how long relying parties may cache the documents")
	flags.StringVar(&o.StateDir, "state-dir", "", "remember keys and revocations across restarts in this `DIR`")
	flags.StringVar(&o.StateNamespace, "state-namespace", "",
		"remember keys and revocations in ConfigMaps of this `NAMESPACE`, shared by all replicas")
	addClusterFlags(flags, &o.Cluster, kubeconfigUsage)
}
