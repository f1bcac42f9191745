package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
)

const shortestRefreshInterval = 10 * time.Millisecond

// issuerFlags say what serve and publish make documents of.
type issuerFlags struct {
	// perIssuer are the flags that --config takes the place of.
	perIssuer *pflag.FlagSet
	all       *pflag.FlagSet

	issuer        config.Issuer
	keyFiles      []string
	fromAPIServer bool
	jwksURLs      []string
	jwksCAs       []string
	extraMetadata []string

	configFile       string
	revokedKeysFiles []string
	refreshInterval  time.Duration
	cacheMaxAge      time.Duration
	removalDelay     time.Duration
	stateDir         string
	stateNamespace   string
	cluster          clusterFlags

	// skipFiles has the description checked without the files that it names.
	skipFiles bool
	// skipState has a key file checked as if no store remembered its keys.
	skipState bool
}

func (o *issuerFlags) add(flags *pflag.FlagSet) {
	one := pflag.NewFlagSet("", pflag.ContinueOnError)
	one.SortFlags = false
	flags.SortFlags = false
	one.StringArrayVar(&o.issuer.URLs, "service-account-issuer", nil, "issuer `URL`, exactly as tokens carry it; repeatable. Without it, the mirrored cluster's is adopted")
	one.StringVar(&o.issuer.JWKSURI, "service-account-jwks-uri", "", "`URL` to advertise as jwks_uri")
	one.StringVar(&o.issuer.ExternalAddress, "external-address", "", "`HOST[:PORT]` to build jwks_uri on, in place of the issuer")
	one.StringArrayVar(&o.keyFiles, "service-account-key-file", nil, "`FILE` of keys in PEM, DER or JWK form, reloaded live; repeatable")
	one.BoolVar(&o.fromAPIServer, "from-apiserver", false, "mirror the cluster's keys; for serve, the default when no source is named")
	one.StringArrayVar(&o.jwksURLs, "from-jwks-url", nil, "https `URL` of a JWKS to follow; repeatable")
	one.StringArrayVar(&o.jwksCAs, "jwks-certificate-authority", nil, "`FILE` of CAs for --from-jwks-url: one for all URLs, or one for each")
	one.DurationVar(&o.issuer.KeyRetention, "key-retention", 0, "how long a key that no source lists stays published")
	one.StringArrayVar(&o.extraMetadata, "extra-metadata", nil, "`NAME=VALUE` to add to the discovery document, as JSON or a plain string; repeatable")
	flags.AddFlagSet(one)
	o.perIssuer = one

	flags.StringVar(&o.configFile, "config", "", "`FILE` of many issuers, in place of the flags above, reloaded live")
	flags.DurationVar(&o.removalDelay, "removal-delay", time.Hour,
		"with --config, how long after an edit removes an issuer its keys are replaced by an empty set")
	o.all = flags
	flags.StringArrayVar(&o.revokedKeysFiles, "revoked-keys-file", nil, "`FILE` of key IDs to withdraw from every issuer, one a line, reloaded live; repeatable")
	flags.DurationVar(&o.refreshInterval, "refresh-interval", 10*time.Second, "how often sources are read again")
	flags.DurationVar(&o.cacheMaxAge, "cache-max-age", 5*time.Minute, "how long relying parties may cache the documents")
	flags.StringVar(&o.stateDir, "state-dir", "", "`DIR` in which to remember keys and revocations across restarts")
	flags.StringVar(&o.stateNamespace, "state-namespace", "", "`NAMESPACE` in whose ConfigMaps replicas remember keys and revocations together")
	o.cluster.add(flags, "kubeconfig `FILE`, or a list of them; by default KUBECONFIG, the pod's account, then ~/.kube/config")
}

// mirrorByDefault is for serve, which mirrors the cluster when no source is named.
func (o *issuerFlags) mirrorByDefault() {
	o.fromAPIServer = o.fromAPIServer || !o.namesSource() && !o.perIssuer.Changed("from-apiserver")
}

func (o *issuerFlags) hasStore() bool { return o.stateDir != "" || o.stateNamespace != "" }

func (o *issuerFlags) namesSource() bool {
	return o.configFile != "" || o.fromAPIServer || len(o.keyFiles)+len(o.jwksURLs) > 0
}

