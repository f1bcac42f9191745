package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// BenchmarkObjects serves 5,000 Secrets of a real kube-apiserver, and counts the requests for them in its audit log.
func BenchmarkObjects(b *testing.B) {
	const objects, issuer = 5000, "https://" + fleetHost + "/kube-public/"
	api := harness.StartAPIServer(b, harness.APIServerConfig{Audit: true})
	workload := harness.StartAPIServer(b, harness.APIServerConfig{Issuers: []string{issuer + "new"}})
	token := workload.Token(b, harness.TokenRequest{Audiences: []string{"vault"}})
	private := harness.RSAKey(b).PrivatePEM
	workload.Stop()
	create := func(namespace, name string, public []byte) error {
		_, err := api.Client.CoreV1().Secrets(namespace).Create(b.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name + "-sa", Labels: map[string]string{"cluster": name}},
			Data:       map[string][]byte{"tls.crt": public, "tls.key": private},
		}, metav1.CreateOptions{})
		return err
	}
	var creating errgroup.Group
	creating.SetLimit(8)
	for n := range objects {
		creating.Go(func() error { return create("default", fmt.Sprint("c", n), madeUpKey()) })
	}
	if err := creating.Wait(); err != nil {
		b.Fatal(err)
	}
	configuration := "{apiVersion: issuer-discovery/v1, kind: Configuration, issuerTemplates: [{url: 'https://" + fleetHost +
		"/{namespace}/{name}', keyRetention: 24h," +
		" objects: {kind: Secret, namespaces: [default, kube-public], labelSelector: cluster, nameSuffix: -sa, key: tls.crt}}]}"
	file := harness.TempFile(b, "fleet.yaml", []byte(configuration))
	requests := func() (count int) {
		for _, event := range api.AuditEvents(b) {
			if strings.Contains(event.RequestURI, "/secrets") && event.UserAgent == "issuer-discovery" &&
				(event.Verb != "watch" || event.Stage == "ResponseStarted") {
				count++
			}
		}
		return count
	}
	rows := []string{"state\tall served s\tpeak MiB\tidle cores\trequests for Secrets\ta new one verifies s"}
	stateDir := "--state-dir=" + b.TempDir()
	for _, run := range [][]string{{"none"}, {"an empty directory", stateDir}, {"that directory again", stateDir}} {
		before := requests()
		serverFlags := append(append(api.CA.Issue(b, fleetHost).Flags(), run[1:]...), "--authorization-mode=AlwaysAllow",
			"--config="+file, "--kubeconfig="+api.Kubeconfig(b, api.AdminToken))
		server, took := timeStart(b, serverFlags...)
		if healthy := server.Metric(b, `issuer_discovery_issuers{state="healthy"}`); healthy != objects {
			b.Fatalf("%v issuers are healthy", healthy)
		}
		time.Sleep(10 * time.Second)
		idle := idleCores(server.Process)
		client := api.CA.Client(server.Address)
		created := time.Now()
		if err := create("kube-public", "new", workload.Key.PublicPEM); err != nil {
			b.Fatal(err)
		}
		// With the state of an earlier run, the issuer has ended, and answers with no keys until the object is seen.
		harness.WaitForKeys(b, client, issuer+"new"+route.JWKSPath, workload.Key)
		ctx := oidc.ClientContext(b.Context(), client)
		must(must(oidc.NewProvider(ctx, issuer+"new")).Verifier(&oidc.Config{ClientID: "vault"}).Verify(ctx, token))
		verified := time.Since(created)
		rows = append(rows, fmt.Sprintf("%s\t%.1f\t%.0f\t%.2f\t%d\t%.2f",
			run[0], took.Seconds(), memory(server.Process, "VmHWM"), idle, requests()-before, verified.Seconds()))
		server.Kill()
		if err := api.Client.CoreV1().Secrets("kube-public").Delete(b.Context(), "new-sa", metav1.DeleteOptions{}); err != nil {
			b.Fatal(err)
		}
	}
	printTable("5,000 objects under one template with two namespaces", rows)
}
