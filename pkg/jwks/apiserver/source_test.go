package apiserver_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func TestSteadyStateCostsFourRequestsARead(t *testing.T) {
	t.Parallel()
	c := newCluster(t, listing(oldKey, newKey))
	m := newMirror(t, c.config(), apiserver.Config{})
	for range 3 {
		if got, want := m.read(), (jwks.Reading{Keys: testkeys.Set(oldKey, newKey), Issuer: issuer}); !reflect.DeepEqual(got, want) {
			t.Fatalf("read %+v, want %+v", got, want)
		}
	}
	if c.connections.Load() != 3*3 || c.requests.Load() != 3*4 {
		t.Errorf("three reads took %d connections and %d requests", c.connections.Load(), c.requests.Load())
	}
	if got := m.source.Name(); got != "apiserver:"+c.URL {
		t.Errorf("the name is %s", got)
	}
}

func TestKeyOnOneOfFiveReplicasAppearsAndDoesNotFlap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, balance := range map[string]func(int) int{"in turn": nil, "at random": func(int) int { return random.IntN(5) }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old := listing(oldKey)
			c := newCluster(t, old)
			m := newMirror(t, c.config(), apiserver.Config{})
			m.wantKeys(oldKey)
			c.mu.Lock()
			c.balance = balance
			c.mu.Unlock()
			c.become(old, old, listing(oldKey, newKey), old, old)
			for reads := 1; m.read().Keys.Len() == 1; reads++ {
				if reads == 10 {
					t.Fatal("the key doesn't appear")
				}
			}
			for range 20 {
				m.wantKeys(oldKey, newKey)
				if !slices.Equal(m.last.Disputed, []string{"new"}) {
					t.Fatalf("disputed: %v", m.last.Disputed)
				}
			}

			c.become(listing(oldKey, newKey))
			m.wantKeys(oldKey, newKey)
			if m.last.Disputed != nil {
				t.Errorf("still disputed: %v", m.last.Disputed)
			}
			c.connections.Store(0)
			m.read()
			if c.connections.Load() != 3 {
				t.Errorf("once the replicas agree, a read takes %d connections", c.connections.Load())
			}
		})
	}
}

func TestRemovalIsBelievedAfterFiftyConnections(t *testing.T) {
	t.Parallel()
	for _, restarted := range []bool{false, true} {
		c := newCluster(t, listing(oldKey, newKey))
		m := newMirror(t, c.config(), apiserver.Config{})
		m.read()
		if restarted {
			m.source = newMirror(t, c.config(), apiserver.Config{}).source
		}
		// The answers to 49 connections lack the key. No others come until one that has it.
		c.connections.Store(0)
		lagging := slices.Repeat([]http.HandlerFunc{listing(oldKey, newKey)}, 101)
		c.become(slices.Concat(slices.Repeat([]http.HandlerFunc{listing(newKey)}, 49), lagging)...)
		m.wantKeys(oldKey, newKey)

		c.connections.Store(0)
		c.become(listing(newKey))
		m.wantKeys(newKey)
		if m.last.Disputed != nil || c.connections.Load() > 60 {
			t.Errorf("disputed: %v, after %d connections", m.last.Disputed, c.connections.Load())
		}
	}
}

func TestKeyDroppedDuringAReadGoesInTheNext(t *testing.T) {
	t.Parallel()
	c := newCluster(t, listing(oldKey, newKey))
	m := newMirror(t, c.config(), apiserver.Config{})
	m.read()
	c.connections.Store(0)
	c.become(append([]http.HandlerFunc{listing(oldKey, newKey)}, slices.Repeat([]http.HandlerFunc{listing(newKey)}, 300)...)...)
	m.read()
	m.wantKeys(newKey)
	c.become(listing())
	m.wantKeys()
}

func TestFailingReplicaDoesNotHoldUpARotation(t *testing.T) {
	t.Parallel()
	c := newCluster(t, listing(oldKey), failing(http.StatusInternalServerError))
	m := newMirror(t, c.config(), apiserver.Config{})
	m.wantKeys(oldKey)
	c.become(listing(newKey), failing(http.StatusInternalServerError))
	m.wantKeys(newKey)
}

