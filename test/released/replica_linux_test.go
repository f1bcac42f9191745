package released

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// replica is a running serve, and a client that reaches it under every name.
type replica struct {
	*harness.Server
	client *http.Client
}

// listen starts serve over TLS, open to all unless the flags have a mode. It may not be ready yet.
func (s *site) listen(t *testing.T, b build, flags ...string) replica {
	t.Helper()
	certificate := s.ca.Issue(t, "127.0.0.1", "*.example.com", "*.identity.svc")
	args := slices.Concat([]string{"serve", "--refresh-interval=500ms"}, certificate.Flags(), flags)
	if !strings.Contains(strings.Join(flags, " "), "--authorization-mode=") {
		args = append(args, "--authorization-mode=AlwaysAllow")
	}
	server := s.command(b, args...).Listen(t)
	return replica{server, s.ca.Client(server.Address)}
}

// serve starts a deployment, and waits until it is ready.
func (s *site) serve(t *testing.T, b build, d deployment, flags ...string) replica {
	t.Helper()
	r := s.listen(t, b, slices.Concat(d.flags, flags)...)
	r.WaitReady(t)
	return r
}

// awaitKeys waits until every URL has the keys of a number of rotations, and no others.
func (r replica) awaitKeys(t *testing.T, d deployment, rotations int) {
	t.Helper()
	for _, n := range d.tenants {
		for _, url := range n.urls {
			harness.WaitForKeys(t, r.client, url+discovery.JWKSPath, n.keys(rotations)...)
		}
	}
}

// awaitReads waits until every source has answered or failed.
func (r replica) awaitReads(t *testing.T) {
	t.Helper()
	r.Await(t, "every source to be read", func() error {
		for _, issuer := range r.status(t).Issuers {
			for _, source := range issuer.Sources {
				if source.LastSuccess == "" && source.Error == "" {
					return fmt.Errorf("%s hasn't been", source.Name)
				}
			}
		}
		return nil
	})
}

// stop ends the replica as the kubelet would.
func (r replica) stop(t *testing.T) {
	t.Helper()
	r.Signal(t, syscall.SIGTERM)
	if got := r.Wait(t); got.Code != 0 {
		t.Fatalf("SIGTERM gave exit %d", got.Code)
	}
}

// report has the release's fields of /status that say what an issuer remembers.
type report struct {
	Problems []string
	Issuers  []struct {
		ID, URL        string
		AdditionalURLs []string
		Adopted        bool
		Problems       []string
		Sources        []struct{ Name, LastSuccess, Error string }
		Keys           []reportedKey
	}
}

type reportedKey struct {
	Kid, Algorithm, State                                    string
	Sources                                                  []string
	PublishedSince, SafeToSignFrom, DroppedAt, RetainedUntil time.Time
}

func (r replica) status(t *testing.T) (status report) {
	t.Helper()
	check(t, json.Unmarshal([]byte(r.Admin(t, "/status").Body), &status))
	return status
}

func (r report) err() error {
	problems := r.Problems
	for _, issuer := range r.Issuers {
		problems = append(problems, issuer.Problems...)
	}
	if len(problems) > 0 {
		return fmt.Errorf("/status has the problems %q", problems)
	}
	return nil
}