// describe checks the flags and the files that they name, and adds the issuers to a plan that describeCommon
// has begun. It connects to nothing. If the command has a use of its own for the cluster, clusterUse says which.
func (o *issuerFlags) describe(plan *fleetPlan, command string, rule config.Rule, clusterUse string) (entries []config.Entry, _ error) {
	plan.Provider.Command = command
	if o.configFile == "" {
		var err error
		o.issuer.Sources, err = o.sources()
		return nil, errors.Join(o.checkURLs(), err, o.findCluster(plan, clusterUse))
	}
	var errs []error
	o.perIssuer.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			errs = append(errs, fmt.Errorf("--%s: can't be used with --config; set %s for each issuer in the file", flag.Name, entryFields[flag.Name]))
		}
	})
	path, err := filepath.Abs(o.configFile)
	plan.Provider.File = path
	plan.file = &files.Configuration{Path: o.configFile, Rule: rule, Interval: o.refreshInterval, Logger: plan.Logger}
	plan.list, entries = plan.file.Load()
	plan.connect = o.cluster.watchClient
	// validate may run where the cluster isn't at hand.
	if slices.ContainsFunc(entries, func(e config.Entry) bool { return e.Objects != nil }) && (command != "" || o.cluster != clusterFlags{}) {
		clusterUse = "issuerTemplates"
	}
	return entries, errors.Join(append(errs, err, o.findCluster(plan, clusterUse))...)
}

// entryFields are what takes the place of each flag in the configuration file.
var entryFields = map[string]string{
	"service-account-issuer": "url", "service-account-jwks-uri": "jwksURI", "external-address": "jwksURI",
	"service-account-key-file": "sources[].file", "from-apiserver": "sources[].apiserver", "from-jwks-url": "sources[].jwks",
	"jwks-certificate-authority": "sources[].jwks.certificateAuthority", "key-retention": "keyRetention", "extra-metadata": "extraMetadata",
}

// describeCommon leaves out the issuer's URLs and sources, and the cluster.
func (o *issuerFlags) describeCommon(logger *slog.Logger) (fleetPlan, error) {
	plan := fleetPlan{Config: fleet.Config{RefreshInterval: o.refreshInterval, MaxAge: cmp.Or(o.cacheMaxAge, -1), Logger: logger}}
	plan.RemovalDelay = o.removalDelay
	errs := []error{usage.NotNegative("cache-max-age", o.cacheMaxAge), usage.NotNegative("removal-delay", o.removalDelay)}
	if o.configFile == "" && o.all.Changed("removal-delay") {
		errs = append(errs, errors.New("--removal-delay: has no effect without --config; remove it"))
	}
	if o.refreshInterval < shortestRefreshInterval {
		errs = append(errs, fmt.Errorf("--refresh-interval: %s is too short; give %s or more", o.refreshInterval, shortestRefreshInterval))
	}
	if input.IsSecret(o.stateDir) {
		errs = append(errs, errors.New("--state-dir: the value is a token or a key; give a directory"))
	} else if o.stateDir != "" {
		plan.Stores = append(plan.Stores, state.Directory(o.stateDir))
	}
	if o.stateNamespace != "" {
		errs = append(errs, usage.FlagError("state-namespace", config.CheckNamespace(o.stateNamespace)))
	}
	var err error
	if o.configFile == "" {
		o.issuer.ExtraMetadata, err = parseMetadata(o.extraMetadata)
		o.issuer.AnyHost = true
		plan.list.Issuers = []*config.Issuer{&o.issuer}
		errs = append(errs, usage.NotNegative("key-retention", o.issuer.KeyRetention), usage.FlagError("extra-metadata", err))
	}
	if paths := slices.DeleteFunc(record.Union(o.revokedKeysFiles), func(path string) bool { return path == "" }); len(paths) > 0 && !o.skipFiles {
		plan.revokedFiles = &files.Revocations{Paths: paths, Interval: o.refreshInterval, Logger: logger}
		plan.revoked, err = plan.revokedFiles.Load()
		for _, cause := range usage.Causes(err) {
			errs = append(errs, usage.FlagError("revoked-keys-file", unusableFile{cause}))
		}
	}
	return plan, errors.Join(errs...)
}

func (o *issuerFlags) checkURLs() error {
	issuer := &o.issuer
	var invalid error
	for _, url := range issuer.URLs {
		invalid = errors.Join(invalid, issuerurl.Check(url))
	}
	errs := []error{usage.FlagError("service-account-issuer", cmp.Or(invalid, render.Check(render.Description{Issuers: issuer.URLs})))}
	if len(issuer.URLs) == 0 && !o.fromAPIServer && o.namesSource() {
		errs = append(errs, errors.New("--service-account-issuer: is required unless a cluster is mirrored; give the same URL as kube-apiserver has"))
	}
	errs = append(errs,
		usage.FlagError("service-account-issuer", config.CheckURLCount(issuer.URLs)),
		usage.FlagError("service-account-jwks-uri", render.Check(render.Description{JWKSURI: issuer.JWKSURI})),
		usage.FlagError("external-address", render.Check(render.Description{ExternalAddress: issuer.ExternalAddress})),
		usage.FlagError("extra-metadata", render.CheckSize(issuer.Documents())),
	)
	return errors.Join(errs...)
}

