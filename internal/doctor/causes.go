package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
)

func fixConnection(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "check the name and its DNS record; a cluster's own names resolve only in its pods, so from outside give --discovery-url, " +
			"or the url of the entry with this tokenIssuer"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "this port doesn't speak TLS; give the server a certificate, or name the port of its TLS terminator"
	}
	return "check that the server is up, serves TLS 1.2 or later on this port, and is open to this machine through firewalls and proxies"
}

func (e *exam) explainStatus(check string, address *url.URL, status *fetch.StatusError) {
	const role = "bind the ClusterRole system:service-account-issuer-discovery"
	const publish = "publish the documents with issuer-discovery serve --authorization-mode AlwaysAllow"
	sent := e.Client.Authenticates(address)
	withheld := !sent && e.Client.Config().BearerTokenFile != ""
	bucket := slices.ContainsFunc([]string{"X-Amz-Request-Id", "X-Guploader-Uploadid", "X-Ms-Request-Id"}, func(name string) bool {
		return status.Header.Get(name) != ""
	})
	refused := status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden

	var cause, fix string
	switch region := status.Header.Get("X-Amz-Bucket-Region"); {
	case check == "discovery" && route.ParsePath(e.issuerURL().Path).Suffix != "" && strings.HasPrefix(address.String(), e.issuer):
		issuer := e.issuerURL()
		issuer.Path = route.ParsePath(issuer.Path).Prefix
		cause = ": ISSUER is the address of a document"
		fix = "give the issuer itself, " + issuer.String()
	case status.Code/100 == 3 && status.Header.Get("Location") == "" && bucket:
		cause = " with no Location: the bucket is in another region than this address is for"
		fix = "use the host of the bucket's own region, as in BUCKET.s3." + cmp.Or(region, "REGION") + ".amazonaws.com"
	case status.Code/100 == 3 && status.Header.Get("Location") == "":
		cause = " with no Location, which is no redirect that a client can follow"
		fix = "S3 answers so for a bucket of another region; check the region in this host, or in the origin of the CDN in front"
	case status.Code/100 == 3:
		cause = ", a redirect to " + relyingparty.Shown(status.Header.Get("Location")) + " that Envoy, panva/jose and pkg/verify don't follow"
		fix = "serve the document at this very address"
	case refused && bucket:
		cause = ": the object is missing, or the bucket is private"
		fix = "check that it was uploaded under this very path, and that everyone may read it"
	case refused && withheld:
		cause = ": it wants credentials, and the bearer token goes only to the discovery document's host"
		fix = "give a --discovery-url on this host, or advertise a jwks_uri on the other"
	case status.Code == http.StatusUnauthorized && sent:
		cause = ": it doesn't accept the bearer token"
		fix = "give a current token, from this cluster and for its apiserver's audience"
	case status.Code == http.StatusUnauthorized && strings.Contains(status.Header.Get("WWW-Authenticate"), `realm="issuer-discovery"`):
		cause = ": issuer-discovery is in RBAC mode, and anonymous callers have no RBAC binding"
		fix = publish + ", or " + role + " to system:unauthenticated; if relying parties do send a token, give --bearer-token-file"
	case status.Code == http.StatusUnauthorized:
		cause = ": anonymous authentication is off, so no RBAC binding can open it"
		fix = publish + "; if relying parties do send a token, give --bearer-token-file"
	case status.Code == http.StatusForbidden && sent:
		cause = ": the bearer token's user may not read it"
		fix = role + " to that user; issuer-discovery rbac --apply does so for service accounts"
	case status.Code == http.StatusForbidden:
		cause = ": a bucket behind it lacks the object or is private, or anonymous callers have no RBAC binding"
		fix = "for a bucket, check that the object was uploaded under this very path, and is public; for a cluster, " + publish + ", or " + role + " to system:unauthenticated"
	case status.Code == http.StatusNotFound:
		fix = "check the issuer's host and path, and that the document is published there; a static host may hide .well-known, " +
			"and kube-apiserver serves it only at its root, and only for an https issuer"
	default:
		fix = "read the logs of the server and of any proxy in front of it"
	}
	e.fail(check, fix, "%s answers %d %s%s", relyingparty.Shown(address.String()), status.Code, http.StatusText(status.Code), cause)
}

const fixHiddenDirectory = "check that the upload took the names that start with a dot, and have the host serve them: " +
	"for GitHub Pages add a file .nojekyll, and in nginx or Apache exempt /.well-known/ from the rule that denies dot files"

// servesOnlyKeys reports whether a host that withholds the discovery document has the JWKS at its standard place.
func (e *exam) servesOnlyKeys(ctx context.Context, discovery *url.URL, status *fetch.StatusError) bool {
	prefix, standard := strings.CutSuffix(discovery.String(), route.ConfigurationPath)
	// A document's own address that is given as the issuer is another mistake.
	if !standard || route.ParsePath(e.issuerURL().Path).Suffix != "" {
		return false
	}
	if status.Code != http.StatusNotFound && status.Code != http.StatusForbidden {
		return false
	}
	response, err := fetch.Get(ctx, e.Client, prefix+route.JWKSPath)
	_, isJWKS := splitKeys(response.Body)
	return err == nil && isJWKS
}
