package jwks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func TestARemoteKeyWithAnyPrivateMemberIsSkipped(t *testing.T) {
	private := jwk(testkeys.EC(1), `"kid":"a",`)
	public := jwk(keyA.Public(), `"kid":"a",`)
	rsaKey := testkeys.Must(jwks.NewKey("", testkeys.RSA().Public()))
	for name, test := range map[string]struct {
		document string
		leaked   jwks.Key
	}{
		"alone":                     {list(private), keyA},
		"after its public half":     {list(public, private), keyA},
		"before it, under other ID": {list(jwk(testkeys.EC(1), `"kid":"other",`), public), keyA},
		"marked for encryption":     {list(public, jwk(testkeys.EC(1), `"use":"enc",`)), keyA},
		"beside a broken key":       {list(private, `{"kty":"RSA"}`), keyA},
		"after many warnings":       {list(append(slices.Repeat([]string{"7"}, 50), private)...), keyA},
		"only a prime":              {list(jwk(rsaKey.Public(), `"p":"AQAB",`)), rsaKey},
		"only the exponent":         {list(jwk(rsaKey.Public(), `"d":"AQAB",`)), rsaKey},
	} {
		got, err := jwks.ParseRemote([]byte(test.document))
		warns := strings.Contains(fmt.Sprint(got.Warnings), "anyone can sign")
		isReported := warns && slices.Equal(got.Leaked, []string{test.leaked.Fingerprint()})
		if err != nil || got.Keys.Len() > 0 || !isReported {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestPrivateMembersWithNoValueAreNoLeak(t *testing.T) {
	got, err := jwks.ParseRemote([]byte(list(jwk(keyA.Public(), `"kid":"a","d":null,"p":null,"oth":[],`))))
	if err != nil || !got.Keys.Equal(testkeys.Set(keyA)) || got.Leaked != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestALeakedKeyIsNeitherPublishedNorRetained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := newStub("remote", keyA, keyB)
		file := newStub("file", keyA)
		k := newKeyring(24*time.Hour, remote, file)
		var shared store
		refresh(t, k)
		shared.sync(k)

		remote.reading = testkeys.Must(jwks.ParseRemote([]byte(list(jwk(testkeys.EC(1), `"kid":"a",`), jwk(keyB.Public(), `"kid":"b",`)))))
		refresh(t, k)
		wantKeys(t, k, keyB)
		remote.fail()
		refresh(t, k)
		wantKeys(t, k, keyB)
		shared.sync(k)
		beside := newKeyring(0, newStub("remote").fail(), file)
		shared.sync(beside)
		refresh(t, beside)
		wantKeys(t, beside, keyB)

		// Once no source mentions the key, its retention doesn't bring it back, here or after a restart.
		remote.reading = jwks.Reading{}
		remote.list(keyB)
		file.list(keyB)
		refresh(t, k)
		wantKeys(t, k, keyB)
		restarted := newKeyring(24*time.Hour, newStub("remote").fail(), newStub("file").fail())
		shared.sync(restarted)
		wantKeys(t, restarted, keyB)
	})
}
