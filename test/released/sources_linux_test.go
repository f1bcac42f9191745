package released

import (
	"fmt"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// source is one of a site's sources of keys. Each lists one key, which a rotation replaces.
type source int

const (
	blueFile source = iota
	// spareFile also lists leaked.
	spareFile
	redFile
	cluster
	signer
	greenFile
	newFile
	otherFile
	// amberSecret also lists leaked, and revokes it.
	amberSecret
	violetConfigMap
)

func (s source) String() string {
	return [...]string{
		"blue.pub", "spare.pub", "red.pub", "cluster", "signer", "green.pub", "new.pub", "other.pub", "amber-sa", "violet",
	}[s]
}

func keyFiles() []source {
	return []source{blueFile, spareFile, redFile, greenFile, newFile, otherFile}
}

// key returns what the source lists after a number of rotations.
func (s source) key(rotations int) *harness.Key {
	n := 10*rotations + int(s)
	return &harness.Key{Signer: testkeys.EC(n), ID: testkeys.Key(n).ID(), PublicPEM: []byte(testkeys.PEM(testkeys.Key(n)))}
}

// pem returns the content of a key file or an object after a number of rotations.
func (s source) pem(rotations int) string {
	if s == spareFile || s == amberSecret {
		return string(harness.PublicPEM(s.key(rotations), leaked()))
	}
	return string(s.key(rotations).PublicPEM)
}

// leaked is the key that is revoked.
func leaked() *harness.Key { return spareFile.key(-1) }

// nameKeys replaces the key IDs in a message with names such as blue.pub#1, which is that file's key after one rotation.
func nameKeys(message string) string {
	names := []string{leaked().ID, "leaked"}
	for s := range violetConfigMap + 1 {
		for rotations := range 8 {
			names = append(names, s.key(rotations).ID, fmt.Sprintf("%s#%d", s, rotations))
		}
	}
	return strings.NewReplacer(names...).Replace(message)
}
