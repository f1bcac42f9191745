package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// reportOf is what the keys command says of a server.
func reportOf(t *testing.T, server *harness.Server) status.Report {
	t.Helper()
	var report status.Report
	result := harness.Run(t, "keys", "--admin-address="+server.AdminAddress, "--output=json")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.Code != 0 {
		t.Fatalf("%v: %+v", err, result)
	}
	return report
}

func reportedKey(t *testing.T, server *harness.Server, key *harness.Key) status.Key {
	t.Helper()
	keys := reportOf(t, server).Issuers[0].Keys
	i := slices.IndexFunc(keys, func(k status.Key) bool { return k.ID == key.ID })
	if i < 0 {
		t.Fatalf("%s isn't among %+v", key.ID, keys)
	}
	return keys[i]
}

func awaitText(t *testing.T, want string, current func() string) {
	t.Helper()
	harness.Eventually(t, "seeing "+want, func() error {
		if got := current(); !strings.Contains(got, want) {
			return fmt.Errorf("have %s", got)
		}
		return nil
	})
}

// recordIn returns the record of the only issuer.
func recordIn(dir string) (path, content string) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.keys.json"))
	if len(paths) != 1 {
		return "", ""
	}
	data, _ := os.ReadFile(paths[0])
	return paths[0], string(data)
}

func awaitRecord(t *testing.T, dir, want string) {
	t.Helper()
	awaitText(t, want, func() string {
		_, content := recordIn(dir)
		return content
	})
}

