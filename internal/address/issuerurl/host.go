package issuerurl

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// IsPrivate reports whether an IP address or a name looks like one that the internet can't reach.
func IsPrivate(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		ip = ip.Unmap()
		// Clusters often use the range of carrier-grade NAT (RFC 6598).
		return !ip.IsGlobalUnicast() || ip.IsPrivate() || netip.MustParsePrefix("100.64.0.0/10").Contains(ip)
	}
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	suffixes := []string{".svc", ".local", ".internal", ".localhost", ".localdomain", ".lan", ".home.arpa"}
	hasPrivateSuffix := slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	return hasPrivateSuffix || !strings.Contains(name, ".") || name == "kubernetes.default"
}

// IsStock reports whether an issuer is the one that kubeadm, k3s and kind give every cluster, with any cluster domain.
// It resolves only inside each.
func IsStock(issuer string) bool {
	parsed, err := url.Parse(issuer)
	return err == nil && strings.HasPrefix(strings.ToLower(parsed.Hostname())+".", "kubernetes.default.svc.")
}

var (
	variable = regexp.MustCompile(`\$[{(A-Z]|\{\{|%[A-Z_]{3,}%`)
	// The bucket comes before one of S3's endpoints, in its old or its new form.
	dottedBucket = regexp.MustCompile(`^(.+\..+)\.s3([.-]dualstack)?([.-][a-z0-9-]+)?\.amazonaws\.com(\.cn)?$`)
)

// Warnings says why an issuer that is valid can't work. It has none for one that isn't valid.
func Warnings(issuer string) (warnings []string) {
	parsed, err := Parse(issuer)
	if err != nil {
		return nil
	}
	host := strings.ToLower(strings.TrimSuffix(parsed.Hostname(), "."))
	path := strings.TrimSuffix(parsed.Path, "/")
	warn := func(problem string) {
		warnings = append(warnings, fmt.Sprintf("the issuer %.300q %s", issuer, problem))
	}
	if variable.MatchString(parsed.Path) {
		warn(unexpanded)
	}
	if strings.Contains("."+host+".", "..") {
		warn("has an empty label in its host, as when a variable was not set; correct the host")
	}
	if bucket := dottedBucket.FindStringSubmatch(host); bucket != nil {
		warn("has a bucket with a dot in its host, which S3's certificate doesn't cover; " +
			"use a bucket without dots, or put the bucket in the path: https://s3.REGION.amazonaws.com/" + bucket[1])
	}
	if strings.HasSuffix(path, "/.well-known/openid-configuration") || strings.HasSuffix(path, "/openid/v1/jwks") {
		warn("is the address of a document; the issuer is the part before /.well-known or /openid")
	}
	return warnings
}

const unexpanded = "has a variable that was not expanded; put its value in its place"
