package app

import (
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/mail"
	"slices"
	"strings"

	"golang.org/x/crypto/acme"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/server/certificates"
)

// TLSOptions say how the listeners of the documents and the reviews are secured.
type TLSOptions struct {
	CertFile string
	KeyFile  string
	// SNICertKeys each have the form CERT,KEY[:NAME,...].
	SNICertKeys  []string
	ACME         ACMEOptions
	InsecureHTTP bool
}

// ACMEOptions have certificates ordered from a CA, if CacheDir is set.
type ACMEOptions struct {
	CacheDir     string
	AcceptTerms  bool
	Email        string
	DirectoryURL string
	CAFile       string
	EABKeyID     string
	EABKeyFile   string
}

// tlsPlan has a server's certificates. With plain HTTP it is empty.
type tlsPlan struct {
	files certificates.Set
	// acme is nil without --acme-cache-dir.
	acme *certificates.ACME
}

func (p tlsPlan) enabled() bool { return len(p.files) > 0 || p.acme != nil }

func (p tlsPlan) leaves() []*x509.Certificate {
	if p.acme == nil {
		return p.files.Leaves()
	}
	return append(p.files.Leaves(), p.acme.Leaves()...)
}

func (p tlsPlan) problems() []error {
	if p.acme == nil {
		return p.files.Problems()
	}
	return append(p.files.Problems(), p.acme.Problems()...)
}

func (o *TLSOptions) load(given GivenFlags, list config.List, logger *slog.Logger) (tlsPlan, error) {
	fromFiles, filesErr := o.loadFiles()
	if o.ACME.CacheDir == "" {
		return tlsPlan{files: fromFiles}, errors.Join(filesErr, refuseACMEFlags(given))
	}
	acmeConfig, acmeErr := o.ACME.load(list)
	if err := errors.Join(filesErr, acmeErr); err != nil {
		return tlsPlan{}, err
	}
	acmeConfig.Files = fromFiles
	acmeConfig.Logger = logger
	fromCA, err := certificates.NewACME(acmeConfig)
	return tlsPlan{files: fromFiles, acme: fromCA}, usage.FlagError("acme-cache-dir", err)
}

// loadFiles returns the default certificate first.
func (o *TLSOptions) loadFiles() (certificates.Set, error) {
	hasCertificate := o.CertFile != "" || o.KeyFile != "" || len(o.SNICertKeys) > 0 || o.ACME.CacheDir != ""
	switch {
	case hasCertificate && o.InsecureHTTP:
		return nil, errors.New("--insecure-http: can't be used with a certificate or with ACME; keep one of them")
	case !hasCertificate && !o.InsecureHTTP:
		return nil, errors.New("--tls-cert-file: is required, with --tls-private-key-file; " +
			"on a public host you can use --acme-cache-dir, behind a TLS terminator --insecure-http, and to try things out, --dev")
	}
	var set certificates.Set
	var errs []error
	switch {
	case o.CertFile != "" && o.KeyFile != "":
		certificate, err := certificates.Load(certificates.Files{Cert: o.CertFile, Key: o.KeyFile})
		set = append(set, certificate)
		errs = append(errs, usage.FlagError("tls-cert-file, --tls-private-key-file", err))
	case o.CertFile != "" || o.KeyFile != "":
		errs = append(errs, errors.New("--tls-cert-file, --tls-private-key-file: only one is given; give both"))
	}
	for _, value := range o.SNICertKeys {
		certificate, err := loadSNI(value)
		set = append(set, certificate)
		errs = append(errs, usage.FlagError("tls-sni-cert-key", err))
	}
	return set, errors.Join(errs...)
}

// loadSNI takes kube-apiserver's form of the flag.
func loadSNI(value string) (*certificates.Certificate, error) {
	var pair certificates.Files
	paths := value
	// A colon before a path is that of a Windows drive.
	if i := strings.LastIndex(value, ":"); i >= 0 && !strings.ContainsAny(value[i:], `/\`) {
		paths = value[:i]
		pair.Names = strings.FieldsFunc(value[i+1:], func(r rune) bool { return r == ',' || r == ' ' })
	}
	halves := strings.Split(paths, ",")
	if len(halves) != 2 {
		return nil, fmt.Errorf("%q is not CERT,KEY or CERT,KEY:NAME,...; write it as tls.crt,tls.key:oidc.example.com", value)
	}
	pair.Cert = strings.TrimSpace(halves[0])
	pair.Key = strings.TrimSpace(halves[1])
	return certificates.Load(pair)
}

func refuseACMEFlags(given GivenFlags) error {
	var errs []error
	for _, name := range given {
		if strings.HasPrefix(name, "acme-") {
			errs = append(errs, fmt.Errorf("--%s: ACME needs a directory in --acme-cache-dir; give one, or remove this flag", name))
		}
	}
	return errors.Join(errs...)
}

func (o *ACMEOptions) load(list config.List) (certificates.ACMEConfig, error) {
	var errs []error
	if input.IsSecret(o.CacheDir) {
		errs = append(errs, errors.New("--acme-cache-dir: the value is a token or a key; give a directory"))
	}
	if !o.AcceptTerms {
		errs = append(errs, errors.New("--acme-accept-terms: is required with --acme-cache-dir; "+
			"read the CA's terms of service, and add it if you agree"))
	}
	if o.Email != "" && !isPlainAddress(o.Email) {
		errs = append(errs, fmt.Errorf("--acme-email: %q is not one plain address; write it as ops@example.com", o.Email))
	}
	errs = append(errs, checkPublicHost(list))
	binding, err := o.loadBinding()
	errs = append(errs, err)
	roots, err := input.ReadCertPool(o.CAFile)
	errs = append(errs,
		usage.FlagError("acme-certificate-authority", err),
		usage.FlagError("acme-directory-url", issuerurl.CheckDocument(o.DirectoryURL)),
		usage.FlagError("acme-cache-dir", config.CheckPath(o.CacheDir)),
	)
	return certificates.ACMEConfig{
		DirectoryURL: o.DirectoryURL,
		Email:        o.Email,
		CacheDir:     o.CacheDir,
		Binding:      binding,
		Roots:        roots,
	}, errors.Join(errs...)
}

func isPlainAddress(email string) bool {
	parsed, err := mail.ParseAddress(email)
	return err == nil && parsed.Address == email
}

// checkPublicHost refuses the issuer of the flags if no CA could validate any of its hosts. The issuers of a file can
// gain a host later, and so can one that is adopted from a cluster.
func checkPublicHost(list config.List) error {
	if len(list.Issuers) != 1 {
		return nil
	}
	issuer := list.Issuers[0]
	hostsAreFixed := issuer.AnyHost && len(issuer.URLs) > 0
	if !hostsAreFixed || slices.ContainsFunc(issuer.Hostnames(), certificates.CanOrder) {
		return nil
	}
	return fmt.Errorf("--acme-cache-dir: none of %q is a public host name, which a CA could validate; use --tls-cert-file", issuer.Hostnames())
}

// loadBinding returns nil if there is none.
func (o *ACMEOptions) loadBinding() (*acme.ExternalAccountBinding, error) {
	switch {
	case o.EABKeyID == "" && o.EABKeyFile == "":
		return nil, nil
	case o.EABKeyID == "" || o.EABKeyFile == "":
		return nil, errors.New("--acme-eab-key-id, --acme-eab-hmac-key-file: only one is given; give both")
	}
	key, err := certificates.ReadHMACKey(o.EABKeyFile)
	return &acme.ExternalAccountBinding{KID: o.EABKeyID, Key: key}, usage.FlagError("acme-eab-hmac-key-file", err)
}
