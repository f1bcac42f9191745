//go:build e2e

// Package e2e runs the image and the chart on a real Kubernetes node. `make e2e` runs it inside sandbox.sh.
package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// nodeIP is on the bridge that sandbox.sh makes.
const nodeIP = "10.244.0.1"

func TestMain(m *testing.M) {
	if os.Getenv("ISSUER_DISCOVERY_TEST_SANDBOX") == "" {
		fmt.Fprintln(os.Stderr, "these tests start a kubelet, which would change this machine; run them with make e2e")
		os.Exit(2)
	}
	harness.Main(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a cluster of one node.
type node struct {
	*harness.APIServer
	// owner is the test that its processes last as long as.
	owner      *testing.T
	kubeconfig string
	flags      []string
}

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:test"
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = {bin_dir = %q, conf_dir = %q}
`

const cniConfig = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [` + nodeIP + `]
clusterDomain: cluster.local
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
evictionHard: {memory.available: 1Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/plugins
`

func command(name string, args ...string) harness.Command {
	env := []string{"LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH"), "XTABLES_LIBDIR=" + os.Getenv("XTABLES_LIBDIR")}
	return harness.Command{Path: name, Args: args, Env: env}
}

func startNode(t *testing.T) *node {
	cni := filepath.Dir(harness.TempFile(t, "pods.conflist", []byte(cniConfig)))
	config := fmt.Appendf(nil, containerdConfig, filepath.Join(harness.BinDir(t), "_debian/usr/lib/cni"), cni)
	containerd := command("containerd", "--config", harness.TempFile(t, "containerd.toml", config)).Start(t)
	containerd.WaitForLog(t, "containerd successfully booted")
	loadImages(t)

	n := &node{APIServer: harness.NewCluster(t).NewAPIServer(t), owner: t}
	n.kubeconfig = n.Kubeconfig(t, n.AdminToken)
	n.flags = append(n.CA.Issue(t, "kubernetes.default.svc", "10.0.0.1", "127.0.0.1").Flags(),
		"--bind-address=0.0.0.0", "--advertise-address="+nodeIP, "--endpoint-reconciler-type=lease",
		"--kubelet-preferred-address-types=InternalIP")
	n.restart(n.Key)
	kubeconfig := "--kubeconfig=" + n.kubeconfig
	corefile := fmt.Appendf(nil,
		". {\nbind %s\nkubernetes cluster.local {\nkubeconfig %s test\n}\ntemplate ANY ANY svc {\nrcode NXDOMAIN\n}\n}\n", nodeIP, n.kubeconfig)
	for _, c := range []harness.Command{
		command("kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0",
			"--root-ca-file="+n.CA.File, "--flex-volume-plugin-dir=/var/lib/kubelet/plugins"),
		command("kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0"),
		command("kube-proxy", kubeconfig, "--cluster-cidr=10.244.0.0/24", "--conntrack-max-per-core=0",
			"--oom-score-adj=0", "--iptables-min-sync-period=0s"),
		command("kubelet", kubeconfig, "--node-ip="+nodeIP, "--config="+harness.TempFile(t, "kubelet.yaml", []byte(kubeletConfig))),
		command("coredns", "-conf", harness.TempFile(t, "Corefile", corefile)),
	} {
		c.Start(t)
	}
	n.await(t, "kubectl wait --for=condition=Ready node/node --timeout=5s")
	return n
}

// restart starts kube-apiserver anew. The first key signs, and is n.Key from then on.
func (n *node) restart(keys ...*harness.Key) {
	n.Key = keys[0]
	n.Start(n.owner, harness.APIServerConfig{Program: "kube-apiserver", SigningKey: keys[0], Keys: keys, Flags: n.flags})
}

// loadImages builds today's image and the released one as the docs say, and two more for the tests' own pods.
func loadImages(t *testing.T) {
	build := exec.Command("sh", "-ec", `
		export BUILDER=buildah STORAGE_DRIVER=vfs BUILDAH_ISOLATION=chroot
		"$ROOT/deploy/image.sh" localhost/issuer-discovery:today
		"$BIN/released/deploy/image.sh" localhost/issuer-discovery:released
		cp "$BIN/_debian/bin/busybox" "$BIN/workload" "$BIN/conformance" .
		printf 'FROM scratch\nCOPY busybox /\nENTRYPOINT ["/busybox", "sh", "-c", "trap exit TERM; /busybox sleep 3600 & wait"]' >pause
		printf 'FROM scratch\nCOPY busybox workload conformance /' >tools
		for name in pause tools; do buildah build --file $name --tag localhost/$name:test .; done
		for image in issuer-discovery:today issuer-discovery:released pause:test tools:test; do
			buildah push localhost/$image docker-archive:image.tar:localhost/$image
			ctr --namespace k8s.io images import image.tar
			rm image.tar
		done`)
	build.Dir = t.TempDir()
	build.Env = append(os.Environ(), "ROOT="+harness.Root(t), "BIN="+harness.BinDir(t))
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the images: %v\n%s", err, output)
	}
}

// try runs a script in which kubectl and helm have the cluster's kubeconfig.
func (n *node) try(t *testing.T, script string) (string, error) {
	t.Helper()
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	home := t.TempDir()
	shell.Env = []string{"KUBECONFIG=" + n.kubeconfig, "HOME=" + home, "PATH=" + harness.BinDir(t) + ":" + os.Getenv("PATH")}
	output, err := shell.CombinedOutput()
	if err != nil {
		err = errors.Join(err, fmt.Errorf("$ %s\n%s", script, output))
	}
	return strings.TrimSpace(string(output)), err
}

func (n *node) run(t *testing.T, script string) string {
	t.Helper()
	output, err := n.try(t, script)
	check(t, err)
	return output
}

// await runs a script until it succeeds.
func (n *node) await(t *testing.T, script string) (output string) {
	t.Helper()
	harness.Eventually(t, "a command to succeed", func() (err error) {
		output, err = n.try(t, script)
		return err
	})
	return output
}
