package doctor

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4/json"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
)

const algorithmsField = "id_token_signing_alg_values_supported"

// checkMetadata reports on the discovery document. If that is readable, it sets e.metadata.
func (e *exam) checkMetadata() (readable bool) {
	metadata, err := relyingparty.ParseMetadata(e.discovery.Body)
	if err != nil {
		e.fail("metadata", "serve the discovery document here, with no login or default page in front of it", "the answer %v", err)
		return false
	}
	e.metadata = &metadata
	switch err := metadata.CheckIssuer(e.issuer); {
	case err == nil:
		e.ok("issuer", "the document names %s exactly", e.issuer)
	case metadata.NamesTokenIssuerOf(e.issuer):
		e.adoptTokenIssuer(metadata)
	default:
		e.fail("issuer", e.fixIssuer(metadata), "the document %v", err)
	}

	_ = json.Unmarshal(e.discovery.Body, &e.discoveryFields) // ParseMetadata has read it.
	e.checkFields()
	return true
}

// checkFields reports the fields that strict relying parties would miss or refuse.
func (e *exam) checkFields() {
	before := e.faults()
	for _, name := range slices.Sorted(maps.Keys(e.discoveryFields)) {
		if render.BadList(name, e.discoveryFields[name]) {
			e.warn("metadata", `write it as in ["a","b"]`, "%.100q is not a list of strings, so strict parties refuse the document", name)
		}
	}
	if e.discoveryFields["authorization_endpoint"] != nil && textOf(e.discoveryFields, "authorization_endpoint") == "" {
		e.warn("metadata", "make it a URL, or remove it",
			"authorization_endpoint is empty or not a string, so strict parties refuse the document")
	}
	if algorithms := listOf(e.discoveryFields, algorithmsField); algorithms != nil && len(algorithms) == 0 {
		e.warn("metadata", "publish the discovery document again, with the keys' algorithms",
			"id_token_signing_alg_values_supported is empty, which OpenID Connect forbids; go-oidc then assumes RS256")
	}
	var missing []string
	for _, name := range []string{algorithmsField, "response_types_supported", "subject_types_supported"} {
		if e.discoveryFields[name] == nil {
			missing = append(missing, name)
		}
	}
	switch {
	case len(missing) > 0:
		e.warn("metadata", "publish all of kube-apiserver's fields",
			"the document lacks %s, which OpenID Connect requires", strings.Join(missing, " and "))
	case e.faults() > before:
		// The warnings above take the place of an ok.
	case e.discoveryFields["authorization_endpoint"] == nil:
		e.ok("metadata", "has Kubernetes' fields; for a client that also wants authorization_endpoint, use --extra-metadata")
	default:
		e.ok("metadata", "has Kubernetes' fields, and authorization_endpoint")
	}
}

const fixQuotes = "remove the quotes from --service-account-issuer: in a manifest no shell does, so they become part of the issuer"

// fixIssuer is for a document that names another issuer than the one that was given.
func (e *exam) fixIssuer(metadata relyingparty.Metadata) string {
	named := metadata.Issuer
	switch {
	case metadata.Address != "":
		return "give doctor the entry's url exactly; if you did, this is another entry's document, so check publishTo and any proxy's paths"
	case strings.Trim(named, `"'`) == strings.Trim(e.issuer, `"'`):
		return fixQuotes
	case isOnAnotherHost(e.issuerURL(), named) && e.discoversUnderIssuer():
		return fmt.Sprintf("this address, such as a Service's, only serves that issuer's documents; "+
			"give relying parties the issuer %.300s, and check it with doctor %.300s --discovery-url %s",
			named, named, e.Client.Config().DiscoveryURL)
	}
	return "use one spelling in the first --service-account-issuer, in the document and at every relying party"
}

// isOnAnotherHost reports whether named has the issuer's scheme and another host. A Service's name is the same host with
// and without .cluster.local.
func isOnAnotherHost(issuer *url.URL, named string) bool {
	other, err := url.Parse(named)
	if err != nil || other.Host == "" || other.Scheme != issuer.Scheme {
		return false
	}
	host := func(u *url.URL) string { return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".cluster.local") }
	return host(other) != host(issuer)
}

// checkAlgorithms follows go-oidc, which accepts the listed algorithms alone, or RS256 without a list.
func (e *exam) checkAlgorithms() {
	listed := listOf(e.discoveryFields, algorithmsField)
	if len(listed) == 0 {
		listed = []string{"RS256"}
	}
	for _, algorithm := range e.keys.algorithms() {
		if !slices.Contains(listed, algorithm) {
			e.fail("metadata", "publish the discovery document again with the keys, then restart relying parties that use go-oidc",
				"a key is for %s, which id_token_signing_alg_values_supported doesn't list, so its tokens are refused", algorithm)
		}
	}
}
