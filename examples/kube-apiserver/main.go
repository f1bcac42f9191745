// Command kube-apiserver is Kubernetes' API server with issuer-discovery's handler mounted over the
// server's own validating keys. With --feature-gates=ServiceAccountIssuerDiscovery=false it is the
// stock server.
//
// Unlike the stock server, it has a document for every --service-account-issuer, answers HEAD, sends an ETag and a max-age of 300,
// and exits 2 for an issuer that isn't https. It keeps an external signer's key IDs, and leaves out the keys that the signer
// excludes from discovery.
//
// discovery.go is the part to learn from. This file only takes the stock start-up apart, so that
// there is a moment between configuring the server and building it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	_ "time/tzdata" // CronJobs name time zones.

	"github.com/spf13/cobra"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/flagz"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // The stock server's client metrics.
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/component-base/version/verflag"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery/mount"
)

const name = "kube-apiserver"

var errMount = errors.New("the discovery documents can't be served")

func main() {
	err := mount.AddFeatureGate(utilfeature.DefaultMutableFeatureGate)
	if err == nil {
		err = cli.RunNoErrOutput(newCommand())
	}
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "error:", err)
	if errors.Is(err, errMount) {
		os.Exit(2)
	}
	os.Exit(1)
}

type server struct {
	options *options.ServerRunOptions
	public  bool
}

func newCommand() *cobra.Command {
	s := &server{options: options.NewServerRunOptions()}
	cmd := &cobra.Command{
		Use:          name,
		Long:         "The Kubernetes API server, with issuer-discovery serving its OIDC discovery documents.",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		// --feature-gates takes effect here, and logging is set up from it.
		PersistentPreRunE: func(*cobra.Command, []string) error {
			return s.options.GenericServerRunOptions.ComponentGlobalsRegistry.Set()
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			verflag.PrintAndExitIfRequested()
			if err := logsapi.ValidateAndApply(s.options.Logs, utilfeature.DefaultFeatureGate); err != nil {
				return err
			}
			cliflag.PrintFlags(cmd.Flags())
			return s.run(genericapiserver.SetupSignalContext())
		},
	}

	sections := s.options.Flags()
	sections.FlagSet("issuer discovery").BoolVar(&s.public, "service-account-issuer-discovery-public", false,
		"Let everyone read the discovery document and the JWKS, even with anonymous authentication off. No other path is opened.")
	global := sections.FlagSet("global")
	verflag.AddFlags(global)
	globalflag.AddGlobalFlags(global, name, logs.SkipLoggingConfigurationFlags())
	for _, section := range sections.Order {
		cmd.Flags().AddFlagSet(sections.FlagSet(section))
	}
	cliflag.SetUsageAndHelpFunc(cmd, sections, 0)
	s.options.Flagz = flagz.NamedFlagSetsReader{FlagSets: sections}
	return cmd
}

func (s *server) run(ctx context.Context) error {
	config, err := s.configure(ctx)
	if err != nil {
		return err
	}
	// Completing works out the external address, in place. No handler chain is built yet.
	completed, err := config.Complete()
	if err != nil {
		return err
	}
	if err := mountDiscovery(config, s.public); err != nil {
		const fix = "Correct the --service-account-* flags, or set --feature-gates=ServiceAccountIssuerDiscovery=false"
		return fmt.Errorf("%w: %w\n%s", errMount, err, fix)
	}
	chain, err := app.CreateServerChain(completed)
	if err != nil {
		return err
	}
	prepared, err := chain.PrepareRun()
	if err != nil {
		return err
	}
	return prepared.Run(ctx)
}

func (s *server) configure(ctx context.Context) (*app.Config, error) {
	// The server's own clients would log the warnings that it sends them.
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	completed, err := s.options.Complete(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return nil, err
	}
	utilfeature.DefaultMutableFeatureGate.AddMetrics()
	s.options.GenericServerRunOptions.ComponentGlobalsRegistry.AddMetrics()
	completed.InformerName, err = cache.NewInformerName(name)
	if err != nil {
		return nil, err
	}
	return app.NewConfig(completed)
}
