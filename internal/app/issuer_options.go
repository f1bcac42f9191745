package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
)

// IssuerOptions describe one issuer, in place of an entry of --config.
type IssuerOptions struct {
	URLs            []string
	JWKSURI         string
	ExternalAddress string
	KeyRetention    time.Duration
	// ExtraMetadata has NAME=VALUE pairs.
	ExtraMetadata []string

	KeyFiles      []string
	FromAPIServer bool
	JWKSURLs      []string
	// JWKSCAFiles has no file, one for all JWKSURLs, or one for each.
	JWKSCAFiles []string
}

// refuseIssuerFlags is for --config. It names the field of the file that takes the place of each flag given.
func (o *FleetOptions) refuseIssuerFlags() error {
	var errs []error
	for _, replaced := range []struct{ flag, field string }{
		{"service-account-issuer", "url"},
		{"service-account-jwks-uri", "jwksURI"},
		{"external-address", "jwksURI"},
		{"service-account-key-file", "sources[].file"},
		{"from-apiserver", "sources[].apiserver"},
		{"from-jwks-url", "sources[].jwks"},
		{"jwks-certificate-authority", "sources[].jwks.certificateAuthority"},
		{"key-retention", "keyRetention"},
		{"extra-metadata", "extraMetadata"},
	} {
		if o.Given.Has(replaced.flag) {
			errs = append(errs, fmt.Errorf("--%s: can't be used with --config; set %s for each issuer in the file", replaced.flag, replaced.field))
		}
	}
	return errors.Join(errs...)
}

// withoutSources returns the issuer even with an error. Its URLs are yet to be checked.
func (o *IssuerOptions) withoutSources() (*config.Issuer, error) {
	metadata, err := parseMetadata(o.ExtraMetadata)
	issuer := &config.Issuer{
		URLs:            issuerurl.Addresses(o.URLs),
		JWKSURI:         o.JWKSURI,
		ExternalAddress: o.ExternalAddress,
		KeyRetention:    o.KeyRetention,
		ExtraMetadata:   metadata,
		AnyHost:         true,
	}
	return issuer, errors.Join(usage.NotNegative("key-retention", o.KeyRetention), usage.FlagError("extra-metadata", err))
}

// loadFlagIssuer checks the issuer's URLs, and gives it its sources: the key files, then the cluster, then the JWKS URLs.
func (o *FleetOptions) loadFlagIssuer(plan *fleetPlan, clusterUse string) error {
	issuer := plan.providers.flagIssuer
	issuer.Sources = o.Issuer.sources()
	errs := []error{o.checkURLs(issuer), o.checkSources(issuer.Sources)}
	errs = append(errs, o.findCluster(plan, clusterUse))
	if o.Issuer.FromAPIServer && plan.cluster != nil {
		accepted := issuerurl.Strings(issuer.AcceptedIssuers())
		mirror, err := apiserver.NewSource(plan.cluster, apiserver.Config{Issuers: accepted, Thorough: plan.config.Provider.Once})
		errs = append(errs, usage.FlagError("from-apiserver", err))
		issuer.Sources = slices.Insert(issuer.Sources, len(o.Issuer.KeyFiles), config.Source{Prebuilt: mirror})
	}
	return errors.Join(errs...)
}

// sources leaves out the cluster.
func (o *IssuerOptions) sources() []config.Source {
	var sources []config.Source
	for _, path := range o.KeyFiles {
		sources = append(sources, config.Source{File: path})
	}
	for i, url := range o.JWKSURLs {
		remote := &config.JWKS{URL: url}
		if len(o.JWKSCAFiles) > 0 {
			remote.CertificateAuthority = o.JWKSCAFiles[min(i, len(o.JWKSCAFiles)-1)]
		}
		sources = append(sources, config.Source{JWKS: remote})
	}
	return sources
}

