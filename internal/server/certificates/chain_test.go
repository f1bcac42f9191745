package certificates

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAChainInAnyOrderIsServedFromItsLeafToItsRoot(t *testing.T) {
	// They are made from the root down. The last is of another CA.
	chain := make([][]byte, 4)
	var signer *x509.Certificate
	var key *harness.Key
	for _, i := range []int{3, 2, 1, 0} {
		own := harness.ECKey(t)
		template := &x509.Certificate{Subject: pkix.Name{CommonName: fmt.Sprint(i)}, BasicConstraintsValid: true, IsCA: i > 0}
		if i >= 2 {
			signer = template
			key = own
		}
		der, err := x509.CreateCertificate(rand.Reader, template, signer, own.Public(), key.Signer)
		expect(t, "the error", err, nil)
		chain[i] = der
		signer = template
		key = own
	}
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}, {1, 0}, {3, 2, 0, 1}} {
		var file []byte
		for _, i := range order {
			file = append(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain[i]})...)
		}
		pair := mustLoad(t, filesOf(t, slices.Concat(key.PrivatePEM, file), key.PrivatePEM)).current.Load()
		if !slices.EqualFunc(pair.Certificate, chain[:len(order)], bytes.Equal) || !bytes.Equal(pair.Leaf.Raw, chain[0]) {
			t.Errorf("%v is served in the wrong order", order)
		}
	}
}

func TestAKeyWithAnExplicitCurveIsNamed(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil {
		harness.Unavailable(t, "openssl is not installed")
	}
	key, err := exec.CommandContext(t.Context(), "openssl", "ecparam", "-name", "prime256v1", "-genkey", "-param_enc", "explicit").Output()
	expect(t, "openssl's error", err, nil)
	_, err = Load(filesOf(t, harness.NewCA(t).Issue(t).CertPEM, key))
	if !strings.Contains(fmt.Sprint(err), "-param_enc named_curve") {
		t.Errorf("got %v", err)
	}
}