func TestTheRetentionClockContinuesAfterKillNine(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	old := harness.ECKey(t)
	current := harness.ECKey(t)
	dir := t.TempDir()
	keyFile := harness.TempFile(t, "sa.key", old.PrivatePEM)
	server := harness.Serve(t, publicFlags(t, ca, "--service-account-key-file="+keyFile, "--key-retention=1h", "--state-dir="+dir)...)
	harness.ReplaceFile(t, keyFile, current.PrivatePEM)
	awaitRecord(t, dir, "droppedAt")
	before := reportedKey(t, server, old)

	if _, content := recordIn(dir); strings.Contains(content, `"d":`) {
		t.Fatal("the record holds a private key")
	}
	server.Restart(t)
	harness.WaitForKeys(t, ca.Client(server.Address), publicJWKS, current, old)
	after := reportedKey(t, server, old)
	if after.State != "retained" || !after.RetainedUntil.Equal(before.RetainedUntil) || !after.PublishedSince.Equal(before.PublishedSince) {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
}

func TestABadRecordOrStoreIsReportedAndLiveKeysAreServed(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	dir := t.TempDir()
	flags := publicFlags(t, ca, "--service-account-key-file="+harness.KeyFile(t, key), "--refresh-interval=50ms")
	server := harness.Serve(t, append(flags, "--state-dir="+dir)...)
	awaitRecord(t, dir, key.ID)
	path, whole := recordIn(dir)
	damages := map[string]string{whole[:len(whole)/2]: "is corrupt", "": "the record is corrupt", `{"version":4,"more":true}`: "has version 4"}
	for content, want := range damages {
		server.Kill()
		harness.ReplaceFile(t, path, []byte(content))
		server.Restart(t)
		harness.WaitForKeys(t, ca.Client(server.Address), publicJWKS, key)
		expectParts(t, harness.Run(t, "keys", "--admin-address="+server.AdminAddress).Stdout, "problem: state in "+path, want)
		expectParts(t, server.Admin(t, "/metrics").Body, "issuer_discovery_state_healthy 0")
		if left, _ := os.ReadFile(path); string(left) != content {
			t.Errorf("the record %q became %q", content, left)
		}
	}
	server.Restart(t, append(flags, "--state-dir="+filepath.Join(path, "below-a-file"))...)
	harness.WaitForKeys(t, ca.Client(server.Address), publicJWKS, key)
	server.WaitForLog(t, "not a directory")
}

func TestAServerThatStartsWithItsClusterDownServesWhatItRemembers(t *testing.T) {
	t.Parallel()
	const renamed = "https://renamed.example.com"
	api := harness.StartAPIServer(t, harness.APIServerConfig{})
	ca := harness.NewCA(t)
	dir := t.TempDir()
	server := harness.Serve(t, append(openServeFlags(t, ca, "kubernetes.default.svc"),
		"--kubeconfig="+api.Kubeconfig(t, api.AdminToken), "--state-dir="+dir, "--state-namespace=default", "--refresh-interval=200ms")...)
	client := ca.Client(server.Address)
	token := relyingToken(t, api)
	awaitRecord(t, dir, api.Key.ID)

	api.Stop()
	server.Restart(t)
	server.WaitReady(t)
	discoverWithGoOIDC(t, client, harness.Issuer).accepts(t, "a token of the cluster that is down", token)
	awaitText(t, "stale source: apiserver:", func() string { return harness.Run(t, "keys", "--admin-address="+server.AdminAddress).Stdout })
	if key := reportedKey(t, server, api.Key); !key.SafeToSignFrom.IsZero() {
		t.Errorf("a key that no replica has confirmed is called safe: %+v", key)
	}

	next := harness.ECKey(t)
	api.Start(t, harness.APIServerConfig{Issuers: []string{renamed}, SigningKey: next})
	harness.WaitForKeys(t, client, defaultIssuerJWKS, next)
	expectParts(t, harness.Get(t, client, defaultIssuerConfiguration).Body, `"issuer":"`+renamed+`"`)
	awaitText(t, "issuer_discovery_state_healthy 1", func() string { return server.Admin(t, "/metrics").Body })
}

func TestReplicasShareTheirMemoryThroughConfigMaps(t *testing.T) {
	t.Parallel()
	const namespace = "shared-state"
	api := harness.SharedAPIServer(t)
	ca := harness.NewCA(t)
	api.ServiceAccount(t, namespace, "unused")
	configMaps := api.Client.CoreV1().ConfigMaps(namespace)
	record := func() corev1.ConfigMap {
		list, err := configMaps.List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=issuer-discovery"})
		if err != nil || len(list.Items) == 0 {
			return corev1.ConfigMap{}
		}
		// Any revocations come second.
		return list.Items[0]
	}
	stored := func() string { return record().Data["state.json"] }
	old := harness.ECKey(t)
	current := harness.ECKey(t)
	next := harness.ECKey(t)
	keyFile := harness.KeyFile(t, old)
	flags := func(token string, more ...string) []string {
		return publicFlags(t, ca, append(more, "--service-account-key-file="+keyFile, "--key-retention=1h", "--refresh-interval=200ms",
			"--state-namespace="+namespace, "--kubeconfig="+api.Kubeconfig(t, token))...)
	}

	first := harness.Serve(t, flags(api.AdminToken)...)
	harness.ReplaceFile(t, keyFile, current.PublicPEM)
	awaitText(t, "droppedAt", stored)
	annotated := record()
	annotated.Annotations = map[string]string{"backup": "daily"}
	if _, err := configMaps.Update(t.Context(), &annotated, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}

	// A new replica's very first answer has the key that only the other has seen.
	second := harness.Serve(t, flags(api.AdminToken)...)
	want := harness.Get(t, ca.Client(first.Address), publicJWKS)
	got := harness.Get(t, ca.Client(second.Address), publicJWKS)
	if got.Body != want.Body || got.Header.Get("Etag") != want.Header.Get("Etag") || !strings.Contains(got.Body, old.ID) {
		t.Errorf("the new replica serves %s, and the old one %s", got.Body, want.Body)
	}

	// Both write the same change at once, and then agree on its times and stop writing.
	harness.ReplaceFile(t, keyFile, next.PublicPEM)
	harness.Eventually(t, "the replicas agree", func() error {
		one := reportOf(t, first).Issuers[0].Keys
		two := reportOf(t, second).Issuers[0].Keys
		if len(one) != 3 || fmt.Sprint(one) != fmt.Sprint(two) {
			return fmt.Errorf("%+v against %+v", one, two)
		}
		return nil
	})
	settled := record()
	since := time.Now()
	harness.Eventually(t, "five more refreshes", func() error {
		if read := reportOf(t, second).Issuers[0].Sources[0].LastSuccess; read.Sub(since) < time.Second {
			return fmt.Errorf("last read at %s", read)
		}
		return nil
	})
	if now := record(); now.ResourceVersion != settled.ResourceVersion || now.Annotations["backup"] != "daily" {
		t.Errorf("with nothing changing, the record went from %v to %v", settled, now)
	}

	first.Kill()
	second.Restart(t, flags(api.AdminToken, "--revoked-keys-file="+harness.TempFile(t, "revoked", []byte(old.ID)))...)
	harness.WaitForKeys(t, ca.Client(second.Address), publicJWKS, current, next)
	awaitText(t, "withdrawnAt", stored)
	first.Restart(t)
	harness.WaitForKeys(t, ca.Client(first.Address), publicJWKS, current, next)

	forbidden := harness.Serve(t, flags(api.StrangerToken)...)
	harness.WaitForKeys(t, ca.Client(forbidden.Address), publicJWKS, next)
	forbidden.WaitForLog(t, "grant list, create and update")
}

func TestARevocationReachesAFollowerDownToAnEmptySet(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	revoked := harness.TempFile(t, "revoked", nil)
	upstream := harness.Serve(t, append(openServeFlags(t, ca), "--service-account-issuer="+publicIssuer,
		"--service-account-key-file="+harness.KeyFile(t, a, b), "--revoked-keys-file="+revoked)...)
	follower := harness.Serve(t, publicFlags(t, ca, "--from-jwks-url=https://"+upstream.Address+"/openid/v1/jwks",
		"--jwks-certificate-authority="+ca.File, "--refresh-interval=100ms")...)
	client := ca.Client(follower.Address)

	upstream.Kill()
	follower.WaitForLog(t, "its last good keys stay published")
	harness.WaitForKeys(t, client, publicJWKS, a, b)
	upstream.Restart(t)
	harness.ReplaceFile(t, revoked, []byte(a.ID))
	harness.WaitForKeys(t, client, publicJWKS, b)
	harness.ReplaceFile(t, revoked, []byte(a.ID+"\r\n"+b.ID+" # leaked too\r\n"))
	harness.WaitForKeys(t, client, publicJWKS)
	if got := harness.Get(t, client, publicJWKS); got.Code != http.StatusOK || got.Body != `{"keys":[]}` {
		t.Errorf("%+v", got)
	}
}

func TestKeysWaitPassesOnlyOnceTheKeyHasBeenVisible(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	address := harness.FreeAddress(t)
	keyFile := harness.KeyFile(t, old)
	harness.Serve(t, append(openServeFlags(t, ca), "--listen-address="+address, "--service-account-issuer=https://"+address,
		"--service-account-key-file="+keyFile, "--cache-max-age=1m")...)
	wait := func(flags ...string) harness.Command {
		args := append([]string{"keys", "wait", "--issuer=https://" + address, "--certificate-authority=" + ca.File}, flags...)
		return harness.Command{Args: args}
	}

	byDefault := wait("--kid", old.ID).Start(t)
	byDefault.WaitForLog(t, "visible for 0s of 21m0s; 21m0s left\n")
	byDefault.Signal(t, os.Interrupt)
	if result := byDefault.Wait(t); result.Code != 1 || result.Stdout != "" {
		t.Errorf("an interrupted wait: %+v", result)
	}
	early := wait("--kid", next.ID, "--for=0", "--timeout=300ms", "--output=json").Run(t)
	if early.Code != 1 || !strings.Contains(early.Stdout, `"safe": false`) {
		t.Errorf("a key that isn't published: %+v", early)
	}
	if result := wait("--kid=a", "--key-file="+keyFile, "--for=-1s").Run(t); result.Code != 2 || strings.Count(result.Stderr, "error: ") != 2 {
		t.Errorf("wrong flags: %+v", result)
	}

	waiting := wait("--key-file="+harness.TempFile(t, "next.key", next.PrivatePEM), "--for=1s").Start(t)
	waiting.WaitForLog(t, "waiting: the issuer doesn't publish the key "+next.ID)
	added := time.Now()
	harness.ReplaceFile(t, keyFile, harness.PublicPEM(old, next))
	result := waiting.Wait(t)
	if result.Code != 0 || result.Stdout != "safe to sign with: "+next.ID+"\n" || strings.Contains(result.Stderr, "\r") ||
		time.Since(added) < time.Second {
		t.Errorf("after %s: %+v", time.Since(added), result)
	}
}