func (o *FleetOptions) checkURLs(issuer *config.Issuer) error {
	urls := issuerurl.Strings(issuer.URLs)
	var invalid error
	for _, url := range urls {
		invalid = errors.Join(invalid, issuerurl.Check(url))
	}
	if invalid == nil {
		invalid = render.Check(render.Description{Issuers: urls})
	}
	errs := []error{usage.FlagError("service-account-issuer", invalid)}
	if len(issuer.URLs) == 0 && !o.Issuer.FromAPIServer && o.namesSource() {
		errs = append(errs, errors.New("--service-account-issuer: is required unless a cluster is mirrored; "+
			"give the same URL as kube-apiserver has"))
	}
	errs = append(errs,
		usage.FlagError("service-account-issuer", config.CheckURLCount(issuer.URLs)),
		usage.FlagError("service-account-jwks-uri", render.Check(render.Description{JWKSURI: issuer.JWKSURI})),
		usage.FlagError("external-address", render.Check(render.Description{ExternalAddress: issuer.ExternalAddress})),
		usage.FlagError("extra-metadata", render.CheckSize(issuer.Documents())),
	)
	return errors.Join(errs...)
}

func (o *FleetOptions) checkSources(sources []config.Source) error {
	var errs []error
	for _, path := range o.Issuer.KeyFiles {
		if err := o.checkKeyFile(path); err != nil {
			errs = append(errs, usage.FlagError("service-account-key-file", unusableFile{err}))
		}
	}
	for _, url := range o.Issuer.JWKSURLs {
		errs = append(errs, usage.FlagError("from-jwks-url", issuerurl.CheckDocument(url)))
	}
	for _, path := range o.Issuer.JWKSCAFiles {
		if err := o.checkCAFile(path); err != nil {
			errs = append(errs, usage.FlagError("jwks-certificate-authority", unusableFile{err}))
		}
	}
	errs = append(errs, o.Issuer.checkCACount())
	errs = append(errs, usage.FlagError("service-account-key-file, --from-jwks-url", config.CheckSources(sources)))
	if !o.namesSource() {
		errs = append(errs, errors.New("no source of keys is named; "+
			"give --service-account-key-file, --from-apiserver, --from-jwks-url or --config"))
	}
	return errors.Join(errs...)
}

func (o *FleetOptions) checkKeyFile(path string) error {
	if o.skipFiles {
		return nil
	}
	if _, err := os.Stat(path); err != nil && strings.ContainsAny(path, "*?,") {
		return input.FileError(path, errors.New("is a pattern or a list; repeat the flag for each file"))
	}
	// Whether a store remembers the file's keys isn't known until the fleet starts.
	if o.hasStore() && !o.validateOnly && !input.IsSecret(path) {
		return nil
	}
	_, err := jwks.File(path).Read(context.Background(), jwks.Set{})
	return err
}

func (o *FleetOptions) checkCAFile(path string) error {
	if o.skipFiles {
		return nil
	}
	_, err := input.ReadCertPool(path)
	return err
}

func (o *IssuerOptions) checkCACount() error {
	cas := len(o.JWKSCAFiles)
	urls := len(o.JWKSURLs)
	oneForAll := cas == 1 && urls > 0
	if cas == 0 || oneForAll || cas == urls {
		return nil
	}
	return fmt.Errorf("--jwks-certificate-authority: given %d times for %d --from-jwks-url; give one for all URLs, or one for each", cas, urls)
}

// parseMetadata takes a value that isn't JSON as a string, unless it starts like JSON: a list whose quotes
// the shell has eaten must not be published as text.
func parseMetadata(pairs []string) (map[string]json.RawMessage, error) {
	metadata := map[string]json.RawMessage{}
	var errs []error
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		encoded := json.RawMessage(value)
		if !json.Valid(encoded) {
			encoded, _ = json.Marshal(value)
		}
		switch {
		case !ok || name != strings.TrimSpace(name):
			errs = append(errs, fmt.Errorf("%q is not NAME=VALUE; write it so, with no space around the =", pair))
		case !json.Valid([]byte(value)) && strings.IndexAny(strings.TrimSpace(value), `[{"`) == 0:
			errs = append(errs, fmt.Errorf(`%q starts like JSON but isn't; quote it for the shell, as in 'claims_supported=["sub"]'`, pair))
		case metadata[name] != nil && !slices.Equal(metadata[name], encoded):
			errs = append(errs, fmt.Errorf("%q is given twice; keep one", name))
		default:
			metadata[name] = encoded
		}
	}
	errs = append(errs, config.CheckExtraMetadata(metadata))
	return metadata, errors.Join(errs...)
}
