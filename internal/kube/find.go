// Package kube finds the cluster to talk to. Call [Find], which makes no network call and runs no
// credential plugin, so its errors are errors of configuration. [NewClient] then sets client-go up for
// an apiserver that may answer badly.
package kube

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// Options say which cluster is wanted. The zero value takes the first that the environment offers.
type Options struct {
	// Kubeconfig is a file, or several in the platform's list separator. All must exist.
	Kubeconfig string
	// Context replaces the kubeconfig's current context. It rules out the pod's service account.
	Context string
}

// Find looks in Options.Kubeconfig, $KUBECONFIG, the pod's service account and ~/.kube/config, in
// that order. A place that is there but unusable is an error, since the next may be another cluster.
func Find(options Options) (*rest.Config, error) { return thisMachine().find(options) }

// InCluster returns the cluster that this pod runs in, with the pod's own credentials.
func InCluster() (*rest.Config, error) { return thisMachine().inCluster() }

// machine is what differs from one host to the next.
type machine struct {
	goos     string
	getenv   func(string) string
	home     func() (string, error)
	readFile func(path string, limit int64) ([]byte, error)
}

func thisMachine() machine {
	return machine{goos: runtime.GOOS, getenv: os.Getenv, home: os.UserHomeDir, readFile: input.ReadFile}
}

func (m machine) find(options Options) (*rest.Config, error) {
	if options.Kubeconfig != "" {
		return fromList(options.Kubeconfig, options.Context, false)
	}
	if list := m.getenv("KUBECONFIG"); list != "" {
		config, err := fromList(list, options.Context, true)
		if err != nil {
			return nil, fmt.Errorf("KUBECONFIG: %w", err)
		}
		return config, nil
	}

	podErr := fmt.Errorf("not tried, because the context %q was asked for", options.Context)
	if options.Context == "" {
		config, err := m.inCluster()
		if !errors.Is(err, errNoToken) {
			return config, err
		}
		podErr = err
	}

	home, homeErr := m.home()
	if homeErr == nil {
		path := filepath.Join(home, ".kube", "config")
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return fromFile(path, options.Context)
		}
		homeErr = fmt.Errorf("%s doesn't exist", path)
	}
	return nil, fmt.Errorf(`no cluster was found; give a kubeconfig, or run in a pod that mounts its service account
--kubeconfig: not given
KUBECONFIG: not set
the pod's service account: %w
~/.kube/config: %w`, podErr, homeErr)
}