func TestReplicasWithOneIDForTwoKeysLeaveThePublishedOne(t *testing.T) {
	t.Parallel()
	rival := testkeys.Named("old", 9)
	c := newCluster(t, listing(oldKey))
	m := newMirror(t, c.config(), apiserver.Config{})
	m.read()
	c.become(listing(rival), listing(oldKey))
	m.wantKeys(oldKey)
	m.wantWarning(`different keys with the ID "old"`)
	c.become(listing(rival))
	m.wantKeys(rival)
}

func TestThoroughReadAsksOnFiftyConnections(t *testing.T) {
	t.Parallel()
	c := newCluster(t, append(slices.Repeat([]http.HandlerFunc{listing(oldKey)}, 49), listing(oldKey, newKey))...)
	newMirror(t, c.config(), apiserver.Config{Thorough: true}).wantKeys(oldKey, newKey)

	down := failing(http.StatusServiceUnavailable)
	c = newCluster(t, listing(oldKey), down, down, down, down)
	newMirror(t, c.config(), apiserver.Config{Thorough: true}).wantFailure("only 30 of 50 connections were answered")
}

func TestAdoptedIssuerChangesOnceAllReplicasNameAnother(t *testing.T) {
	t.Parallel()
	const other = "https://other.example"
	before := listing(oldKey)
	after := replica(other, oldKey)
	c := newCluster(t, before)
	m := newMirror(t, c.config(), apiserver.Config{})
	m.read()

	c.become(after, after, after, after, before)
	var warnings []string
	for range 20 {
		if m.read().Issuer != issuer {
			t.Fatalf("during the rollout, the issuer became %s", m.last.Issuer)
		}
		warnings = append(warnings, m.last.Warnings...)
	}
	if !strings.Contains(strings.Join(warnings, ""), `name both "https://issuer.example" and "https://other.example"`) {
		t.Errorf("during the rollout, the warnings were %q", warnings)
	}

	c.become(after)
	if got := m.read(); got.Issuer != other || got.Warnings != nil {
		t.Errorf("after the rollout, the issuer is %s, with the warnings %q", got.Issuer, got.Warnings)
	}
}

func TestMirrorReportsAKeyThatIsServedWithItsPrivateHalf(t *testing.T) {
	t.Parallel()
	private := testkeys.Must(jose.JSONWebKey{Key: testkeys.EC(1), KeyID: oldKey.ID()}.MarshalJSON())
	c := newCluster(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != route.JWKSPath {
			listing()(w, r)
			return
		}
		_, _ = io.WriteString(w, `{"keys":[`+string(private)+`]}`)
	})
	m := newMirror(t, c.config(), apiserver.Config{})
	m.wantKeys()
	if !slices.Equal(m.last.Leaked, []string{oldKey.Fingerprint()}) {
		t.Errorf("the leaked keys are %q", m.last.Leaked)
	}
}

func TestClusterWithAnotherIssuerGivesNoKeys(t *testing.T) {
	t.Parallel()
	c := newCluster(t, replica(issuer+"/", newKey))
	m := newMirror(t, c.config(), apiserver.Config{Issuers: []string{"https://other.example", issuer}})
	m.wantFailure(`the cluster's issuer is "https://issuer.example/", which is not among`)
	for _, named := range []string{issuer, "https://other.example"} {
		c.become(replica(named, oldKey))
		m.wantKeys(oldKey)
		if m.last.Warnings != nil {
			t.Errorf("a named issuer gave %q", m.last.Warnings)
		}
	}
}

