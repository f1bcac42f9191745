package kube

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // The one auth-provider that kubectl still has.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/pemfile"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/yamlalias"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

const maxKubeconfig = 32 << 20

var (
	// A kubeconfig as YAML or JSON, or in base64, which is how CI systems keep one in a variable.
	pasted = regexp.MustCompile(`\n.|^\s*\{|apiVersion"?:|^(YXBpVmVyc2lvb|LS0tC)|^[\w+=]{256}`)
	// The parts of a parser's message that can't hold a credential. The rest may: for a repeated
	// name, client-go prints every user with its token. Its errors are plain text, with no types to go by.
	harmless = regexp.MustCompile(strings.Join([]string{
		`yaml: line \d+: [\w ',:<>%-]+$`,
		`duplicate name "[^"]*"`,
		`illegal base64 data at input byte \d+`,
		`cannot unmarshal \w+ into Go struct field [\w.-]+`,
		`no kind "\w*" is registered for version "[\w./]*"`,
	}, "|"))
)

func fromList(list, context string, skipMissing bool) (*rest.Config, error) {
	paths := slices.DeleteFunc(filepath.SplitList(list), func(path string) bool { return path == "" })
	if len(paths) == 0 {
		return nil, fmt.Errorf("%q names no file; give a kubeconfig's path", list)
	}
	present, err := readable(paths, skipMissing)
	if err != nil && looksPasted(list) {
		return nil, errors.New("the value is a kubeconfig's content or a credential, not a file name; " +
			"save the kubeconfig to a file and give that file's path")
	}
	if err != nil {
		return nil, err
	}
	return load(present, context)
}

// looksPasted is input.LooksPasted for a list of kubeconfigs.
func looksPasted(list string) bool {
	anyMissing := slices.ContainsFunc(filepath.SplitList(list), func(path string) bool {
		_, err := os.Lstat(path)
		return path != "" && err != nil
	})
	return anyMissing && (pasted.MatchString(list) || input.LooksPasted(list))
}

func fromFile(path, context string) (*rest.Config, error) {
	present, err := readable([]string{path}, false)
	if err != nil {
		return nil, err
	}
	return load(present, context)
}

// readable returns the paths that can be read, which are at least one.
func readable(paths []string, skipMissing bool) ([]string, error) {
	var present []string
	var errs []error
	for _, path := range paths {
		// client-go would skip a missing file, wait on a pipe, and read without limit.
		data, err := input.ReadFile(path, maxKubeconfig)
		if err == nil {
			err = checkAliases(path, data)
		}
		switch {
		case err == nil:
			present = append(present, path)
		case !skipMissing || !errors.Is(err, fs.ErrNotExist):
			errs = append(errs, err)
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if len(present) == 0 {
		return nil, fmt.Errorf("no file exists at %s; correct the variable or unset it", strings.Join(paths, " or "))
	}
	return present, nil
}

// checkAliases makes up for client-go, which limits how many aliases it follows, but not how large their values are.
func checkAliases(path string, data []byte) error {
	var document yaml.Node
	if !bytes.Contains(data, []byte("*")) || yaml.Unmarshal(data, &document) != nil {
		return nil //nolint:nilerr // client-go reports a mistake in the syntax.
	}
	if err := yamlalias.Check(&document, len(data), maxKubeconfig); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func load(present []string, context string) (*rest.Config, error) {
	files := &clientcmd.ClientConfigLoadingRules{Precedence: present}
	merged, err := files.Load()
	if err != nil {
		cause := cmp.Or(harmless.FindString(err.Error()), "not YAML or JSON of kind Config, in UTF-8 or in UTF-16 with a byte order mark")
		return nil, fmt.Errorf("%s: is not a valid kubeconfig (%s); correct it, or get a new copy", strings.Join(present, " or "), cause)
	}
	config, err := fromContext(files, merged, cmp.Or(context, merged.CurrentContext))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.Join(present, ", "), err)
	}
	return config, nil
}

// fromContext is given the files since, as with kubectl, the auth-provider oidc saves a renewed token in them.
func fromContext(files clientcmd.ConfigAccess, kubeconfig *clientcmdapi.Config, name string) (*rest.Config, error) {
	context := kubeconfig.Contexts[name]
	switch {
	case len(kubeconfig.Contexts) == 0:
		return nil, errors.New("has no context; give a kubeconfig that names a cluster")
	case name == "":
		return nil, fmt.Errorf("has no current-context; choose a context from %s", contextNames(kubeconfig))
	case context == nil:
		return nil, fmt.Errorf("has no context %q; choose from %s", sanitize.Redact(name), contextNames(kubeconfig))
	case kubeconfig.Clusters[context.Cluster] == nil:
		return nil, fmt.Errorf("the context %q names the cluster %q, which is not defined; add it, or list the file that has it",
			name, context.Cluster)
	case context.AuthInfo != "" && kubeconfig.AuthInfos[context.AuthInfo] == nil:
		// client-go would carry on without credentials.
		return nil, fmt.Errorf("the context %q names the user %q, who is not defined; add the user, or list the file that has it",
			name, context.AuthInfo)
	}
	if err := checkFiles(kubeconfig.AuthInfos[context.AuthInfo]); err != nil {
		return nil, fmt.Errorf("the user %q: %w", context.AuthInfo, err)
	}
	// Empty overrides leave out client-go's default server, localhost:8080.
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, name, &clientcmd.ConfigOverrides{}, files).ClientConfig()
	if err == nil {
		err = checkUsable(config)
	}
	if err != nil {
		return nil, errors.New(sanitize.Redact(err.Error()))
	}
	return config, nil
}

