package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func keysOf(server *harness.Server, flags ...string) harness.Command {
	return harness.Command{Args: append([]string{"keys", "--admin-address=" + server.AdminAddress}, flags...)}
}

var undoCommand = regexp.MustCompile(`(?m)^  issuer-discovery (keys unrevoke .*)$`)

func TestARevocationReachesEveryReplicaAndLastsUntilThePrintedCommandUndoesIt(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"a directory", "ConfigMaps"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			ca := harness.NewCA(t)
			leaked := harness.ECKey(t)
			kept := harness.ECKey(t)
			common := []string{publishKeyFlag(t, leaked, kept), "--refresh-interval=100ms"}
			var cluster []string
			if store == "ConfigMaps" {
				api := harness.SharedAPIServer(t)
				api.ServiceAccount(t, "lasting-revocation", "unused")
				cluster = []string{"--kubeconfig=" + api.Kubeconfig(t, api.AdminToken)}
				common = append(common, "--state-namespace=lasting-revocation", cluster[0])
			} else {
				common = append(common, "--state-dir="+t.TempDir())
			}
			list := harness.TempFile(t, "revoked", nil)
			first := harness.Serve(t, append(publicFlags(t, ca, common...), "--revoked-keys-file="+list)...)
			withoutList := harness.Serve(t, publicFlags(t, ca, common...)...)
			awaitBoth := func(keys ...*harness.Key) {
				t.Helper()
				harness.WaitForKeys(t, ca.Client(first.Address), publicJWKS, keys...)
				harness.WaitForKeys(t, ca.Client(withoutList.Address), publicJWKS, keys...)
			}
			publishRun(t, keysOf(first, "--check", "--revoked="+leaked.ID), 1, "not revoked: "+publicIssuer+" publishes the key")

			harness.ReplaceFile(t, list, []byte("sha256:"+leaked.ID[:42]+"\n"))
			awaitBoth(kept)
			publishRun(t, keysOf(withoutList, "--check", "--revoked=kid="+leaked.ID), 0, "revoked: kid="+leaked.ID+" for "+publicIssuer)
			publishRun(t, keysOf(first, "--check", "--revoked=mistyped"), 1, "the server knows no key")

			harness.ReplaceFile(t, list, nil)
			first.Restart(t)
			first.WaitReady(t)
			shown := publishRun(t, keysOf(first, "--check", "--revoked="+leaked.ID), 0, "revoked (on no list)").Stdout
			undo := harness.Command{Args: append(strings.Fields(undoCommand.FindStringSubmatch(shown)[1]), cluster...)}
			publishRun(t, undo, 0, "unrevoked: "+leaked.ID+" for "+publicIssuer)
			awaitBoth(leaked, kept)
			publishRun(t, undo, 1, "no revocation of")
		})
	}
}

func TestTheCheckOfARevocationAllowsForAnIssuerThatItHasEmptied(t *testing.T) {
	t.Parallel()
	key := harness.ECKey(t)
	server := harness.Serve(t, publicFlags(t, harness.NewCA(t), publishKeyFlag(t, key), publishRevokeFlag(t, key.ID))...)
	publishRun(t, keysOf(server, "--check"), 1)
	publishRun(t, keysOf(server, "--check", "--revoked="+key.ID), 0)
	publishRun(t, keysOf(server, "--revoked="+key.ID), 2, "--revoked: has no effect without --check")
}

