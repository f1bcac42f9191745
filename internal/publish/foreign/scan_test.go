package foreign

import (
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

var (
	ownKey     = testkeys.Named("own", 0)
	foreignKey = testkeys.Named("foreign", 2)
)

// jwkOf returns a key as JSON, with members such as `"use":"enc",` in front.
func jwkOf(public any, members string) string {
	return "{" + members + string(testkeys.Must(jose.JSONWebKey{Key: public}.MarshalJSON()))[1:]
}

func keyList(entries ...string) string { return `{"keys":[` + strings.Join(entries, ",") + "]}" }

func TestAScanFindsEveryKeyThatSomeRelyingPartyWouldTake(t *testing.T) {
	own := jwkOf(ownKey.Public(), `"kid":"own",`)
	planted := jwkOf(foreignKey.Public(), `"kid":"foreign",`)
	pkix := func(public any) string { return Digest(testkeys.Must(x509.MarshalPKIXPublicKey(public))) }
	edwards := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public()
	short := testkeys.MadeUpRSA(512, 0)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate := testkeys.Must(x509.CreateCertificate(rand.Reader, template, template, foreignKey.Public(), testkeys.EC(2)))
	chain := fmt.Sprintf(`"x5c":[%q],`, base64.StdEncoding.EncodeToString(certificate))
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	testkeys.Must(zipper.Write([]byte(keyList(planted))))
	if err := zipper.Close(); err != nil {
		t.Fatal(err)
	}

	const anyDigest = "?"
	stranger := foreignKey.Fingerprint()
	for name, c := range map[string]struct{ body, want string }{
		"beside a bad entry":   {keyList(`{"kty":"RSA"}`, "null", planted), stranger},
		"under a repeated ID":  {keyList(own, jwkOf(foreignKey.Public(), `"kid":"own",`)), stranger},
		"with another use":     {keyList(jwkOf(foreignKey.Public(), `"use":"enc","alg":"ES512",`)), stranger},
		"with a repeated name": {keyList(jwkOf(foreignKey.Public(), `"kid":"a","kid":"b",`)), stranger},
		"in the first list":    {`{"keys":[` + planted + `],"keys":[` + own + `]}`, stranger},
		"before a decoy":       {`{"keys":[` + planted + `],"KEYS":[]}`, stranger},
		"before trailing text": {keyList(planted) + "}x", stranger},
		"in lax JSON":          {`/* " */` + keyList(jwkOf(foreignKey.Public(), `"a":NaN,b:'}',`), ""), stranger},
		"with escapes":         {strings.Replace(keyList(jwkOf(foreignKey.Public(), `"a":"\/\"}\\",`)), `"x"`, `"\u0078"`, 1), stranger},
		"in UTF-16":            {strings.Join(strings.Split(keyList(planted), ""), "\x00") + "\x00", stranger},
		"compressed":           {zipped.String(), stranger},
		"in a certificate":     {keyList(jwkOf(ownKey.Public(), chain)), stranger},
		"of Ed25519":           {keyList(own, jwkOf(edwards, "")), pkix(edwards)},
		"too short":            {keyList(own, jwkOf(short, "")), pkix(short)},
		"symmetric":            {keyList(own, `{"kty":"oct","k":"c2VjcmV0"}`), anyDigest},
		"two keys in one":      {keyList(jwkOf(ownKey.Public(), `"x":"AQAB",`)), anyDigest},
		"own, with other use":  {keyList(jwkOf(ownKey.Public(), `"use":"enc","n":null,`)), ""},
		"own, cut short":       {keyList(own)[:80], ""},
		"an error page":        {"<style>p { color: red }</style> It's gone", ""},
		"an empty file":        {"", ""},
	} {
		keys, isOpaque := ScanKeys(&destination.Object{Body: []byte(c.body)}, nil)
		var others []string
		for _, key := range keys {
			if key.Fingerprint != ownKey.Fingerprint() {
				others = record.Union(others, []string{key.Fingerprint})
			}
		}
		isAsWanted := slices.Equal(others, strings.Fields(c.want)) || c.want == anyDigest && len(others) == 1
		if !isAsWanted || isOpaque {
			t.Errorf("%s: found %q, want %q; opaque: %t", name, others, c.want, isOpaque)
		}
	}
}

func TestAScanSaysWhenAFileMayHideKeys(t *testing.T) {
	for name, o := range map[string]*destination.Object{
		"too large":        {},
		"another encoding": {Body: []byte("\x1b\x03"), Headers: &destination.Headers{ContentEncoding: "br"}},
		"too deep":         {Body: []byte(strings.Repeat(`{"a":`, maxDepth+1))},
		"too many values":  {Body: []byte(keyList(slices.Repeat([]string{`{"a":"b"}`}, maxValues+2)...))},
	} {
		if _, isOpaque := ScanKeys(o, nil); !isOpaque {
			t.Errorf("%s: the file passes for one without keys", name)
		}
	}
}
