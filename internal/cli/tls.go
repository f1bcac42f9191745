package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/mail"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"
	"golang.org/x/crypto/acme"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/server"
	"github.com/issuerdiscovery/issuer-discovery/internal/server/certificates"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// tlsFlags say how the documents' listener is secured.
type tlsFlags struct {
	cert, key    string
	sni          []string
	insecureHTTP bool

	acme        certificates.ACMEConfig
	acmeCA      string
	acceptTerms bool
	eabKeyID    string
	eabKeyFile  string
}

// tlsPlan is their input, checked. With plain HTTP it is empty.
type tlsPlan struct {
	files certificates.Set
	acme  *certificates.ACME
}

func (t *tlsFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&t.cert, "tls-cert-file", "", "`FILE` of the serving certificate and its chain, reloaded live")
	flags.StringVar(&t.key, "tls-private-key-file", "", "`FILE` of that certificate's key")
	flags.StringArrayVar(&t.sni, "tls-sni-cert-key", nil, "`CERT,KEY[:NAME,...]`: a pair for the names given, or else those in the certificate; repeatable")
	flags.BoolVar(&t.insecureHTTP, "insecure-http", false, "serve plain HTTP, behind something that terminates TLS")
	flags.StringVar(&t.acme.CacheDir, "acme-cache-dir", "", "get certificates for the issuers' public hosts by ACME, and keep them in `DIR`")
	flags.BoolVar(&t.acceptTerms, "acme-accept-terms", false, "agree to the ACME CA's terms of service")
	flags.StringVar(&t.acme.Email, "acme-email", "", "`ADDRESS` at which the ACME CA may contact you")
	flags.StringVar(&t.acme.DirectoryURL, "acme-directory-url", acme.LetsEncryptURL, "`URL` of the ACME CA's directory")
	flags.StringVar(&t.acmeCA, "acme-certificate-authority", "", "`FILE` of the CAs to trust for that URL, in place of the system's")
	flags.StringVar(&t.eabKeyID, "acme-eab-key-id", "", "`ID` of the external account binding, for an ACME CA that needs one")
	flags.StringVar(&t.eabKeyFile, "acme-eab-hmac-key-file", "", "`FILE` of that binding's HMAC key, in base64 as the CA gave it")
}

func (t *tlsFlags) load(flags *pflag.FlagSet, list config.List, logger *slog.Logger) (plan tlsPlan, err error) {
	plan.files, err = t.loadFiles()
	errs := []error{err}
	if t.acme.CacheDir == "" {
		flags.Visit(func(flag *pflag.Flag) {
			if strings.HasPrefix(flag.Name, "acme-") {
				errs = append(errs, fmt.Errorf("--%s: ACME needs a directory in --acme-cache-dir; give one, or remove this flag", flag.Name))
			}
		})
		return plan, errors.Join(errs...)
	}
	if input.IsSecret(t.acme.CacheDir) {
		errs = append(errs, errors.New("--acme-cache-dir: the value is a token or a key; give a directory"))
	}
	if !t.acceptTerms {
		errs = append(errs, errors.New("--acme-accept-terms: is required with --acme-cache-dir; read the CA's terms of service, and add it if you agree"))
	}
	if address, err := mail.ParseAddress(t.acme.Email); t.acme.Email != "" && (err != nil || address.Address != t.acme.Email) {
		errs = append(errs, fmt.Errorf("--acme-email: %q is not one plain address; write it as ops@example.com", t.acme.Email))
	}
	// The issuer of flags can't gain a host later, unless it is adopted.
	if i := list.Issuers; len(i) == 1 && i[0].AnyHost && len(i[0].URLs) > 0 && !slices.ContainsFunc(i[0].Hostnames(), certificates.CanOrder) {
		errs = append(errs, fmt.Errorf("--acme-cache-dir: none of %q is a public host name, which a CA could validate; use --tls-cert-file", i[0].Hostnames()))
	}
	t.acme.Binding, err = t.loadBinding()
	errs = append(errs, err)
	t.acme.Roots, err = input.ReadCertPool(t.acmeCA)
	errs = append(errs, usage.FlagError("acme-certificate-authority", err), usage.FlagError("acme-directory-url", issuerurl.CheckDocument(t.acme.DirectoryURL)), usage.FlagError("acme-cache-dir", config.CheckPath(t.acme.CacheDir)))
	if err := errors.Join(errs...); err != nil {
		return plan, err
	}
	t.acme.Files = plan.files
	t.acme.Logger = logger
	plan.acme, err = certificates.NewACME(t.acme)
	return plan, usage.FlagError("acme-cache-dir", err)
}

