package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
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

// explainAnswer reports why a server that was reached gave no document.
func (e *exam) explainAnswer(ctx context.Context, check string, got *document) {
	shown := relyingparty.Shown(got.address.String())
	status, hasStatus := errors.AsType[*fetch.StatusError](got.err)
	_, encoded := errors.AsType[*fetch.EncodingError](got.err)
	switch {
	case hasStatus && check == "discovery" && e.servesOnlyKeys(ctx, got.address, status):
		e.fail(check, fixHiddenDirectory, "%s answers %d %s, though the JWKS beside it is served: the host hides .well-known, or never got it",
			shown, status.Code, http.StatusText(status.Code))
	case hasStatus:
		cause, fix := e.causeOfStatus(check, got.address, status)
		e.fail(check, fix, "%s answers %d %s%s", shown, status.Code, http.StatusText(status.Code), cause)
	case encoded:
		e.fail(check, "store it uncompressed, and have any CDN in front honour Accept-Encoding", "%s %v", shown, got.err)
	default:
		e.fail(check, "serve the document alone, and at once", "%s: %v", shown, got.err)
	}
}

// causeOfStatus guesses why the status isn't 200. The cause continues the sentence "URL answers 403 Forbidden".
func (e *exam) causeOfStatus(check string, address *url.URL, status *fetch.StatusError) (cause, fix string) {
	switch {
	case check == "discovery" && e.issuerIsDocumentURL() && strings.HasPrefix(address.String(), e.issuer):
		issuer := e.issuerURL()
		issuer.Path = route.ParsePath(issuer.Path).Prefix
		return ": ISSUER is the address of a document", "give the issuer itself, " + issuer.String()
	case status.Code/100 == 3:
		return causeOfRedirect(status.Header)
	case status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden:
		return e.causeOfRefusal(address, status)
	case status.Code == http.StatusNotFound:
		return "", "check the issuer's host and path, and that the document is published there; a static host may hide .well-known, " +
			"and kube-apiserver serves it only at its root, and only for an https issuer"
	}
	return "", "read the logs of the server and of any proxy in front of it"
}

// issuerIsDocumentURL reports whether the user gave the URL of the discovery document or the JWKS in place of the issuer.
func (e *exam) issuerIsDocumentURL() bool { return route.ParsePath(e.issuerURL().Path).Suffix != "" }

// isFromBucket reports whether S3, Google Cloud Storage or Azure Blob Storage answered.
func isFromBucket(header http.Header) bool {
	return header.Get("X-Amz-Request-Id") != "" || header.Get("X-Guploader-Uploadid") != "" || header.Get("X-Ms-Request-Id") != ""
}

func causeOfRedirect(header http.Header) (cause, fix string) {
	location := header.Get("Location")
	switch {
	case location == "" && isFromBucket(header):
		region := cmp.Or(header.Get("X-Amz-Bucket-Region"), "REGION")
		cause = " with no Location: the bucket is in another region than this address is for"
		fix = "use the host of the bucket's own region, as in BUCKET.s3." + region + ".amazonaws.com"
	case location == "":
		cause = " with no Location, which is no redirect that a client can follow"
		fix = "S3 answers so for a bucket of another region; check the region in this host, or in the origin of the CDN in front"
	default:
		cause = ", a redirect to " + relyingparty.Shown(location) + " that Envoy, panva/jose and pkg/verify don't follow"
		fix = "serve the document at this very address"
	}
	return cause, fix
}

// causeOfRefusal explains a 401 or a 403.
func (e *exam) causeOfRefusal(address *url.URL, status *fetch.StatusError) (cause, fix string) {
	const role = "bind the ClusterRole system:service-account-issuer-discovery"
	const publish = "publish the documents with issuer-discovery serve --authorization-mode AlwaysAllow"
	tokenSent := e.Client.Authenticates(address)
	tokenWithheld := !tokenSent && e.Client.Config().BearerTokenFile != ""
	unauthorized := status.Code == http.StatusUnauthorized
	switch {
	case isFromBucket(status.Header):
		cause = ": the object is missing, or the bucket is private"
		fix = "check that it was uploaded under this very path, and that everyone may read it"
	case tokenWithheld:
		cause = ": it wants credentials, and the bearer token goes only to the discovery document's host"
		fix = "give a --discovery-url on this host, or advertise a jwks_uri on the other"
	case unauthorized && tokenSent:
		cause = ": it doesn't accept the bearer token"
		fix = "give a current token, from this cluster and for its apiserver's audience"
	case unauthorized && strings.Contains(status.Header.Get("WWW-Authenticate"), `realm="issuer-discovery"`):
		cause = ": issuer-discovery is in RBAC mode, and anonymous callers have no RBAC binding"
		fix = publish + ", or " + role + " to system:unauthenticated; if relying parties do send a token, give --bearer-token-file"
	case unauthorized:
		cause = ": anonymous authentication is off, so no RBAC binding can open it"
		fix = publish + "; if relying parties do send a token, give --bearer-token-file"
	case tokenSent:
		cause = ": the bearer token's user may not read it"
		fix = role + " to that user; issuer-discovery rbac --apply does so for service accounts"
	default:
		cause = ": a bucket behind it lacks the object or is private, or anonymous callers have no RBAC binding"
		fix = "for a bucket, check that the object was uploaded under this very path, and is public; " +
			"for a cluster, " + publish + ", or " + role + " to system:unauthenticated"
	}
	return cause, fix
}

const fixHiddenDirectory = "check that the upload took the names that start with a dot, and have the host serve them: " +
	"for GitHub Pages add a file .nojekyll, and in nginx or Apache exempt /.well-known/ from the rule that denies dot files"

// servesOnlyKeys reports whether a host that withholds the discovery document has the JWKS at its standard place.
func (e *exam) servesOnlyKeys(ctx context.Context, discovery *url.URL, status *fetch.StatusError) bool {
	prefix, standard := strings.CutSuffix(discovery.String(), route.ConfigurationPath)
	if !standard || e.issuerIsDocumentURL() {
		return false
	}
	if status.Code != http.StatusNotFound && status.Code != http.StatusForbidden {
		return false
	}
	response, err := fetch.Get(ctx, e.Client, prefix+route.JWKSPath)
	_, isJWKS := splitKeys(response.Body)
	return err == nil && isJWKS
}
