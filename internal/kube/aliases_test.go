package kube

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAKubeconfigMayHaveAliasesUpToALimit(t *testing.T) {
	const kubeconfig = `
current-context: &name a
contexts: [{name: *name, context: {cluster: *name}}]
clusters: [{name: *name, cluster: {server: "https://127.0.0.1:1"}}]
large: &large %s
copies: [%s]
`
	for copies, want := range map[int]string{2: "<nil>", 33: "aliases expand past the limit of 32 MiB"} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		content := fmt.Appendf(nil, kubeconfig, strings.Repeat("x", 1<<20), strings.Repeat("*large, ", copies))
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := fromFile(path, ""); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d copies give %v, want %s", copies, err, want)
		}
	}
}
