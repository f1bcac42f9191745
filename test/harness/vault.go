package harness

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

// Vault is a Vault server that keeps its data in memory.
type Vault struct {
	URL string
	env []string
}

// StartVault starts a Vault, and waits until it is unsealed.
func StartVault(t testing.TB) *Vault {
	t.Helper()
	NeedIsolation(t) // It has every cloud's SDK in it.
	program := Program(t, "vault")
	address := FreeAddress(t)
	v := &Vault{URL: "http://" + address}
	searchPath := "PATH=" + filepath.Dir(program) + string(os.PathListSeparator) + os.Getenv("PATH")
	v.env = []string{"VAULT_ADDR=" + v.URL, "VAULT_TOKEN=root", searchPath}
	server := Command{Path: program, Args: []string{"server", "-dev", "-dev-root-token-id=root", "-dev-listen-address=" + address}}.Start(t)
	server.Await(t, "Vault to be unsealed", func() error { return Expect(http.StatusOK, plainClient(), v.URL+"/v1/sys/health") })
	return v
}

// Shell runs a script of vault commands as the root user, and stops at the first that fails.
func (v *Vault) Shell(t testing.TB, script string) Result {
	t.Helper()
	return Command{Path: "sh", Args: []string{"-ec", script}, Env: v.env}.Run(t)
}
