package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/server"
	"github.com/issuerdiscovery/issuer-discovery/internal/server/certificates"
)

// checkDev keeps the made-up key on loopback and away from real issuers, and sets the flags that --dev implies.
func (o *serveFlags) checkDev(flags *pflag.FlagSet) error {
	var errs []error
	for _, name := range []string{
		"service-account-issuer", "service-account-jwks-uri", "external-address", "service-account-key-file", "from-apiserver",
		"from-jwks-url", "jwks-certificate-authority", "config", "state-dir", "state-namespace", "kubeconfig", "context",
		"tls-cert-file", "tls-private-key-file", "tls-sni-cert-key", "insecure-http", "api-audiences",
		"acme-cache-dir", "acme-accept-terms", "acme-email", "acme-directory-url", "acme-certificate-authority",
	} {
		if flags.Changed(name) {
			errs = append(errs, fmt.Errorf("--%s: can't be used with --dev, which makes up its own issuer; remove one of them", name))
		}
	}
	if flags.Changed("authorization-mode") && o.mode.value != modeAlwaysAllow {
		errs = append(errs, errors.New("--authorization-mode: --dev is open to all; remove one of them"))
	}
	o.mode.value, o.reviews.address = modeAlwaysAllow, cmp.Or(o.reviews.address, ":0")
	return errors.Join(append(errs,
		keepOnLoopback("listen-address", &o.listenAddress), keepOnLoopback("admin-address", &o.adminAddress), keepOnLoopback("review-address", &o.reviews.address))...)
}

func keepOnLoopback(flag string, address *string) error {
	host, port, err := net.SplitHostPort(*address)
	if err != nil {
		return nil //nolint:nilerr // checkAddress reports it.
	}
	if host == "" || host == "localhost" {
		*address = net.JoinHostPort("127.0.0.1", port)
	} else if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() {
		return fmt.Errorf("--%s: %q is not on loopback, as --dev requires; use 127.0.0.1:%s", flag, *address, port)
	}
	return nil
}

func (o *serveFlags) serveDev(ctx context.Context, plan servePlan, stdout io.Writer) error {
	// The issuer's URL has the port, which isn't known before this if it is 0.
	listener, err := listen(ctx, "listen-address", o.listenAddress)
	if err != nil {
		return err
	}
	defer listener.Close()
	dir, err := os.MkdirTemp("", "issuer-discovery-dev-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	issuer, err := newDevIssuer(dir, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(listener.Addr().String())))
	if err != nil {
		return err
	}
	o.issuers.issuer.URLs = []string{issuer.URL}
	o.issuers.issuer.Sources = []config.Source{{File: issuer.KeyFile}}
	plan.server.Listener = listener
	plan.tls.files = certificates.Set{certificates.Fixed(issuer.Certificate)}
	if plan.reviews.file == nil {
		plan.reviews.policies = []config.Policy{{Name: devAudience, Audiences: []string{devAudience}, Allow: []config.PolicyRule{{Namespace: "default", ServiceAccount: config.Any}}}}
	}
	plan.server.Started = func(started server.Config) { printDevCommands(stdout, issuer, started, plan.reviews.policies) }
	return o.serve(ctx, plan)
}

func printDevCommands(w io.Writer, issuer *devIssuer, started server.Config, policies []config.Policy) {
	program := shellWord(os.Args[0])
	ca := shellWord(issuer.CAFile)
	token := shellWord(issuer.TokenFile)
	fmt.Fprintf(w, "\nServing the made-up issuer %s until Ctrl-C. In another terminal, try:\n\n", issuer.URL)
	for _, path := range []string{route.ConfigurationPath, route.JWKSPath} {
		fmt.Fprintf(w, "  curl -sS -w '\\n' --cacert %s %s\n", ca, shellWord(issuer.URL+path))
	}
	fmt.Fprintf(w, "  %s verify --issuer %s --audience %s --certificate-authority %s %s\n", program, shellWord(issuer.URL), devAudience, ca, token)
	fmt.Fprintf(w, "  %s doctor %s --certificate-authority %s --token-file %s\n", program, shellWord(issuer.URL), ca, token)
	if started.ReviewListener != nil && len(policies) > 0 {
		fmt.Fprintf(w, "  curl -sS --include --cacert %s --header \"Authorization: Bearer $(cat %s)\" %s\n",
			ca, token, shellWord("https://"+started.ReviewListener.Addr().String()+"/policies/"+policies[0].Name+"/auth"))
	}
	fmt.Fprintf(w, "  %s keys --admin-address %s\n\n", program, shellWord(started.Admin.Addr().String()))
}

func shellWord(word string) string {
	if !strings.ContainsAny(word, " \t\n'\"$`&|;<>()[]*?!#") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
