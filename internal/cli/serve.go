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
	flags.StringVar(&o.ListenAddress, "listen-address", ":8443", "`[HOST]:PORT` of the documents")
	flags.StringVar(&o.AdminAddress, "admin-address", defaultAdminAddress,
		"`[HOST]:PORT` of /livez, /readyz, /metrics, /status and /history, over plain HTTP")
	flags.IntVar(&o.MaxConnections, "max-connections", server.DefaultMaxConnections,
		"how many connections may be open at once, half of them for any --review-address; more wait their turn")
	flags.BoolVar(&o.MetricsPerIssuer, "metrics-per-issuer", true, "include the series that have an issuer label in /metrics")
	flags.StringVar(&o.HealthCheckPath, "health-check-path", "", "`PATH` at --listen-address that answers 200 while ready, for a load balancer")
	flags.StringVar(&o.ReviewAddress, "review-address", "", "`[HOST]:PORT` on which to answer whether a token is good, for proxies and TokenReview clients")
	addPolicyFileFlag(flags, &o.ReviewPolicyFile)
	addTLSFlags(flags, &o.TLS)
	mode := newChoice(&o.AuthorizationMode, app.ModeRBAC, app.ModeAlwaysAllow)
	flags.Var(mode, "authorization-mode", "who may read: those whom the cluster allows, or everyone")
	flags.StringSliceVar(&o.APIAudiences, "api-audiences", nil, "`AUDIENCES` that callers' tokens may have in RBAC mode; by default the cluster's")
	flags.StringSliceVar(&o.FeatureGates, "feature-gates", nil, "`NAME=BOOL`: with "+string(feature.IssuerDiscovery)+"=false both documents are 404, and there are no reviews")
	flags.DurationVar(&o.ShutdownDelay, "shutdown-delay", 0, "how long after SIGTERM to fail /readyz and keep serving")
	log.add(flags)
	flags.BoolVar(&o.AccessLog, "access-log", false, "log each request, without its credentials or query")
	flags.BoolVar(&o.Dev, "dev", false, "serve a made-up key on loopback, and print commands to try")
}

func addPolicyFileFlag(flags *pflag.FlagSet, path *string) {
	flags.StringVar(path, "review-policy-file", "", "`FILE` of the policies that say whose tokens each service accepts, reloaded live")
}

func addTLSFlags(flags *pflag.FlagSet, o *app.TLSOptions) {
	flags.StringVar(&o.CertFile, "tls-cert-file", "", "`FILE` of the serving certificate and its chain, reloaded live")
	flags.StringVar(&o.KeyFile, "tls-private-key-file", "", "`FILE` of that certificate's key")
	flags.StringArrayVar(&o.SNICertKeys, "tls-sni-cert-key", nil, "`CERT,KEY[:NAME,...]`: a pair for the names given, or else those in the certificate; repeatable")
	flags.BoolVar(&o.InsecureHTTP, "insecure-http", false, "serve plain HTTP, behind something that terminates TLS")
	flags.StringVar(&o.ACME.CacheDir, "acme-cache-dir", "", "get certificates for the issuers' public hosts by ACME, and keep them in `DIR`")
	flags.BoolVar(&o.ACME.AcceptTerms, "acme-accept-terms", false, "agree to the ACME CA's terms of service")
	flags.StringVar(&o.ACME.Email, "acme-email", "", "`ADDRESS` at which the ACME CA may contact you")
	flags.StringVar(&o.ACME.DirectoryURL, "acme-directory-url", acme.LetsEncryptURL, "`URL` of the ACME CA's directory")
	flags.StringVar(&o.ACME.CAFile, "acme-certificate-authority", "", "`FILE` of the CAs to trust for that URL, in place of the system's")
	flags.StringVar(&o.ACME.EABKeyID, "acme-eab-key-id", "", "`ID` of the external account binding, for an ACME CA that needs one")
	flags.StringVar(&o.ACME.EABKeyFile, "acme-eab-hmac-key-file", "", "`FILE` of that binding's HMAC key, in base64 as the CA gave it")
}