func TestUnrevokeGuessesNeitherAKeyNorAStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store := "--state-dir=" + filepath.Join(dir, "state")
	blue := harness.ECKey(t)
	green := harness.ECKey(t)
	publishWrite(t, dir, "blue.json", publishJWKS(t, publishAlias(blue, "key-1")))
	publishWrite(t, dir, "green.json", publishJWKS(t, publishAlias(green, "key-1")))
	publishWrite(t, dir, "fleet.yaml", publishConfiguration(
		publishEntry("/blue", "blue.json", "publishTo: blue"), publishEntry("/green", "green.json", "publishTo: green"),
	))
	harness.Run(t, "publish", "--config="+filepath.Join(dir, "fleet.yaml"), store, publishRevokeFlag(t, "key-1"))

	unrevoke := func(flags ...string) harness.Command {
		return harness.Command{Args: append([]string{"keys", "unrevoke"}, flags...)}
	}
	publishRun(t, unrevoke(), 2, "--kid: is required", "give the server's store")
	publishRun(t, unrevoke("--kid=key-1", store+"-typo"), 2, "no such file")
	publishRun(t, unrevoke("--kid=key-1", store), 2, "names 2 revoked keys", blue.ID, green.ID)
	publishRun(t, unrevoke("--kid=key-1", store, "--issuer="+publishedIssuer), 0, "unrevoked: "+blue.ID)

	harness.Run(t, "publish", "--config="+filepath.Join(dir, "fleet.yaml"), store)
	wantCopy(t, filepath.Join(dir, "blue"), publishAlias(blue, "key-1"))
	wantCopy(t, filepath.Join(dir, "green"))
}

func TestARoutinePublishBringsNoRevokedKeyBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	leaked := harness.ECKey(t)
	kept := harness.ECKey(t)
	onlyCopied := harness.ECKey(t)
	store := "--state-dir=" + t.TempDir()
	publishWrite(t, dir, copiedJWKS, publishJWKS(t, leaked, kept, onlyCopied))
	publishRun(t, publishTo(dir, store, publishKeyFlag(t, leaked, kept), publishRevokeFlag(t, leaked.ID, onlyCopied.ID)), 0)
	wantCopy(t, dir, kept)
	publishRun(t, publishTo(dir, store, publishKeyFlag(t, leaked, kept, onlyCopied)), 0)
	wantCopy(t, dir, kept)
}

// heldSource is a JWKS URL that answers only once it is released. asked is closed at its first request.
func heldSource(t *testing.T, keys ...*harness.Key) (source *publishSource, asked <-chan struct{}, release func()) {
	t.Helper()
	ca := harness.NewCA(t)
	body := publishJWKS(t, keys...)
	first := make(chan struct{})
	released := make(chan struct{})
	noteRequest := sync.OnceFunc(func() { close(first) })
	address := publishTLS(t, ca.Issue(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		noteRequest()
		select {
		case <-released:
			_, _ = w.Write(body)
		case <-r.Context().Done():
		}
	}))
	return &publishSource{url: "https://" + address, ca: ca.File}, first, func() { close(released) }
}

func TestARunThatBeganBeforeAnEmergencyOneDoesNotUndoIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	leaked := harness.ECKey(t)
	kept := harness.ECKey(t)
	store := "--state-dir=" + t.TempDir()
	slow, asked, release := heldSource(t, leaked, kept)
	routine := publishTo(dir, slow.flags(store)...).Start(t)
	<-asked
	publishRun(t, publishTo(dir, store, publishKeyFlag(t, leaked, kept), publishRevokeFlag(t, leaked.ID)), 0)
	release()
	routine.Wait(t)
	wantCopy(t, dir, kept)
}

func TestARunThatIsKilledAfterItHasRevokedAKeyHasStoredThat(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	leaked := harness.ECKey(t)
	kept := harness.ECKey(t)
	copied := filepath.Join(dir, "blue")
	keyFile := harness.KeyFile(t, leaked, kept)
	store := "--state-dir=" + t.TempDir()
	routine := publishTo(copied, store, "--service-account-key-file="+keyFile)
	publishRun(t, routine, 0)

	slow, _, _ := heldSource(t)
	publishWrite(t, dir, "fleet.yaml", publishConfiguration(
		publishEntry("/blue", keyFile, "publishTo: blue"),
		fmt.Sprintf("url: https://green.example, publishTo: green, sources: [{jwks: {url: %q, certificateAuthority: %q}}]", slow.url, slow.ca),
	))
	flags := []string{"publish", "--config=" + filepath.Join(dir, "fleet.yaml"), store, publishRevokeFlag(t, leaked.ID)}
	emergency := harness.Command{Args: flags}.Start(t)
	harness.Eventually(t, "the revocation", func() error { return copyLists(copied, copiedJWKS, kept) })
	emergency.Kill()
	publishRun(t, routine, 0)
	wantCopy(t, copied, kept)
}

