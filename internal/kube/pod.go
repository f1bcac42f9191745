package kube

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/pemfile"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

var errNoToken = errors.New("no token is mounted")

// inCluster differs from rest.InClusterConfig in needing no variable, in naming the drive on
// Windows, and in never turning to the system's roots when the cluster's CA is missing.
func (m machine) inCluster() (*rest.Config, error) {
	tokenFile := m.mounted("token")
	caFile := m.mounted("ca.crt")
	token, err := m.readFile(tokenFile, input.MaxDocument)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w at %s", errNoToken, tokenFile)
	case err != nil:
		return nil, fmt.Errorf("the pod's token: %w", err)
	case strings.TrimSpace(string(token)) == "":
		return nil, fmt.Errorf("the pod's token: %s is empty; check the volume that is mounted there", tokenFile)
	}
	ca, err := m.readFile(caFile, input.MaxDocument)
	if err != nil {
		return nil, fmt.Errorf("the cluster's CA: %w", err)
	}
	repaired, err := repairedCAs(ca)
	if errors.Is(err, pemfile.ErrNoCertificate) {
		return nil, fmt.Errorf("the cluster's CA: %s %w; mount the kube-root-ca.crt ConfigMap there", caFile, err)
	}
	if err != nil {
		return nil, fmt.Errorf("the cluster's CA: %s: %w", caFile, err)
	}
	address, err := m.serviceAddress()
	if err != nil {
		return nil, err
	}
	// Given a file, client-go reads the token again every minute, and so follows the kubelet.
	return &rest.Config{
		Host:            "https://" + address,
		BearerTokenFile: tokenFile,
		TLSClientConfig: rest.TLSClientConfig{CAFile: caFile, CAData: repaired},
	}, nil
}

// mounted returns the path of a file in the service account's volume.
func (m machine) mounted(name string) string {
	path := "/var/run/secrets/kubernetes.io/serviceaccount/" + name
	if m.goos != "windows" {
		return path
	}
	// Without a drive, Windows would look on the working directory's.
	root := cmp.Or(m.getenv("CONTAINER_SANDBOX_MOUNT_POINT"), m.getenv("SystemDrive"), "C:")
	return strings.ReplaceAll(strings.TrimRight(root, `\/`)+path, "/", `\`)
}

func (m machine) serviceAddress() (string, error) {
	host := cmp.Or(strings.TrimSpace(m.getenv("KUBERNETES_SERVICE_HOST")), "kubernetes.default.svc")
	port := cmp.Or(strings.TrimSpace(m.getenv("KUBERNETES_SERVICE_PORT")), "443")
	var errs []error
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		host = ip.String()
	} else if len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(host, ".")))) > 0 {
		shown := sanitize.Redact(host)
		errs = append(errs, fmt.Errorf("KUBERNETES_SERVICE_HOST: %q is neither a name nor an IP address; leave out any scheme or port", shown))
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		errs = append(errs, fmt.Errorf("KUBERNETES_SERVICE_PORT: %q is not a port; give a number from 1 to 65535", port))
	}
	return net.JoinHostPort(host, port), errors.Join(errs...)
}
