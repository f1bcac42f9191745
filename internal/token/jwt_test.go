package token

import (
	"strconv"
	"sync"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestATokenIsTakenAsPeoplePasteIt(t *testing.T) {
	for _, pasted := range []string{
		"ab.c.d", "ab.c.d\n", " ab.c.d \r\n", "Bearer ab.c.d", "bearer   ab.c.d", `"ab.c.d"`, "'Authorization: Bearer ab.c.d'",
		"\xef\xbb\xbfab.c.d", "\xff\xfea\x00b\x00.\x00c\x00.\x00d\x00\r\x00\n\x00",
	} {
		if got, err := Clean([]byte(pasted)); got != "ab.c.d" || err != nil {
			t.Errorf("%q: got %q, %v", pasted, got, err)
		}
	}
	for _, pasted := range []string{"", " \n", "ab.c.d\nab.c.d", "token: ab.c.d", "ab.c.d\x00", "secret\nsecret"} {
		if got, err := Clean([]byte(pasted)); err == nil {
			t.Errorf("%q was read as %q", pasted, got)
		}
	}
}

func TestAParsedTokenHasItsKeyIDAndHoldsOnlyUnderItsSigner(t *testing.T) {
	var readers sync.WaitGroup
	key := harness.ECKey(t)
	stranger := harness.ECKey(t)
	for _, signer := range []*harness.Key{key, stranger} {
		readers.Go(func() {
			for i := range 3 {
				id := strconv.Itoa(i)
				parsed, err := Parse(fakeissuer.Token(t, fakeissuer.Renamed(signer, id), "https://blue.example", nil))
				if err != nil || parsed.KeyID != id || parsed.SignedBy(key.Public()) != (signer == key) {
					t.Errorf("the key %s: got %+v, %v", id, parsed, err)
				}
			}
		})
	}
	readers.Wait()
}