func TestPublishRevokesBesideABadLineAndRemembersThat(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	leaked := harness.ECKey(t)
	kept := harness.ECKey(t)
	routine := []string{"--state-dir=" + t.TempDir(), publishKeyFlag(t, leaked, kept)}
	publishRun(t, publishTo(dir, routine...), 0)
	publishRun(t, publishTo(dir, append(routine, publishRevokeFlag(t, kept.ID+" -> new", leaked.ID))...), 2, "line 1 has more than one word")
	wantCopy(t, dir, kept)
	publishRun(t, publishTo(dir, routine...), 0)
	wantCopy(t, dir, kept)
}

func TestPublishRevokesInTheCopyOfAnInvalidEntry(t *testing.T) {
	t.Parallel()
	for name, typo := range map[string][2]string{
		"an unknown field": {"sources:", "keyRetension: 1h, sources:"},
		"no sources":       {"sources:", "source:"},
		"no url":           {"url:", "ulr:"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			listed := harness.ECKey(t)
			inEntry := harness.ECKey(t)
			kept := harness.ECKey(t)
			entry := publishEntry("/blue", harness.KeyFile(t, listed, inEntry, kept), "publishTo: copy")
			store := "--state-dir=" + t.TempDir()
			publish := func(entry string, flags ...string) harness.Command {
				publishWrite(t, dir, "fleet.yaml", publishConfiguration(entry))
				return harness.Command{Args: append([]string{"publish", "--config=" + filepath.Join(dir, "fleet.yaml"), store}, flags...)}
			}
			publishRun(t, publish(entry), 0)

			invalid := strings.Replace(entry, typo[0], typo[1], 1) + fmt.Sprintf(", revokedKeyIDs: [%q]", inEntry.ID)
			publishRun(t, publish(invalid, publishRevokeFlag(t, listed.ID)), 2, "unknown field", "removed key "+listed.ID)
			wantCopy(t, filepath.Join(dir, "copy"), kept)
			publishRun(t, publish(entry), 0)
			wantCopy(t, filepath.Join(dir, "copy"), kept)
		})
	}
}

func TestPublishRevokesInTheCopiesOfAnInvalidTemplate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	leaked := harness.ECKey(t)
	kept := harness.ECKey(t)
	m := newManagement(t, harness.SharedAPIServer(t), "publishTo: "+dir+"/{name}")
	m.put("blue", harness.PublicPEM(leaked, kept), nil, "")
	flags := append(m.flags("issuer-discovery-publisher"), "--state-dir="+t.TempDir())
	publishRun(t, harness.Command{Args: append([]string{"publish"}, flags...)}, 0)

	path := strings.TrimPrefix(flags[0], "--config=")
	harness.ReplaceFile(t, path, []byte(strings.Replace(publishRead(t, path, ""), "keyRetention", "keyRetension", 1)))
	publishRun(t, harness.Command{Args: append([]string{"publish", publishRevokeFlag(t, leaked.ID)}, flags...)}, 2, "keyRetension")
	wantCopy(t, filepath.Join(dir, "blue"), kept)
}

func TestPublishRevokesAtOnceButAddsNoKeyBeforeItsStoreHasAnswered(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--watch", "--output=text"} {
		dir := t.TempDir()
		leaked := harness.ECKey(t)
		kept := harness.ECKey(t)
		added := harness.ECKey(t)
		publishRun(t, publishTo(dir, publishKeyFlag(t, leaked, kept)), 0)

		blocked := harness.TempFile(t, "state", nil)
		command := publishTo(dir, mode, "--state-dir="+blocked, publishKeyFlag(t, leaked, kept, added), publishRevokeFlag(t, leaked.ID))
		if mode == "--watch" {
			command.Args = append(command.Args, "--admin-address="+harness.FreeAddress(t))
		}
		process := command.Start(t)
		process.Await(t, "the revocation alone", func() error { return copyLists(dir, copiedJWKS, kept) })
		publishMust(t, os.Remove(blocked))
		harness.Eventually(t, "the new key", func() error { return copyLists(dir, copiedJWKS, kept, added) })
	}
}

