package relyingparty

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-jose/go-jose/v4/json" // Case-sensitive, and refuses duplicate members.

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// Metadata is the part of a discovery document that verification needs. No other field can stop it.
type Metadata struct {
	Issuer  string `json:"issuer"`
	JWKSURI string `json:"jwks_uri"`
	// Address is the url of an entry that has a tokenIssuer, which is then Issuer. Other documents have none.
	Address string `json:"-"`
}

// CheckIssuer returns a [*MismatchError] unless the document names the issuer exactly, as relying parties require.
func (m Metadata) CheckIssuer(issuer string) error {
	if m.Issuer == issuer {
		return nil
	}
	return &MismatchError{Expected: issuer, Found: m.Issuer, Address: m.Address}
}

// NamesTokenIssuerOf reports whether the document names another issuer than url on purpose. It must then give url as
// its address. Its jwks_uri would be no proof: that may be anywhere, and is under url in many a mistake.
func (m Metadata) NamesTokenIssuerOf(url string) bool { return m.Address == url && m.Issuer != url }

// ParseMetadata reads a discovery document. It requires only that there is an issuer.
func ParseMetadata(body []byte) (Metadata, error) {
	var metadata Metadata
	body, err := input.Decode(body)
	if err == nil {
		err = json.Unmarshal(body, &metadata)
	}
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")):
		return Metadata{}, errors.New("is HTML or XML, not a discovery document")
	case err != nil:
		return Metadata{}, fmt.Errorf("is not a discovery document: %.200s", err.Error())
	case metadata.Issuer == "":
		return Metadata{}, errors.New(`is not a discovery document: it has no "issuer"`)
	}
	var ours struct {
		Address string `json:"issuer_address"`
	}
	_ = json.Unmarshal(body, &ours) // What isn't a string counts as missing.
	metadata.Address = ours.Address
	return metadata, nil
}

// ParseJWKSURI checks an advertised address. Its error is of bounded length, and follows "jwks_uri".
func ParseJWKSURI(address string) (*url.URL, error) {
	const most = 4 << 10
	switch {
	case address == "":
		return nil, errors.New("is missing")
	case len(address) > most:
		return nil, errors.New("is longer than the limit of 4 KiB")
	}
	return issuerurl.ParseDocument(address)
}

// MismatchError is a discovery document that names another issuer.
type MismatchError struct {
	Expected, Found string
	// Address is the document's, if it has one.
	Address string
}

func (e *MismatchError) Error() string {
	mismatch := fmt.Sprintf("names the issuer %.300q, not %q", e.Found, e.Expected)
	switch e.Address {
	case "":
		return mismatch + "; they differ in " + Difference(e.Expected, e.Found)
	case e.Expected:
		return mismatch + ", because its entry has a tokenIssuer; trust that issuer, and give this address as its discovery URL"
	}
	return fmt.Sprintf("%s, and belongs at %.300q, which differs in %s", mismatch, e.Address, Difference(e.Expected, e.Address))
}

// Difference names what sets two unequal issuers apart, to follow "they differ in".
func Difference(a, b string) string {
	if strings.TrimSpace(a) == strings.TrimSpace(b) {
		return "surrounding whitespace"
	}
	if strings.Trim(a, `"'`) == strings.Trim(b, `"'`) {
		return "quotes, which a manifest passes on as part of the flag"
	}
	x, errX := url.Parse(a)
	y, errY := url.Parse(b)
	if errX != nil || errY != nil || x.Host == "" || y.Host == "" {
		return firstDifference(a, b)
	}
	hostX := strings.ToLower(x.Hostname())
	hostY := strings.ToLower(y.Hostname())
	pathX := strings.TrimRight(x.Path, "/")
	pathY := strings.TrimRight(y.Path, "/")
	sameInCluster := strings.TrimSuffix(hostX, ".cluster.local") == strings.TrimSuffix(hostY, ".cluster.local")
	var named []string
	for _, part := range []struct {
		name    string
		differs bool
	}{
		{"the scheme", x.Scheme != y.Scheme},
		{"the host", !sameInCluster},
		{"the suffix .cluster.local", hostX != hostY && sameInCluster},
		{"the port", x.Port() != y.Port()},
		{"the path", !strings.EqualFold(pathX, pathY)},
		{"letter case", hostX == hostY && x.Hostname() != y.Hostname() || strings.EqualFold(pathX, pathY) && pathX != pathY},
		{"a trailing slash", x.Path[len(pathX):] != y.Path[len(pathY):]},
	} {
		if part.differs {
			named = append(named, part.name)
		}
	}
	if len(named) == 0 {
		return firstDifference(a, b)
	}
	return strings.Join(named, " and ")
}

func firstDifference(a, b string) string {
	x := []rune(a)
	y := []rune(b)
	same := 0
	for same < len(x) && same < len(y) && x[same] == y[same] {
		same++
	}
	return fmt.Sprintf("character %d", same+1)
}
