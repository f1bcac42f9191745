package integration

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// faultOnce has the first request that matches go wrong.
func faultOnce(t *testing.T, b backend, matches func(*http.Request) bool, fault http.HandlerFunc) {
	var struck atomic.Bool
	b.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		if !matches(r) || struck.Swap(true) {
			return false
		}
		fault(w, r)
		return true
	})
	t.Cleanup(func() {
		b.setFault(nil)
		if !struck.Load() {
			t.Error("no request met the fault")
		}
	})
}

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet }

func survivesOneFault(t *testing.T, b backend, website *http.Client) {
	// The other tests turn the AWS SDK's retries off.
	b.env = append(slices.Clone(b.env), "AWS_MAX_ATTEMPTS=3")
	drop := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	timeOut := func(w http.ResponseWriter, _ *http.Request) {
		refuseAsStore(w, http.StatusRequestTimeout, "RequestTimeout")
	}
	loseAnswer := func(w http.ResponseWriter, r *http.Request) {
		b.store.ServeHTTP(httptest.NewRecorder(), r)
		drop(w, r)
	}
	cutBody := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "{")
		_ = http.NewResponseController(w).Flush()
		drop(w, r)
	}
	isRead := func(r *http.Request) bool { return !isWrite(r) }
	// The first would create the JWKS, and the others replace it.
	for _, c := range []struct {
		name    string
		matches func(*http.Request) bool
		fault   http.HandlerFunc
	}{
		{"a creation whose answer is lost", isWrite, loseAnswer},
		{"a replacement whose answer is lost", isWrite, loseAnswer},
		{"a 408", isWrite, timeOut},
		{"a dropped read", isRead, drop},
		{"a body that is cut", isRead, cutBody},
	} {
		t.Run(c.name, func(t *testing.T) {
			key := harness.ECKey(t)
			faultOnce(t, b, c.matches, c.fault)
			publishRun(t, b.publish("/retried", publishKeyFlag(t, key)), 0, "wrote "+copiedJWKS)
			harness.WaitForKeys(t, website, publicIssuer+"/retried/"+copiedJWKS, key)
		})
	}

	t.Run("a newer write before the retry", func(t *testing.T) {
		block, meanwhile := hold(t)
		faultOnce(t, b, isWrite, func(w http.ResponseWriter, r *http.Request) {
			b.store.ServeHTTP(httptest.NewRecorder(), r)
			block()
			drop(w, r)
		})
		slow := b.publish("/retried", publishKeyFlag(t, harness.ECKey(t))).Start(t)
		next := harness.ECKey(t)
		meanwhile(func() { publishRun(t, b.publish("/retried", publishKeyFlag(t, next)), 0) })
		expectPrinted(t, slow.Wait(t), 1, "another writer has changed it")
		harness.WaitForKeys(t, website, publicIssuer+"/retried/"+copiedJWKS, next)
	})
}

func repairsAnEncodedObject(t *testing.T, b backend, website *http.Client) {
	key := harness.ECKey(t)
	command := b.publish("/encoded", publishKeyFlag(t, key))
	check := b.publish("/encoded", publishKeyFlag(t, key), "--check")
	publishRun(t, command, 0)
	plain := []byte(harness.Get(t, website, publicIssuer+"/encoded/"+copiedJWKS).Body)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write(plain)
	publishMust(t, zipper.Close())

	// The second is only labelled as gzip.
	for _, body := range [][]byte{zipped.Bytes(), plain} {
		publishMust(t, b.putAsGzip("encoded/"+copiedJWKS, body))
		if got := publishRun(t, check, 1, `Content-Encoding "gzip"`); strings.Contains(got.Stdout, "missing key") {
			t.Errorf("the keys weren't read: %s", got.Stdout)
		}
		publishRun(t, command, 0, "wrote "+copiedJWKS)
		publishRun(t, check, 0, ": current\n")
	}
}