// loadBinding returns nil if there is none.
func (t *tlsFlags) loadBinding() (*acme.ExternalAccountBinding, error) {
	switch {
	case t.eabKeyID == "" && t.eabKeyFile == "":
		return nil, nil
	case t.eabKeyID == "" || t.eabKeyFile == "":
		return nil, errors.New("--acme-eab-key-id, --acme-eab-hmac-key-file: only one is given; give both")
	}
	key, err := certificates.ReadHMACKey(t.eabKeyFile)
	return &acme.ExternalAccountBinding{KID: t.eabKeyID, Key: key}, usage.FlagError("acme-eab-hmac-key-file", err)
}

// addTo gives a server its certificates, with what keeps them current and reports on them.
func (p tlsPlan) addTo(c *server.Config, issuers *fleet.Fleet) {
	if len(p.files) == 0 && p.acme == nil {
		return
	}
	problems := p.files.Problems
	leaves := p.files.Leaves
	describe := c.Status
	c.GetCertificate, c.Workers = p.files.GetCertificate, append(c.Workers, func(ctx context.Context) { p.files.Run(ctx, c.Logger) })
	if p.acme != nil {
		p.acme.Follow(issuers.Hostnames())
		c.GetCertificate = p.acme.GetCertificate
		c.Workers = append(c.Workers, func(ctx context.Context) { p.acme.Run(ctx, issuers.Hostnames) })
		problems = func() []error { return append(p.files.Problems(), p.acme.Problems()...) }
		leaves = func() []*x509.Certificate { return append(p.files.Leaves(), p.acme.Leaves()...) }
	}
	c.Registry.MustRegister(certificates.Collector(leaves))
	c.Status = func(issuer string) status.Report {
		report := describe(issuer)
		report.Problems = append(report.Problems, status.Messages(problems()...)...)
		return report
	}
}

// warnOfUncoveredHosts logs each jwks_uri's host that no certificate is for, up to a limit. The fleet is yet to start.
func (p tlsPlan) warnOfUncoveredHosts(issuers *fleet.Fleet, logger *slog.Logger) {
	if len(p.files) == 0 && p.acme == nil {
		return
	}
	const most = 20
	var mu sync.Mutex
	warned := sets.New[string]()
	issuers.Subscribe(func(issuer *fleet.Issuer) {
		c := issuer.Config()
		mu.Lock()
		defer mu.Unlock()
		for _, host := range c.JWKSHostnames() {
			ordered := p.acme != nil && certificates.CanOrder(host) && !slices.Contains(c.ObjectHosts, host)
			if issuer.Active() && warned.Len() < most && !warned.Has(host) && !ordered && !p.files.Covers(host) {
				warned.Insert(host)
				logger.Warn("no certificate covers the host of a jwks_uri, so relying parties can't fetch the keys unless something else serves that host", "host", host)
			}
		}
	})
}

// loadFiles returns the default certificate first.
func (t *tlsFlags) loadFiles() (certificates.Set, error) {
	switch given := t.cert != "" || t.key != "" || len(t.sni) > 0 || t.acme.CacheDir != ""; {
	case given && t.insecureHTTP:
		return nil, errors.New("--insecure-http: can't be used with a certificate or with ACME; keep one of them")
	case !given && !t.insecureHTTP:
		return nil, errors.New("--tls-cert-file: is required, with --tls-private-key-file; on a public host you can use --acme-cache-dir, behind a TLS terminator --insecure-http, and to try things out, --dev")
	}
	var set certificates.Set
	var errs []error
	switch {
	case t.cert != "" && t.key != "":
		certificate, err := certificates.Load(certificates.Files{Cert: t.cert, Key: t.key})
		set = append(set, certificate)
		errs = append(errs, usage.FlagError("tls-cert-file, --tls-private-key-file", err))
	case t.cert != "" || t.key != "":
		errs = append(errs, errors.New("--tls-cert-file, --tls-private-key-file: only one is given; give both"))
	}
	for _, value := range t.sni {
		certificate, err := loadSNI(value)
		set = append(set, certificate)
		errs = append(errs, usage.FlagError("tls-sni-cert-key", err))
	}
	return set, errors.Join(errs...)
}

// loadSNI takes kube-apiserver's form of the flag.
func loadSNI(value string) (*certificates.Certificate, error) {
	var files certificates.Files
	paths := value
	// A colon before a path is that of a Windows drive.
	if i := strings.LastIndex(value, ":"); i >= 0 && !strings.ContainsAny(value[i:], `/\`) {
		paths = value[:i]
		files.Names = strings.FieldsFunc(value[i+1:], func(r rune) bool { return r == ',' || r == ' ' })
	}
	pair := strings.Split(paths, ",")
	if len(pair) != 2 {
		return nil, fmt.Errorf("%q is not CERT,KEY or CERT,KEY:NAME,...; write it as tls.crt,tls.key:oidc.example.com", value)
	}
	files.Cert = strings.TrimSpace(pair[0])
	files.Key = strings.TrimSpace(pair[1])
	return certificates.Load(files)
}
