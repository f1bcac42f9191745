package destination

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/oauth2"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

// stuckCall ignores its context, and returns once it is released or the test has ended.
type stuckCall struct {
	started  atomic.Int32
	released context.Context
	release  context.CancelFunc
}

func newStuckCall(t *testing.T) *stuckCall {
	s := &stuckCall{}
	s.released, s.release = context.WithCancel(t.Context())
	return s
}

func (s *stuckCall) call(context.Context) (*oauth2.Token, error) {
	s.started.Add(1)
	<-s.released.Done()
	return &oauth2.Token{}, nil
}

func (s *stuckCall) Token() (*oauth2.Token, error) { return s.call(context.Background()) }

func TestADeadMountOfAnySizeLeavesThreadsForOtherDirectories(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newFileSystem()
		stuck := newStuckCall(t)
		for i := range 5000 {
			_, _ = callDirectory(t.Context(), files, fmt.Sprintf("/mnt/nfs/%d/public", i), stuck.call)
		}
		if stuck.started.Load() != 1800 {
			t.Errorf("%d calls were started, want 1800", stuck.started.Load())
		}
		for _, path := range []string{"/mnt/disk/blue", "/srv/blue"} {
			_, err := callDirectory(t.Context(), files, path, func(context.Context) (bool, error) { return true, nil })
			if err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		stuck.release()
		synctest.Wait()
		if len(files.threads) != 0 {
			t.Errorf("%d directories are still counted", len(files.threads))
		}
	})
}

func TestAWriteThatGoesOnAfterItWasAbandonedReplacesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := directory{Address{path: t.TempDir()}, newFileSystem()}
		if err := d.Put(t.Context(), "jwks", Object{Body: []byte("before")}, Condition{}); err != nil {
			t.Fatal(err)
		}
		err := d.change(t.Context(), func(ctx context.Context) error {
			time.Sleep(time.Minute)
			return d.write(ctx, "jwks", Object{Body: []byte("late")}, Condition{})
		})
		if err == nil {
			t.Error("the write didn't fail")
		}
		time.Sleep(time.Hour)
		content, _ := os.ReadFile(d.Locate("jwks"))
		entries, _ := os.ReadDir(d.path)
		if string(content) != "before" || len(entries) != 1 {
			t.Errorf("the file has %q, and the directory %v", content, entries)
		}
	})
}

func TestRequestsDoNotQueueBehindAGoogleTokenThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Setenv("STORAGE_EMULATOR_HOST", "")
		client := newGCSClient()
		client.tokens = newStuckCall(t)
		start := time.Now()
		for range 300 {
			if client.authorize(&http.Request{Header: http.Header{}}) == nil {
				t.Fatal("a request was authorized")
			}
		}
		if time.Since(start) != fetch.Timeout {
			t.Errorf("the requests took %s", time.Since(start))
		}
	})
}

func TestPathsThatHangDelayTheConfigurationOnlyBriefly(t *testing.T) {
	for _, test := range []struct {
		// Lookups hang at the names that match.
		pattern    string
		delay      time.Duration
		seesAnyway bool
	}{
		{"/mnt/nfs", lookupLimit, true},
		{"/mnt/nfs/*", lookupLimit, true},
		{"/mnt/nfs/*/openid", maxAbandonedLookups * lookupLimit, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			clients := NewClients(Options{})
			rule := func(e config.Entry) ([]config.Claim, error) {
				d, err := Parse(e.PublishTo)
				return clients.Claims(d, ".well-known/openid-configuration", "openid/v1/jwks"), err
			}
			clients.paths.follow = func(name string) string {
				if hangs, _ := filepath.Match(test.pattern, name); hangs {
					<-t.Context().Done()
				}
				return strings.Replace(name, "/srv/link", "/srv/real", 1)
			}
			dirs := []string{"/srv/link/same"}
			for i := range 300 {
				dirs = append(dirs, fmt.Sprint("/mnt/nfs/", i))
			}
			dirs = append(dirs, "/srv/link/same", "/mnt/nfs/0", "/srv/real/alias", "/srv/link/alias")
			var entries []config.Entry
			for i, dir := range dirs {
				url := issuerurl.Address(fmt.Sprintf("https://%d.example.com", i))
				issuer := &config.Issuer{URLs: []issuerurl.Address{url}, PublishTo: dir}
				entries = append(entries, config.Entry{Issuer: issuer})
			}

			start := time.Now()
			list := config.Admit(entries, nil, rule)
			config.Admit(entries, list.Issuers, rule)
			if time.Since(start) != test.delay {
				t.Errorf("%s: a start and an edit took %s, want %s", test.pattern, time.Since(start), test.delay)
			}
			refused := []int{301, 302}
			if test.seesAnyway {
				refused = append(refused, 304)
			}
			for i, e := range entries {
				if admitted := slices.Contains(list.Issuers, e.Issuer); admitted == slices.Contains(refused, i) {
					t.Errorf("%s: entry %d, with %s: admitted is %t", test.pattern, i, e.PublishTo, admitted)
				}
			}
		})
	}
}

func TestADirectoryThatHangsIsNamedInTheError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := directory{Address{path: t.TempDir()}, newFileSystem()}
		stuck := newStuckCall(t)
		go func() { _, _ = callDirectory(t.Context(), d.files, d.path, stuck.call) }()
		synctest.Wait()
		_, err := d.Get(t.Context(), "jwks")
		if !strings.Contains(fmt.Sprint(err), d.Locate("jwks")+": no answer within the limit of 10s") {
			t.Errorf("got %v", err)
		}
	})
}