func TestFaultIsAFailureThatNamesItsCause(t *testing.T) {
	t.Parallel()
	html := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }
	for want, fault := range map[string]http.HandlerFunc{
		"answered 500":                         failing(http.StatusInternalServerError),
		"check the credentials":                failing(http.StatusUnauthorized),
		"issuer-discovery rbac --apply":        failing(http.StatusForbidden),
		"--service-account-issuer is an https": failing(http.StatusNotFound),
		"/openid/v1/jwks is not valid JSON":    html,
		`issuer "kubernetes" is not an https`:  replica("kubernetes", newKey),
		"is not a discovery document": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == route.JWKSPath {
				listing(newKey)(w, r)
			} else {
				html(w, r)
			}
		},
		"limit of 1 MiB": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat(" ", 4096))
			}
		},
	} {
		// A read that meets a wrong issuer returns at once, so its other connections would count against the next fault.
		c := newCluster(t, listing(oldKey))
		m := newMirror(t, c.config(), apiserver.Config{})
		m.read()
		c.become(fault)
		c.connections.Store(0)
		for _, limit := range []int64{3, 6} {
			m.wantFailure(want)
			if c.connections.Load() > limit {
				t.Errorf("%s: a failing cluster got %d connections, want at most %d", want, c.connections.Load(), limit)
			}
		}
		c.become(listing(oldKey))
		m.wantKeys(oldKey)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestHungClusterFailsAfterTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := &rest.Config{Host: "https://127.0.0.1", Dial: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, server) }()
			return client, nil
		}}
		start := time.Now()
		_, err := testkeys.Must(apiserver.NewSource(config, apiserver.Config{})).Read(t.Context(), jwks.Set{})
		if took := time.Since(start); err == nil || took != 10*time.Second {
			t.Errorf("got %v after %s", err, took)
		}
	})
}

func TestHungCredentialsDoNotPileUpRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waiting atomic.Int32
		config := &rest.Config{Host: "https://127.0.0.1", WrapTransport: func(http.RoundTripper) http.RoundTripper {
			return roundTripper(func(*http.Request) (*http.Response, error) {
				waiting.Add(1)
				<-t.Context().Done() // An exec plugin ignores the request's context too.
				return nil, errors.New("no credentials")
			})
		}}
		m := &mirror{t: t, source: testkeys.Must(apiserver.NewSource(config, apiserver.Config{}))}
		for range 4 {
			m.wantFailure("no answer within the limit of 10s")
		}
		m.wantFailure("exec plugin")
		if waiting.Load() != 12 {
			t.Errorf("%d requests are waiting", waiting.Load())
		}
	})
}

func TestRedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	elsewhere := newCluster(t, listing(newKey))
	config := newCluster(t, http.RedirectHandler(elsewhere.URL+route.JWKSPath, http.StatusTemporaryRedirect).ServeHTTP).config()
	config.BearerToken = "secret"
	newMirror(t, config, apiserver.Config{}).wantFailure("redirects are not followed")
	if elsewhere.connections.Load() > 0 {
		t.Error("the redirect's target was contacted")
	}
}

func TestReplacedTokenAndCAFilesAreUsedAtTheNextRead(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	dir := t.TempDir()
	save := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	config := &rest.Config{Host: c.URL, BearerToken: "first", BearerTokenFile: save("token", []byte("first"))}
	config.CAFile = save("ca.crt", []byte("not there yet"))
	m := newMirror(t, config, apiserver.Config{})
	m.wantFailure("root certificates")
	save("ca.crt", c.config().CAData)
	for _, token := range []string{"first", "second"} {
		save("token", []byte(token+"\n"))
		c.become(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == "Bearer "+token {
				listing(oldKey)(w, r)
			} else {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
		m.wantKeys(oldKey)
	}
}

func TestClusterIsVerifiedUnlessItsConfigurationSaysOtherwise(t *testing.T) {
	t.Parallel()
	c := newCluster(t, listing(oldKey))
	config := c.config()
	config.ServerName = "other.test"
	newMirror(t, config, apiserver.Config{}).wantFailure("not other.test")

	m := newMirror(t, &rest.Config{Host: c.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}, apiserver.Config{})
	m.wantKeys(oldKey)
	m.wantWarning("certificate isn't verified")
}

func TestNewSourceRefusesAClusterItCannotMirrorSafely(t *testing.T) {
	for _, c := range []struct {
		config *rest.Config
		want   string
	}{
		{nil, "address is missing"},
		{&rest.Config{}, "address is missing"},
		{&rest.Config{Host: "http://127.0.0.1"}, "must be https"},
		{&rest.Config{Host: "https://user:secret@127.0.0.1"}, `"https://[redacted]@127.0.0.1" must be https with no user`},
		{&rest.Config{Host: "https://127.0.0.1", Transport: http.DefaultTransport}, "has a Transport"},
	} {
		if _, err := apiserver.NewSource(c.config, apiserver.Config{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
