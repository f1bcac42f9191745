package integration

import (
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// A test holds an issuer in the removed stage with endLater, and moves it on by starting again with endNow.
const (
	endLater = "--removal-delay=1h"
	endNow   = "--removal-delay=0"
)

// editedFleet is a configuration file with a store. Relative destinations are beside the file.
type editedFleet struct {
	t   *testing.T
	dir string
	// flags and env go to every command.
	flags []string
	env   []string
	// lasting is an entry that every version of the file has, by which a new process knows its fleet's records. It may be empty.
	lasting string
}

func newEditedFleet(t *testing.T) *editedFleet {
	t.Helper()
	return &editedFleet{
		t:       t,
		dir:     t.TempDir(),
		flags:   []string{publishStoreFlag(t)},
		lasting: publishEntry("/lasting", harness.KeyFile(t, harness.ECKey(t)), "publishTo: lasting"),
	}
}

func (f *editedFleet) path(name string) string { return filepath.Join(f.dir, name) }

// write replaces all the entries but the lasting one.
func (f *editedFleet) write(entries ...string) {
	f.t.Helper()
	f.writeWithTemplates("", entries...)
}

// writeWithTemplates takes the items of issuerTemplates, in YAML's flow style.
func (f *editedFleet) writeWithTemplates(templates string, entries ...string) {
	f.t.Helper()
	if f.lasting != "" {
		entries = append(entries, f.lasting)
	}
	content := []byte("apiVersion: issuer-discovery/v1\nkind: Configuration\n")
	if len(entries) > 0 {
		content = publishConfiguration(entries...)
	}
	if templates != "" {
		content = fmt.Appendf(content, "issuerTemplates: [%s]\n", templates)
	}
	harness.ReplaceFile(f.t, f.path("fleet.yaml"), content)
}

func (f *editedFleet) args(flags ...string) []string {
	return slices.Concat([]string{"--config=" + f.path("fleet.yaml")}, f.flags, flags)
}

func (f *editedFleet) publish(flags ...string) harness.Command {
	return harness.Command{Args: append([]string{"publish"}, f.args(flags...)...), Env: f.env}
}

func (f *editedFleet) watch(flags ...string) *harness.Server {
	f.t.Helper()
	watcher := f.publish(append(flags, "--watch", publishQuickly)...).Listen(f.t)
	watcher.WaitReady(f.t)
	return watcher
}

func (f *editedFleet) serve(flags ...string) *harness.Server {
	f.t.Helper()
	return harness.Serve(f.t, f.args(append(flags, publishQuickly)...)...)
}

// stopGracefully lets a process store what it knows.
func stopGracefully(t *testing.T, server *harness.Server) {
	t.Helper()
	server.Signal(t, syscall.SIGTERM)
	result := server.Wait(t)
	if result.Code != 0 {
		t.Fatalf("exit %d after SIGTERM", result.Code)
	}
}

// awaitRemoved waits until keys shows a URL as removed and yet to end.
func awaitRemoved(t *testing.T, server *harness.Server, url string) (removed status.Removed) {
	t.Helper()
	server.Await(t, url+" to be removed", func() error {
		all := reportOf(t, server).Removed
		i := slices.IndexFunc(all, func(r status.Removed) bool { return r.URL == url && !r.Ended })
		if i < 0 {
			return fmt.Errorf("the removed issuers are %v", all)
		}
		removed = all[i]
		return nil
	})
	return removed
}
