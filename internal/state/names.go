package state

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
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
func RecordName(issuer string) string {
	readable := notInName.ReplaceAllString(strings.ToLower(strings.Replace(issuer, "https://", "", 1)), "-")
	digest := sha256.Sum256([]byte(issuer))
	return strings.TrimLeft(fmt.Sprintf("%s-%x", strings.Trim(readable[:min(len(readable), 60)], "-"), digest[:16]), "-")
}

// ObjectName gives each command its own record of an object. Otherwise serve would delete that of an object that
// has gone, before publish had learnt of that.
func ObjectName(uid, command string) string { return RecordName(uid) + "." + command + IssuerSuffix }

func revocationsName(url string) string { return RecordName(url) + RevocationsSuffix }
