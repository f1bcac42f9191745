package herd

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// Tokens returns different tokens of twenty service accounts, from the TokenRequest API.
func Tokens(t testing.TB, api *harness.APIServer, count int) []string {
	t.Helper()
	const namespace, accounts = "herd", 20
	tokens := make([]string, count)
	for n := range tokens {
		account := fmt.Sprint("sidecar-", n%accounts)
		if n < accounts {
			api.ServiceAccount(t, namespace, account)
		}
		accounts := api.Client.CoreV1().ServiceAccounts(namespace)
		issued, err := accounts.CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if err != nil {
			t.Fatal(err)
		}
		tokens[n] = issued.Status.Token
	}
	return tokens
}

// Flood has 100 clients send forged tokens, each new and naming the cluster's key, up to 1,000 a second. It
// fails the test if one is let in. stop returns how many were sent.
func (h Herd) Flood(t testing.TB, api *harness.APIServer) (stop func() int) {
	forger := fakeissuer.Renamed(harness.ECKey(t), api.Key.ID)
	var sent atomic.Int64
	var stopped atomic.Bool
	var clients sync.WaitGroup
	for range 100 {
		clients.Go(func() {
			transport := &http.Transport{DialContext: harness.Hosts{"*": h.Address}.DialContext, TLSClientConfig: &tls.Config{RootCAs: h.CA.Pool()}}
			defer transport.CloseIdleConnections()
			for ; !stopped.Load(); time.Sleep(100 * time.Millisecond) {
				token := fakeissuer.Token(t, forger, harness.Issuer, fakeissuer.Object{"aud": []string{harness.Issuer}, "jti": fmt.Sprint(sent.Add(1))})
				if harness.Expect(http.StatusOK, harness.WithToken(&http.Client{Transport: transport, Timeout: time.Minute}, token), h.URL) == nil {
					t.Error("a forged token was let in")
				}
			}
		})
	}
	return func() int {
		stopped.Store(true)
		clients.Wait()
		return int(sent.Load())
	}
}
