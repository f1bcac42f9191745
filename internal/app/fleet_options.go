package app

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

const shortestRefreshInterval = 10 * time.Millisecond

// FleetOptions say which issuers a command has, and where it remembers their keys. serve, publish and validate share them.
type FleetOptions struct {
	// ConfigFile describes many issuers. Without it, Issuer describes one.
	ConfigFile string
	Issuer     IssuerOptions

	RevokedKeysFiles []string
	RefreshInterval  time.Duration
	CacheMaxAge      time.Duration
	RemovalDelay     time.Duration
	StateDir         string
	StateNamespace   string
	Cluster          ClusterOptions

	// Given covers all of the command's flags.
	Given GivenFlags

	// validateOnly is for a command that starts no fleet. It reads no store, and may run where the cluster isn't at hand.
	validateOnly bool
	// skipFiles has the options checked without the files that they name.
	skipFiles bool
}

// fleetPlan is what FleetOptions come to once their files have been read. newPlan begins it, and loadIssuers finishes it.
type fleetPlan struct {
	config    fleet.Config
	providers providers
	// cluster is that of --kubeconfig. It is nil if nothing has a use for it.
	cluster *rest.Config
}

// unusableFile marks a mistake in a key file, a CA file, a kubeconfig or a revocation list. publish revokes what it can even so.
type unusableFile struct{ error }

// mirrorByDefault has the cluster mirrored if no source is named, and --from-apiserver=false doesn't forbid it.
func (o *FleetOptions) mirrorByDefault() {
	if !o.namesSource() && !o.Given.Has("from-apiserver") {
		o.Issuer.FromAPIServer = true
	}
}

func (o *FleetOptions) namesSource() bool {
	return o.ConfigFile != "" || o.Issuer.FromAPIServer || len(o.Issuer.KeyFiles) > 0 || len(o.Issuer.JWKSURLs) > 0
}

func (o *FleetOptions) hasStore() bool { return o.StateDir != "" || o.StateNamespace != "" }

// newPlan checks all but the issuers' URLs and sources, and the cluster. It returns a plan even with an error.
func (o *FleetOptions) newPlan(logger *slog.Logger) (*fleetPlan, error) {
	plan := &fleetPlan{
		config: fleet.Config{
			RefreshInterval: o.RefreshInterval,
			MaxAge:          cmp.Or(o.CacheMaxAge, -1), // To the handler, zero would mean its default.
			RemovalDelay:    o.RemovalDelay,
			Logger:          logger,
		},
		providers: providers{objectCluster: o.Cluster, logger: logger},
	}
	errs := []error{o.checkDurations()}
	if input.IsSecret(o.StateDir) {
		errs = append(errs, errors.New("--state-dir: the value is a token or a key; give a directory"))
	} else if o.StateDir != "" {
		plan.config.Stores = append(plan.config.Stores, state.Directory(o.StateDir))
	}
	if o.StateNamespace != "" {
		errs = append(errs, usage.FlagError("state-namespace", config.CheckNamespace(o.StateNamespace)))
	}
	if o.ConfigFile == "" {
		issuer, err := o.Issuer.withoutSources()
		errs = append(errs, err)
		plan.providers.flagIssuer = issuer
		plan.providers.list.Issuers = []*config.Issuer{issuer}
	}
	errs = append(errs, o.loadRevocations(&plan.providers))
	return plan, errors.Join(errs...)
}

func (o *FleetOptions) checkDurations() error {
	errs := []error{usage.NotNegative("cache-max-age", o.CacheMaxAge), usage.NotNegative("removal-delay", o.RemovalDelay)}
	if o.ConfigFile == "" && o.Given.Has("removal-delay") {
		errs = append(errs, errors.New("--removal-delay: has no effect without --config; remove it"))
	}
	if o.RefreshInterval < shortestRefreshInterval {
		errs = append(errs, fmt.Errorf("--refresh-interval: %s is too short; give %s or more", o.RefreshInterval, shortestRefreshInterval))
	}
	return errors.Join(errs...)
}

func (o *FleetOptions) loadRevocations(p *providers) error {
	paths := sets.List(sets.New(o.RevokedKeysFiles...).Delete(""))
	if len(paths) == 0 || o.skipFiles {
		return nil
	}
	p.revokedFiles = &files.Revocations{Paths: paths, Interval: o.RefreshInterval, Logger: p.logger}
	revoked, err := p.revokedFiles.Load()
	p.revoked = revoked
	var errs []error
	for _, cause := range usage.Causes(err) {
		errs = append(errs, usage.FlagError("revoked-keys-file", unusableFile{cause}))
	}
	return errors.Join(errs...)
}

// loadIssuers adds the issuers and the cluster to a plan, and connects to nothing. It returns the entries of any --config.
// Mistakes in those are in the plan's list, not in the error.
//
// rule is the command's own check of each entry, or nil. clusterUse says what the command itself needs the cluster for, if anything.
func (o *FleetOptions) loadIssuers(plan *fleetPlan, rule config.Rule, clusterUse string) ([]config.Entry, error) {
	if o.ConfigFile == "" {
		return nil, o.loadFlagIssuer(plan, clusterUse)
	}
	errs := []error{o.refuseIssuerFlags()}
	path, err := filepath.Abs(o.ConfigFile)
	errs = append(errs, err)
	plan.config.Provider.File = path

	file := &files.Configuration{Path: o.ConfigFile, Rule: rule, Interval: o.RefreshInterval, Logger: plan.config.Logger}
	list, entries := file.Load()
	plan.providers.configFile = file
	plan.providers.list = list

	hasTemplates := slices.ContainsFunc(entries, func(e config.Entry) bool { return isTemplate(e.Issuer) })
	if hasTemplates && (!o.validateOnly || o.Cluster.IsSet()) {
		clusterUse = "issuerTemplates"
	}
	errs = append(errs, o.findCluster(plan, clusterUse))
	return entries, errors.Join(errs...)
}

// findCluster looks for the cluster if anything has a use for it, and opens the store of --state-namespace there.
func (o *FleetOptions) findCluster(plan *fleetPlan, clusterUse string) error {
	var uses []string
	if clusterUse != "" {
		uses = append(uses, clusterUse)
	}
	if o.Issuer.FromAPIServer && o.ConfigFile == "" {
		uses = append(uses, "--from-apiserver (or name another source, such as --service-account-key-file)")
	}
	if o.StateNamespace != "" {
		uses = append(uses, "--state-namespace")
	}
	unused := len(uses) == 0 && o.Cluster.IsSet()
	switch {
	case unused && o.ConfigFile != "":
		return errors.New("--kubeconfig, --context: with --config only --state-namespace and issuerTemplates use them; " +
			"set sources[].apiserver for each issuer in the file, or leave them out")
	case unused:
		return errors.New("--kubeconfig, --context: nothing here uses a cluster; add --from-apiserver to mirror it, or leave them out")
	case len(uses) == 0 || o.skipFiles:
		return nil
	}

	cluster, err := o.Cluster.Find()
	if err != nil {
		// publish goes on to take revoked keys out of its copies, which reads no cluster.
		plan.cluster = &rest.Config{Host: "https://cluster.invalid"}
		return unusableFile{fmt.Errorf("%w\na cluster is needed for:\n  %s", err, strings.Join(uses, "\n  "))}
	}
	plan.cluster = cluster
	if o.StateNamespace == "" {
		return nil
	}
	store, err := state.ConfigMaps(cluster, o.StateNamespace)
	plan.config.Stores = append(plan.config.Stores, store)
	return usage.FlagError("state-namespace", err)
}