func (o *issuerFlags) sources() ([]config.Source, error) {
	var sources []config.Source
	var errs []error
	for _, path := range o.keyFiles {
		sources = append(sources, config.Source{File: path})
		if err := o.checkKeyFile(path); err != nil {
			errs = append(errs, usage.FlagError("service-account-key-file", unusableFile{err}))
		}
	}
	for i, url := range o.jwksURLs {
		remote := &config.JWKS{URL: url}
		if len(o.jwksCAs) > 0 {
			remote.CertificateAuthority = o.jwksCAs[min(i, len(o.jwksCAs)-1)]
		}
		sources = append(sources, config.Source{JWKS: remote})
		errs = append(errs, usage.FlagError("from-jwks-url", issuerurl.CheckDocument(url)))
	}
	for _, path := range o.jwksCAs {
		if _, err := input.ReadCertPool(path); err != nil && !o.skipFiles {
			errs = append(errs, usage.FlagError("jwks-certificate-authority", unusableFile{err}))
		}
	}
	if cas, urls := len(o.jwksCAs), len(o.jwksURLs); cas > urls || cas > 1 && cas < urls {
		errs = append(errs, fmt.Errorf("--jwks-certificate-authority: given %d times for %d --from-jwks-url; give one for all URLs, or one for each", cas, urls))
	}
	errs = append(errs, usage.FlagError("service-account-key-file, --from-jwks-url", config.CheckSources(sources)))
	if !o.namesSource() {
		errs = append(errs, errors.New("no source of keys is named; give --service-account-key-file, --from-apiserver, --from-jwks-url or --config"))
	}
	return sources, errors.Join(errs...)
}

// unusableFile marks a mistake in a key file, a CA file, a kubeconfig or a revocation list. publish revokes what it can even so.
type unusableFile struct{ error }

func (o *issuerFlags) checkKeyFile(path string) error {
	if o.skipFiles {
		return nil
	}
	if _, err := os.Stat(path); err != nil && strings.ContainsAny(path, "*?,") {
		return input.FileError(path, errors.New("is a pattern or a list; repeat the flag for each file"))
	}
	// Whether a store remembers the file's keys isn't known until the fleet starts.
	if o.hasStore() && !o.skipState && !input.IsSecret(path) {
		return nil
	}
	_, err := jwks.File(path).Read(context.Background(), jwks.Set{})
	return err
}

// findCluster looks for the cluster if anything has a use for it.
func (o *issuerFlags) findCluster(plan *fleetPlan, clusterUse string) error {
	var uses []string
	if clusterUse != "" {
		uses = append(uses, clusterUse)
	}
	mirrors := o.fromAPIServer && o.configFile == ""
	if mirrors {
		uses = append(uses, "--from-apiserver (or name another source, such as --service-account-key-file)")
	}
	if o.stateNamespace != "" {
		uses = append(uses, "--state-namespace")
	}
	switch unused := len(uses) == 0 && o.cluster != (clusterFlags{}); {
	case unused && o.configFile != "":
		return errors.New("--kubeconfig, --context: with --config only --state-namespace and issuerTemplates use them; set sources[].apiserver for each issuer in the file, or leave them out")
	case unused:
		return errors.New("--kubeconfig, --context: nothing here uses a cluster; add --from-apiserver to mirror it, or leave them out")
	case len(uses) == 0 || o.skipFiles:
		return nil
	}
	var err, mirrorErr error
	plan.cluster, err = kube.Find(kube.Options{Kubeconfig: o.cluster.kubeconfig, Context: o.cluster.context})
	if err != nil {
		// Revoked keys can still be taken out of a copy, which reads no cluster.
		plan.cluster = &rest.Config{Host: "https://cluster.invalid"}
		err = unusableFile{fmt.Errorf("%w\na cluster is needed for:\n  %s", err, strings.Join(uses, "\n  "))}
	} else if o.stateNamespace != "" {
		store, storeErr := state.ConfigMaps(plan.cluster, o.stateNamespace)
		plan.Stores = append(plan.Stores, store)
		err = usage.FlagError("state-namespace", storeErr)
	}
	if mirrors {
		var mirror jwks.Source
		mirror, mirrorErr = apiserver.NewSource(plan.cluster, apiserver.Config{Issuers: o.issuer.URLs, Thorough: plan.Provider.Once})
		o.issuer.Sources = slices.Insert(o.issuer.Sources, len(o.keyFiles), config.Source{Prebuilt: mirror})
	}
	return errors.Join(err, usage.FlagError("from-apiserver", mirrorErr))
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
	return metadata, errors.Join(append(errs, config.CheckExtraMetadata(metadata))...)
}
