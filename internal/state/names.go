package state

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// The end of a record's name says what kind it is.
const (
	IssuerSuffix      = ".keys"
	RevocationsSuffix = ".revocations"
	CopySuffix        = ".destination"
	RemovalSuffix     = ".removal"
	SenioritySuffix   = ".seniority"
	HistorySuffix     = ".history"
	FleetSuffix       = ".fleet"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// RecordName is a valid name for a file on any system and for a ConfigMap, and has no dot. Its start is
// for people; its digest keeps issuers apart.
//
// A record's full name is RecordName, then the command if serve and publish each keep their own, then its kind's suffix. An entry's
// subject is id:ID or its first URL, and a tag before the suffix tells apart the issuers that have had that subject.
// An object's subject is its UID.
func RecordName[T ~string](subject T) string {
	readable := notInName.ReplaceAllString(strings.ToLower(strings.Replace(string(subject), "https://", "", 1)), "-")
	return strings.TrimLeft(fmt.Sprintf("%s-%x", strings.Trim(readable[:min(len(readable), 60)], "-"), digestOf(subject)), "-")
}

// digest is the end of a RecordName. It is enough to find a record by either its subject or its name.
type digest [16]byte

func digestOf[T ~string](subject T) digest {
	sum := sha256.Sum256([]byte(subject))
	return digest(sum[:])
}

// digestIn returns no subject's digest for a name that RecordName hasn't made.
func digestIn(name string) (d digest) {
	_, _ = hex.Decode(d[:], []byte(name[max(len(name)-2*len(d), 0):]))
	return d
}

// ObjectName gives each command its own record of an object. Otherwise serve would delete that of an object that
// has gone, before publish had learnt of that.
func ObjectName(uid, command string) string { return RecordName(uid) + "." + command + IssuerSuffix }

func revocationsName(url issuerurl.Address) string { return RecordName(url) + RevocationsSuffix }
