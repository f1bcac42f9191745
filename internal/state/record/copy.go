package record

import (
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// Copy is what publish remembers of one destination.
type Copy struct {
	Destination string `json:"destination,omitempty"`
	// Issuer is the URL that the copy names. It is empty if only the names of Files are known.
	Issuer  issuerurl.Address `json:"issuer,omitempty"`
	JWKSURI string            `json:"jwksURI,omitempty"`
	// KeptJWKSURI is set if JWKSURI was found in the copy, and is in no configuration.
	KeptJWKSURI bool `json:"keptJWKSURI,omitempty"`

	// Fleet is empty for the issuer of flags. Only that has Sources.
	Fleet   string   `json:"fleet,omitempty"`
	Sources []string `json:"sources,omitempty"`
	// ID is the issuer's, and Namespace that of its object.
	ID        string `json:"id,omitempty"`
	Namespace string `json:"namespace,omitempty"`

	// Files has the name of each file that has held the JWKS, and the digests of the last two versions written there.
	// There are two because the later one is noted before it is written.
	Files map[string][]string `json:"files,omitempty"`
	// MadeCurrent has the names of the files that have held this issuer's keys and no others.
	MadeCurrent []string `json:"madeCurrent,omitempty"`
	// Foreign has the keys that have appeared since. They stay with the destination, whoever gets it next.
	Foreign []ForeignKey `json:"foreign,omitempty"`
	// Emptied is set once the issuer has ended, and no file has its keys.
	Emptied bool `json:"emptied,omitempty"`
	// Missing is set if the last look found no file. It may have been deleted, or its volume may only be unmounted.
	Missing bool `json:"missing,omitempty"`
}

// ForeignKey is a key that was found in a copy, and that no source of its issuer had listed.
type ForeignKey struct {
	// ID has been shortened, and made safe to print.
	ID          string `json:"kid,omitempty"`
	Fingerprint string `json:"fingerprint"`
	// ByFingerprint is set if ID isn't the key's as it was found, or names another key too.
	ByFingerprint bool `json:"byFingerprint,omitempty"`
	// Unnamed is set if the entry stands for at least so many keys, which couldn't be read or were too many.
	Unnamed int       `json:"unnamed,omitempty"`
	File    string    `json:"file,omitempty"`
	FoundAt time.Time `json:"foundAt"`
	// Unconfirmed is set until every source has answered since.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

// Ref returns the names by which a list may revoke the key.
func (k ForeignKey) Ref() publickey.Ref {
	if k.ByFingerprint || k.ID == "" {
		return publickey.Ref{ID: k.Fingerprint, Fingerprint: k.Fingerprint}
	}
	return publickey.Ref{ID: k.ID, Fingerprint: k.Fingerprint}
}

// Wrote reports whether a file's content is what was last written there.
func (c Copy) Wrote(name string, content []byte) bool {
	return slices.Contains(c.Files[name], digest(content))
}

// WithFile returns the record with the versions that a file may have from now on.
func (c Copy) WithFile(name string, versions ...[]byte) Copy {
	var digests []string
	for _, content := range versions {
		digests = append(digests, digest(content))
	}
	files := map[string][]string{}
	maps.Copy(files, c.Files)
	files[name] = digests
	c.Files = files
	return c
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}
