//go:build linux

package chaos

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// apiserver has a kube-apiserver's two documents, and fails on demand.
type apiserver struct {
	t                   *testing.T
	address, kubeconfig string
	certificate         tls.Certificate
	server              *http.Server

	keys  atomic.Pointer[jose.JSONWebKeySet]
	fault atomic.Pointer[http.HandlerFunc]
}

func newAPIServer(t *testing.T, ca *harness.CA) *apiserver {
	a := &apiserver{t: t, address: harness.FreeAddress(t), certificate: ca.Issue(t).TLS}
	a.kubeconfig = (&harness.Cluster{CA: ca}).KubeconfigFor(t, a.address, "any")
	a.start()
	t.Cleanup(func() { a.stop() })
	return a
}

func (a *apiserver) start() {
	listener, err := tls.Listen("tcp", a.address, &tls.Config{Certificates: []tls.Certificate{a.certificate}})
	if err != nil {
		a.t.Fatal(err)
	}
	server := &http.Server{Handler: a, ErrorLog: log.New(io.Discard, "", 0)}
	a.server = server
	go func() { _ = server.Serve(listener) }()
}

func (a *apiserver) stop() (start func()) {
	_ = a.server.Close()
	return a.start
}

func (a *apiserver) list(keys ...*harness.Key) {
	var set jose.JSONWebKeySet
	for _, key := range keys {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: key.Public(), KeyID: key.ID, Algorithm: string(jose.ES256), Use: "sig"})
	}
	a.keys.Store(&set)
}

func (a *apiserver) answerWith(fault http.HandlerFunc) (end func()) {
	a.fault.Store(&fault)
	return func() { a.fault.Store(nil) }
}

func (a *apiserver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch fault := a.fault.Load(); {
	case fault != nil:
		(*fault)(w, r)
	case r.URL.Path == route.JWKSPath:
		_ = json.NewEncoder(w).Encode(a.keys.Load())
	default:
		fmt.Fprintf(w, `{"issuer":%q}`, issuer)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// fail has a body that would withdraw every key if it were believed.
func fail(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, `{"keys":[]}`, http.StatusInternalServerError)
}

func loginPage(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, "<!DOCTYPE html><html><body>Sign in to continue</body></html>")
}

func endlessBody(w http.ResponseWriter, _ *http.Request) {
	_, err := io.WriteString(w, `{"keys":[]}`)
	for spaces := bytes.Repeat([]byte(" "), 32<<10); err == nil; {
		_, err = w.Write(spaces)
	}
}
