package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/crypto/acme"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube/feature"
	"github.com/issuerdiscovery/issuer-discovery/internal/server"
)

func (p *program) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the discovery document and the JWKS",
		Long: `Serve an issuer's discovery document and JWKS over HTTPS. The keys come from key files, a cluster or
another JWKS, and changes are followed without a restart. With --config, serve many issuers.

By default a caller needs a token that the cluster allows. Clouds, Vault and Istio send none, so for
them set --authorization-mode=AlwaysAllow.`,
		Example: `  # Try it out
  issuer-discovery serve --dev

  # Publish a cluster's key file to everyone
  issuer-discovery serve --service-account-issuer=https://oidc.example.com \
    --service-account-key-file=/etc/kubernetes/pki/sa.pub --authorization-mode=AlwaysAllow \
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key`,
	}
	var o app.ServeOptions
	var log logFlags
	addServeFlags(cmd.Flags(), &o, &log)
	cmd.RunE = p.action(func(args []string) (work, error) {
		o.Given = givenFlags(cmd.Flags())
		o.Logger = log.logger(p.stderr)
		o.DevStarted = p.printDevCommands
		o.Complete()
		server, err := o.Validate()
		return server.Run, errors.Join(usage.CheckArgs(args, 0), err)
	})
	return cmd
}

func addServeFlags(flags *pflag.FlagSet, o *app.ServeOptions, log *logFlags) {
	addFleetFlags(flags, &o.FleetOptions)
	flags.StringVar(&o.ListenAddress, "listen-address", ":8443", "`[HOST]:PORT` on which to serve the documents")
	flags.StringVar(&o.AdminAddress, "admin-address", defaultAdminAddress,
		"plain HTTP `[HOST]:PORT` for /livez, /readyz, /metrics, /status and /history")
	flags.IntVar(&o.MaxConnections, "max-connections", server.DefaultMaxConnections,
		"limit on open connections; further ones wait. With --review-address, each port gets half")
	flags.BoolVar(&o.MetricsPerIssuer, "metrics-per-issuer", true, "include the series that have an issuer label in /metrics")
	flags.StringVar(&o.HealthCheckPath, "health-check-path", "",
		"`PATH` on --listen-address that answers 200 while ready, for a load balancer")
	flags.StringVar(&o.ReviewAddress, "review-address", "", "`[HOST]:PORT` on which to check tokens for proxies and TokenReview clients")
	addPolicyFileFlag(flags, &o.ReviewPolicyFile)
	addTLSFlags(flags, &o.TLS)
	mode := newChoice(&o.AuthorizationMode, app.ModeRBAC, app.ModeAlwaysAllow)
	flags.Var(mode, "authorization-mode", "who may read the documents: callers that the cluster's RBAC allows, or everyone")
	flags.StringSliceVar(&o.APIAudiences, "api-audiences", nil,
		"`AUDIENCES` to accept in callers' tokens in RBAC mode; by default, the cluster's")
	flags.StringSliceVar(&o.FeatureGates, "feature-gates", nil,
		"`NAME=BOOL`; "+string(feature.IssuerDiscovery)+"=false turns off both documents and reviews")
	flags.DurationVar(&o.ShutdownDelay, "shutdown-delay", 0, "how long to keep serving after SIGTERM, while /readyz fails")
	log.add(flags)
	flags.BoolVar(&o.AccessLog, "access-log", false, "log each request, without its credentials or query")
	flags.BoolVar(&o.Dev, "dev", false, "serve a made-up issuer on loopback, and print commands to try")
}

func addPolicyFileFlag(flags *pflag.FlagSet, path *string) {
	flags.StringVar(path, "review-policy-file", "", "`FILE` of the policies that say whose tokens each service accepts, reloaded live")
}

func addTLSFlags(flags *pflag.FlagSet, o *app.TLSOptions) {
	flags.StringVar(&o.CertFile, "tls-cert-file", "", "`FILE` of the serving certificate and its chain, reloaded live")
	flags.StringVar(&o.KeyFile, "tls-private-key-file", "", "`FILE` of that certificate's key")
	flags.StringArrayVar(&o.SNICertKeys, "tls-sni-cert-key", nil,
		"`CERT,KEY[:NAME,...]` to serve for those host names, or by default for the certificate's own; repeatable")
	flags.BoolVar(&o.InsecureHTTP, "insecure-http", false, "serve plain HTTP, behind a proxy that terminates TLS")
	flags.StringVar(&o.ACME.CacheDir, "acme-cache-dir", "", "get certificates for the issuers' public hosts by ACME, and keep them in `DIR`")
	flags.BoolVar(&o.ACME.AcceptTerms, "acme-accept-terms", false, "agree to the ACME CA's terms of service")
	flags.StringVar(&o.ACME.Email, "acme-email", "", "`ADDRESS` at which the ACME CA may contact you")
	flags.StringVar(&o.ACME.DirectoryURL, "acme-directory-url", acme.LetsEncryptURL, "`URL` of the ACME CA's directory")
	flags.StringVar(&o.ACME.CAFile, "acme-certificate-authority", "", "CA `FILE` for that URL, in place of the system's CAs")
	flags.StringVar(&o.ACME.EABKeyID, "acme-eab-key-id", "", "`ID` of the external account binding, if the ACME CA needs one")
	flags.StringVar(&o.ACME.EABKeyFile, "acme-eab-hmac-key-file", "", "`FILE` of that binding's HMAC key, in base64 as the CA gave it")
}
