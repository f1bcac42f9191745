package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func entryAt(url, keyFile string) string {
	return fmt.Sprintf("url: %q, publishTo: copies/blue, sources: [{file: {path: %q}}]", url, keyFile)
}

func TestKeysAndTheLogSayWhenARemovedIssuerWillEnd(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*editedFleet) *harness.Server{
		"serve": func(f *editedFleet) *harness.Server {
			return f.serve(openServeFlags(f.t, harness.NewCA(f.t), publishedHost)...)
		},
		"publish": func(f *editedFleet) *harness.Server { return f.watch() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			entry := entryAt(publishedIssuer, harness.KeyFile(t, harness.ECKey(t)))
			f := newEditedFleet(t)
			f.write(entry)
			process := start(f)

			earliest := time.Now().Add(time.Hour)
			f.write()
			endsAt := awaitRemoved(t, process, publishedIssuer).EndsAt
			if endsAt.Before(earliest) || time.Until(endsAt) > time.Hour {
				t.Errorf("it ends at %s, want an hour after the edit", endsAt)
			}
			shown := endsAt.UTC().Format(time.RFC3339)
			warning := publishedIssuer + " is removed, and ends at " + shown
			process.WaitForLog(t, shown)
			publishRun(t, keysOf(process, "--check"), 0, "warning: "+warning)
			publishRun(t, keysOf(process, "--issuer="+publishedIssuer), 1, warning)

			t.Log("a restart keeps the time, and the entry's return ends the warning")
			stopGracefully(t, process)
			process = start(f)
			publishRun(t, keysOf(process), 0, warning)
			f.write(entry)
			awaitPublishAdmin(t, process, "/status", "is removed", false)
		})
	}
}

func TestAnEndedIssuerServesBothDocumentsBrieflyCachedAndIsNotDown(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	flags := openServeFlags(t, ca, publishedHost)
	f := newEditedFleet(t)
	f.write(entryAt(publishedIssuer, harness.KeyFile(t, harness.ECKey(t))))
	server := f.serve(append(flags, endNow)...)
	f.write()
	wantEnded := func() {
		t.Helper()
		client := ca.Client(server.Address)
		harness.WaitForKeys(t, client, jwksBelow("/blue"))
		for name, want := range map[string]string{copiedJWKS: `{"keys":[]}`, copiedConfiguration: jwksBelow("/blue")} {
			got := harness.Get(t, client, publishedIssuer+"/"+name)
			expectParts(t, got.Body, want)
			maxAge, err := strconv.Atoi(strings.TrimPrefix(got.Header.Get("Cache-Control"), "public, max-age="))
			if err != nil || maxAge > 10 {
				t.Errorf("%s has the Cache-Control %q, want a max-age of 10 at most", name, got.Header.Get("Cache-Control"))
			}
		}
		publishRun(t, keysOf(server, "--check"), 0)
		publishRun(t, keysOf(server, "--issuer="+publishedIssuer), 1, publishedIssuer+" ended at ")
		awaitPublishAdmin(t, server, "/metrics", publishedIssuer, false)
		server.WaitReady(t)
	}
	wantEnded()

	t.Log("a longer delay doesn't undo an end")
	stopGracefully(t, server)
	server = f.serve(append(flags, endLater)...)
	wantEnded()
}

func TestKeysWaitSaysGoneOnceAnIssuerHasEnded(t *testing.T) {
	t.Parallel()
	for name, host := range issuerHosts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ca := harness.NewCA(t)
			key := harness.ECKey(t)
			address := harness.FreeAddress(t)
			issuer := "https://" + address + "/blue"
			f := newEditedFleet(t)
			f.write(entryAt(issuer, harness.KeyFile(t, key)))
			start := host(f, ca, address)
			process := start(endLater)

			f.write()
			awaitRemoved(t, process, issuer)
			trust := "--certificate-authority=" + ca.File
			args := []string{"keys", "wait", "--gone", "--for=0s", "--issuer=" + issuer, trust, "--kid=" + key.ID}
			wait := harness.Command{Args: args}.Start(t)
			wait.Await(t, "a reason to wait", func() error {
				if !regexp.MustCompile("404|still publishes the key").MatchString(wait.Log()) {
					return fmt.Errorf("it says %q", wait.Log())
				}
				return nil
			})
			if wait.Exited() {
				t.Fatalf("it didn't wait for the end: %+v", wait.Wait(t))
			}
			wait.Kill()

			stopGracefully(t, process)
			start(endNow)
			publishRun(t, harness.Command{Args: args}, 0, "gone")
		})
	}
}

func TestAnIssuerThatIsRemovedOrHasEndedPassesNoReview(t *testing.T) {
	t.Parallel()
	for delay, jwksCode := range map[string]int{endLater: http.StatusNotFound, endNow: http.StatusOK} {
		t.Run(delay, func(t *testing.T) {
			t.Parallel()
			ca := harness.NewCA(t)
			key := harness.ECKey(t)
			entry := entryAt(publishedIssuer, harness.KeyFile(t, key))
			f := newEditedFleet(t)
			f.write(entry)
			const rule = "{issuer: " + publishedIssuer + ", namespace: '*', serviceAccount: '*', usernamePrefix: 'blue:'}"
			const policy = "- {name: all, audiences: [orders], allow: [" + rule + "]}\n"
			server := serveReviews(t, ca, policiesHeader+policy, f.args(delay)...)
			token := fakeissuer.Token(t, key, publishedIssuer, fakeissuer.Object{"aud": "orders"})
			publishMust(t, askAuth(ca, server, http.StatusOK, "all", token))

			f.write()
			server.WaitForLog(t, "configuration reloaded")
			client := ca.Client(server.Address)
			server.Await(t, "the issuer's stage", func() error { return harness.Expect(jwksCode, client, jwksBelow("/blue")) })
			server.Await(t, "a refusal", func() error { return askAuth(ca, server, http.StatusUnauthorized, "all", token) })

			f.write(entry)
			server.Await(t, "the token to pass again", func() error { return askAuth(ca, server, http.StatusOK, "all", token) })
		})
	}
}

func TestChartPassesTheRemovalDelayOnlyWithConfig(t *testing.T) {
	t.Parallel()
	const fleet = chartOpen + chartFleet + "publisher: {enabled: true}\n"
	for values, want := range map[string]string{
		fleet:                      "--removal-delay=1h",
		fleet + "removalDelay: 0s": "--removal-delay=0s",
		chartPublic + "publisher: {enabled: true, destination: 's3://oidc'}": "",
	} {
		objects := chartRender(t, values)
		for _, name := range []string{"Deployment/", "Deployment/-publisher"} {
			got := regexp.MustCompile(`--removal-delay=\w*`).FindString(objects[name])
			if objects[name] == "" || got != want {
				t.Errorf("%s\ngives %s the flag %q, want %q", values, name, got, want)
			}
		}
	}
}

func TestChartRefusesAPublisherWithConfigAndNoState(t *testing.T) {
	t.Parallel()
	const stateless = chartOpen + chartFleet + "state: {configMaps: false, emptyDir: false}\n"
	chartRender(t, stateless)
	got := chartHelm(t, "identity", stateless+"publisher: {enabled: true}")
	expectPrinted(t, got, 1, "publisher.enabled with config needs a store")
}
