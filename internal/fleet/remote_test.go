package fleet

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// startCluster answers as an apiserver does. Below /hang it never answers.
func startCluster(t *testing.T, ca *harness.CA, issuer string, key *harness.Key) string {
	reading, _ := jwks.Parse(key.PublicPEM)
	keys, _ := reading.Keys.MarshalJSON()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/hang"):
			<-r.Context().Done()
		case r.URL.Path == route.JWKSPath:
			_, _ = w.Write(keys)
		default:
			fmt.Fprintf(w, `{"issuer":%q}`, issuer)
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue(t).TLS}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func kubeconfig(ca *harness.CA, server string) []byte {
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  users: [{name: u, user: {token: t}}], clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}]}`, server, ca.File)
}

func TestHangingClustersHoldUpNeitherTheStartNorOtherIssuers(t *testing.T) {
	r := newRunning(t)
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	cluster := startCluster(t, ca, blue, key)
	r.write("good", kubeconfig(ca, cluster))
	r.write("hang", kubeconfig(ca, cluster+"/hang"))
	var entries []string
	// That is twice as many as may start at once.
	for i := range 32 {
		entries = append(entries, fmt.Sprintf("url: '%s/%d', sources: [{apiserver: {kubeconfig: hang}}]", green, i))
	}
	r.configure(append(entries, "url: '"+blue+"', sources: [{apiserver: {kubeconfig: good}}]")...)
	r.startFile(Config{})
	harness.Eventually(t, "the healthy cluster is served", func() error { return r.serves(blue, key) })
	// No hanging read had to reach its timeout first.
	for _, issuer := range r.Status("").Issuers {
		if issuer.Sources[0].Error != "" {
			t.Errorf("%s has already failed: %s", issuer.URL, issuer.Sources[0].Error)
		}
	}
}

func TestASourceFollowsItsKubeconfigAndItsCAFile(t *testing.T) {
	r := newRunning(t)
	ca := harness.NewCA(t)
	first := harness.ECKey(t)
	second := harness.ECKey(t)
	cluster := startCluster(t, ca, blue, first)
	r.write("ca.crt", harness.NewCA(t).PEM)
	r.configure(
		"url: '"+blue+"', sources: [{apiserver: {kubeconfig: blue}}]",
		"url: '"+green+"', sources: [{jwks: {url: '"+cluster+route.JWKSPath+"', certificateAuthority: ca.crt}}]",
	)
	r.startFile(Config{RefreshInterval: 50 * time.Millisecond})
	failsWith := func(issuer, want string) func() error {
		return func() error {
			if got := r.Status(issuerurl.Address(issuer)).Issuers[0].Sources[0].Error; !strings.Contains(got, want) {
				return fmt.Errorf("the error is %q", got)
			}
			return nil
		}
	}
	harness.Eventually(t, "the missing kubeconfig is reported", failsWith(blue, r.path("blue")))
	harness.Eventually(t, "the wrong CA is reported", failsWith(green, "unknown authority"))

	r.write("blue", kubeconfig(ca, cluster))
	r.write("ca.crt", ca.PEM)
	harness.Eventually(t, "the kubeconfig is used", func() error { return r.serves(blue, first) })
	harness.Eventually(t, "the CA is used", func() error { return r.serves(green, first) })

	r.write("blue", kubeconfig(ca, startCluster(t, ca, "https://test-cluster.example", second)))
	harness.Eventually(t, "another issuer's cluster is refused", failsWith(blue, "https://test-cluster.example"))
	r.expect(blue, first)
	r.write("blue", kubeconfig(ca, startCluster(t, ca, blue, second)))
	harness.Eventually(t, "the cluster's new address is used", func() error { return r.serves(blue, second) })
}

func TestAnIssuerMovesToARemoteSourceWithoutAGap(t *testing.T) {
	r := newRunning(t)
	ca := harness.NewCA(t)
	key := r.key("b")
	r.write("blue", kubeconfig(ca, startCluster(t, ca, blue, key)))
	r.configure(fromFile(blue, "b"))
	r.startFile(Config{})
	old := r.Issuers()[0]
	since := r.Status(blue).Issuers[0].Keys[0].PublishedSince
	r.configure("url: '" + blue + "', sources: [{apiserver: {kubeconfig: blue}}]")
	harness.Eventually(t, "the edit applies", func() error {
		r.expect(blue, key)
		if r.Issuers()[0] == old {
			return io.ErrNoProgress
		}
		return nil
	})
	if now := r.Status(blue).Issuers[0].Keys[0].PublishedSince; !now.Equal(since) {
		t.Errorf("published since %s, and before the edit %s", now, since)
	}
}

func TestAnEditOfAnIssuerWithASilentSourceLeavesNoGap(t *testing.T) {
	r := newRunning(t)
	ca := harness.NewCA(t)
	key := r.key("b")
	r.write("hang", kubeconfig(ca, startCluster(t, ca, blue, key)+"/hang"))
	entry := "url: '" + blue + "', sources: [{file: {path: b}}, {apiserver: {kubeconfig: hang}}]"
	r.configure(entry)
	r.startFile(Config{})
	harness.Eventually(t, "the file's key is served", func() error { return r.serves(blue, key) })
	old := r.Issuers()[0]
	r.configure(entry + ", keyRetention: 1h")
	harness.Eventually(t, "the edit applies", func() error {
		if r.Issuers()[0] == old {
			return io.ErrNoProgress
		}
		return nil
	})
	r.expect(blue, key)
}
