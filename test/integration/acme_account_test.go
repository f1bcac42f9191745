package integration

import (
	"crypto/tls"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const eabKey = "-_-_YSBtYWRlLXVwIGtleSBvZiBhbiBleHRlcm5hbCBhY2NvdW50IQ"

func TestACMERegistersWithAnExternalAccountOnce(t *testing.T) {
	t.Parallel()
	ca := startPebble(t, 90*24*3600, `"externalAccountBindingRequired": true`, `"externalAccountMACKeys": {"ops": "`+eabKey+`"}`)
	key := publishKeyFlag(t, harness.ECKey(t))
	binding := func(hmacKey string) []string {
		return []string{"--acme-eab-key-id=ops", "--acme-eab-hmac-key-file=" + harness.TempFile(t, "eab-key", []byte(hmacKey+"\r\n"))}
	}
	const wrongKey = "YW5vdGhlciBtYWRlLXVwIGtleSBvZiBhbiBleHRlcm5hbCBhY2NvdW50"
	for _, step := range []struct {
		host   string
		flags  []string
		phrase string
	}{
		{acmeBlue, nil, "it needs an external account binding"},
		{acmeBlue, binding(wrongKey), "check --acme-eab-key-id"},
		{acmeBlue, binding(eabKey), "got a certificate"},
		// The account outlasts its binding.
		{acmeGreen, binding(wrongKey), "got a certificate"},
		{acmeKeys, nil, "got a certificate"},
	} {
		issuer := "--service-account-issuer=https://" + step.host + ca.port
		server := harness.Serve(t, slices.Concat(ca.flags, step.flags, []string{issuer, key, "-v=4"})...)
		server.WaitForLog(t, step.phrase)
		if output := server.Admin(t, "/status").Body + server.Log(); strings.Contains(output, eabKey) || strings.Contains(output, wrongKey) {
			t.Errorf("the key is shown: %s", output)
		}
		server.Kill()
	}
}

func TestACMEWaitsOutAShortRetryAfterWithinItsOrder(t *testing.T) {
	t.Parallel()
	ca := startPebble(t, 90*24*3600)
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.apiCA.Pool()}},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "https"
			r.Out.URL.Host = ca.directory
		},
	}
	var finalizations atomic.Int32
	front := publishTLS(t, ca.apiCA.Issue(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/finalize-order/") && finalizations.Add(1) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	ca.flags[slices.Index(ca.flags, "--acme-directory-url=https://"+ca.directory+"/dir")] = "--acme-directory-url=https://" + front + "/dir"
	harness.Serve(t, append(ca.flags, "--service-account-issuer=https://"+acmeBlue+ca.port, publishKeyFlag(t, harness.ECKey(t)))...)
	ca.awaitCertificate(t, acmeBlue)
	if ca.orders() != 1 || finalizations.Load() < 2 {
		t.Errorf("there were %d orders, and %d requests to finalize one", ca.orders(), finalizations.Load())
	}
}