func TestPublishWithoutARetentionEndsNoneOfServes(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	old := harness.ECKey(t)
	current := harness.ECKey(t)
	store := t.TempDir()
	keyFile := harness.KeyFile(t, old)
	flags := []string{"--service-account-key-file=" + keyFile, "--state-dir=" + store}
	server := harness.Serve(t, publicFlags(t, ca, append(flags, "--key-retention=24h")...)...)
	awaitRecord(t, store, old.ID)
	server.Kill()

	harness.ReplaceFile(t, keyFile, current.PublicPEM)
	dir := t.TempDir()
	publishRun(t, harness.Command{Args: append([]string{"publish", dir, "--service-account-issuer=" + publicIssuer}, flags...)}, 0)
	wantCopy(t, dir, current)
	server.Restart(t)
	harness.WaitForKeys(t, ca.Client(server.Address), publicJWKS, old, current)
}

func TestAMisspeltIDIsStillThatKeyToValidateAndToKeysWait(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	address := harness.FreeAddress(t)
	issuer := []string{"--service-account-issuer=https://" + address, publishKeyFlag(t, key)}
	validate := harness.Command{Args: append([]string{"validate", publishRevokeFlag(t, key.ID[1:], "mistyped")}, issuer...)}
	publishRun(t, validate, 0, "every key in the key files is revoked", "line 2 (mistyped) matches no known key")

	harness.Serve(t, append(append(openServeFlags(t, ca), "--listen-address="+address), issuer...)...)
	wait := []string{
		"keys", "wait", "--issuer=https://" + address, "--certificate-authority=" + ca.File, "--for=0", "--kid=sha256:" + key.ID[:42],
	}
	publishRun(t, harness.Command{Args: wait}, 0, "safe to sign with: "+key.ID)
	harness.Command{Args: append(wait, "--gone")}.Start(t).WaitForLog(t, "the issuer still publishes the key "+key.ID)
}

func TestAnUnknownAnnotationGetsAnEvent(t *testing.T) {
	t.Parallel()
	m := newManagement(t, harness.SharedAPIServer(t))
	key := harness.ECKey(t)
	_, err := m.api.Client.CoreV1().Secrets(m.tenants).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "blue-sa",
			Labels:      map[string]string{"cluster.x-k8s.io/cluster-name": "blue"},
			Annotations: map[string]string{"issuer-discovery/revoked-key-id": key.ID},
		},
		Data: map[string][]byte{"tls.crt": key.PublicPEM},
	}, metav1.CreateOptions{})
	publishMust(t, err)
	m.serve()
	m.awaitEvent(`the annotation "issuer-discovery/revoked-key-id" is unknown`)
}

func TestAStateConfigMapWithNoDataCanBeReplaced(t *testing.T) {
	t.Parallel()
	const namespace = "state-without-data"
	api := harness.SharedAPIServer(t)
	api.ServiceAccount(t, namespace, "unused")
	empty := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "issuer-discovery-state-empty"}}
	_, err := api.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), empty, metav1.CreateOptions{})
	publishMust(t, err)
	store, err := state.ConfigMaps(api.Config(api.AdminToken), namespace)
	publishMust(t, err)
	_, err = state.Update(t.Context(), store, "empty", func([]byte) ([]byte, error) { return []byte("{}"), nil })
	publishMust(t, err)
	if stored, err := store.Get(t.Context(), "empty"); err != nil || string(stored.Data) != "{}" {
		t.Errorf("got %q, %v", stored.Data, err)
	}
}