// checkUsable finds what client-go would only find when it makes a client, or at the first handshake.
func checkUsable(config *rest.Config) error {
	switch server, _, err := rest.DefaultServerUrlFor(config); {
	case err != nil:
		return err
	case server.Scheme != "https" || server.User != nil:
		return fmt.Errorf("the server %q must be https with no user name, or anyone on the way could forge its answers; "+
			"give the apiserver's own address", server)
	case config.AuthProvider != nil && config.AuthProvider.Name != "oidc":
		return fmt.Errorf("the auth-provider %q is not supported; use an exec plugin, a token or a client certificate", config.AuthProvider.Name)
	}
	if err := keepEveryCA(config); err != nil {
		return err
	}
	settings, err := config.TransportConfig()
	if err != nil {
		return err
	}
	// This reads the files into settings, but leaves a pair of files unchecked.
	_, err = transport.TLSConfigFor(settings)
	if err == nil && settings.HasCertAuth() {
		_, err = tls.X509KeyPair(settings.TLS.CertData, settings.TLS.KeyData)
	}
	if err != nil {
		return fmt.Errorf("%w; correct its certificate-authority, client-certificate or client-key, or get a new copy", err)
	}
	return nil
}

// keepEveryCA has client-go trust each certificate of the cluster's bundle, or says why it would trust none.
func keepEveryCA(config *rest.Config) error {
	bundle := config.CAData
	field := "certificate-authority-data"
	if len(bundle) == 0 && config.CAFile != "" {
		bundle, _ = input.ReadFile(config.CAFile, input.MaxDocument)
		field = "certificate-authority"
	}
	repaired, err := repairedCAs(bundle)
	switch {
	case errors.Is(err, pemfile.ErrNoCertificate):
		// The cluster needs none, or client-go says what is wrong with the file.
	case err != nil:
		return fmt.Errorf("%s: %w", field, err)
	case repaired != nil:
		config.CAData = repaired
		config.CAFile = ""
	}
	return nil
}

// checkFiles keeps a credential that was put in a field for a path out of client-go's error.
func checkFiles(user *clientcmdapi.AuthInfo) error {
	if user == nil {
		return nil
	}
	if _, err := input.ReadFile(user.ClientKey, input.MaxDocument); user.ClientKey != "" && err != nil {
		return errors.New("client-key names no readable file; correct the path, or put the key itself in client-key-data")
	}
	if _, err := input.ReadFile(user.TokenFile, input.MaxDocument); user.TokenFile != "" && user.Token == "" && err != nil {
		return errors.New("tokenFile names no readable file; correct the path, or put the token itself in token")
	}
	return nil
}

func contextNames(kubeconfig *clientcmdapi.Config) string {
	const most = 10
	names := slices.Sorted(maps.Keys(kubeconfig.Contexts))
	if len(names) > most {
		return fmt.Sprintf("%q and %d more", names[:most], len(names)-most)
	}
	return fmt.Sprintf("%q", names)
}
