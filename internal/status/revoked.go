package status

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// CheckRevoked returns the URLs of the issuers that hold a key as revoked. It fails if none does, or if any publishes the key.
func (r Report) CheckRevoked(kid string) (urls []string, _ error) {
	named := revocation.Named(kid)
	var errs []error
	for _, issuer := range r.Issuers {
		var revoked, published []publickey.Ref
		for _, key := range issuer.Revocations {
			revoked = append(revoked, publickey.Ref{ID: key.ID, Fingerprint: key.Fingerprint})
		}
		for _, key := range issuer.Keys {
			ref := publickey.Ref{ID: key.ID, Fingerprint: key.Fingerprint}
			if key.State == string(jwks.Revoked) {
				revoked = append(revoked, ref)
			} else {
				published = append(published, ref)
			}
		}
		matches := named.Match(slices.Concat(revoked, published))
		if n := slices.IndexFunc(matches, func(key publickey.Ref) bool { return slices.Contains(published, key) }); n >= 0 {
			errs = append(errs, fmt.Errorf("not revoked: %s publishes the key %s", issuer.URL, matches[n].ID))
		} else if len(matches) > 0 {
			urls = append(urls, issuer.URL)
		}
	}
	if len(urls)+len(errs) == 0 {
		return nil, fmt.Errorf("not revoked: the server knows no key %.100q; check the ID against those that issuer-discovery keys shows", kid)
	}
	return urls, errors.Join(errs...)
}

// unlisted has a note for each revocation that only the state holds, with the way to undo it.
func (r Report) unlisted(issuer Issuer) (notes []string) {
	for _, key := range issuer.Revocations {
		if key.Listed {
			continue
		}
		note := "note: the key " + key.ID + " is on no list, and stays revoked "
		if len(r.StoreFlags) == 0 {
			notes = append(notes, note+"until the server restarts, since it has no --state-dir or --state-namespace")
			continue
		}
		words := []string{"issuer-discovery", "keys", "unrevoke", shellQuote("--kid=" + key.Fingerprint)}
		for _, url := range key.URLs {
			words = append(words, shellQuote("--issuer="+url))
		}
		for _, flag := range r.StoreFlags {
			words = append(words, shellQuote(flag))
		}
		notes = append(notes, note+"by the state. To undo that:", "  "+strings.Join(words, " "))
	}
	return notes
}

var plainWord = regexp.MustCompile(`^[\w./:=@+-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
