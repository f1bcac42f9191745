package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// The positions of the placeholders, in every list that has one item for each.
const (
	namespaceIndex = iota
	nameIndex
	uidIndex
)

var (
	placeholders = []string{"{namespace}", "{name}", "{uid}"}
	// samples stand in for the placeholders while a template is checked. They are valid in a URL, and no object can have them.
	samples    = []string{"__namespace__", "__name__", "__uid__"}
	toSample   = substitute(placeholders, samples...)
	fromSample = substitute(samples, placeholders...)
)

func substitute(old []string, values ...string) *strings.Replacer {
	return strings.NewReplacer(old[0], values[0], old[1], values[1], old[2], values[2])
}

func templateFields() []string {
	return []string{"objects", "url", "tokenIssuer", "jwksURI", "hosts", "keyRetention", "extraMetadata", "publishTo"}
}

func (v value) template(dir string) *Issuer {
	o := v.mapping(templateFields()...)
	template := o.settings(dir, withPlaceholders)
	template.Objects = o.get("objects").objects()
	if url := o.get("url").required(withPlaceholders(issuerurl.Check)); url != "" {
		template.URLs = []issuerurl.Address{issuerurl.Address(url)}
		o.get("hosts").check(template.replace(toSample).checkRoutes(maxTemplateRoutes))
	}
	if template.PublishTo != "" {
		o.get("publishTo").text(template.checkDestination)
	}
	v.locatable = !slices.ContainsFunc(v.faults, func(f fault) bool {
		return strings.HasPrefix(f.field, "objects") || f.field == "url" || f.field == "publishTo"
	})
	if len(v.faults) == 0 {
		if field, shared := overlap(template, template); field != "" {
			o.get(field).check(fmt.Errorf("two objects could both get %s; put {namespace} and {name} in it, or {uid}", shared))
		}
	}
	return template.Revoking(o.strayRevocations(nil))
}

// splitAddress returns the host labels and the path segments of a URL, or of a host.
func splitAddress(address string) (hostLabels, segments []string) {
	segments = strings.Split(strings.TrimPrefix(address, "https://"), "/")
	host, _, _ := strings.Cut(segments[0], ":")
	return strings.Split(host, "."), segments[1:]
}

// withoutPlaceholders leaves the check of an address as it is.
func withoutPlaceholders(check checker) checker { return check }

// withPlaceholders has a check of an address take one with placeholders.
func withPlaceholders(check checker) checker {
	return func(address string) error {
		if err := checkPlaceholders(address, slices.Concat(splitAddress(address))); err != nil {
			return err
		}
		return withoutSamples(check(toSample.Replace(address)))
	}
}

// withoutSamples puts the placeholders back into an error about a sample.
func withoutSamples(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(fromSample.Replace(err.Error()))
}

// checkPlaceholders allows braces in a text only where one of its parts is a placeholder as a whole.
func checkPlaceholders(text string, parts []string) error {
	whole := 0
	for _, part := range parts {
		if slices.Contains(placeholders, part) {
			whole++
		}
	}
	hasStrayBrace := strings.Count(text, "{") != whole || strings.Count(text, "}") != whole
	lower := strings.ToLower(text)
	hasSample := fromSample.Replace(lower) != lower
	return unless(!hasStrayBrace && !hasSample, text,
		"may have only the placeholders {namespace}, {name} and {uid}, each as a whole path segment or host label")
}

// Expand returns the issuer that a template makes of an object, without its InlineKeys.
func (i *Issuer) Expand(uid string, object record.Object) (*Issuer, error) {
	values := []string{object.Namespace, strings.TrimSuffix(object.Name, i.Objects.NameSuffix), uid}
	var inHosts []string
	for _, address := range slices.Concat(issuerurl.Strings(i.URLs), i.Hosts, []string{i.JWKSURI, string(i.TokenIssuer)}) {
		hostLabels, _ := splitAddress(address)
		inHosts = append(inHosts, hostLabels...)
	}
	for n, value := range values {
		if !isDNSSubdomain(value) {
			return nil, fmt.Errorf("%s would be %.300q, which is not one plain path segment; choose another name", placeholders[n], value)
		}
		if slices.Contains(inHosts, placeholders[n]) && !isDNSLabel(value) {
			return nil, fmt.Errorf("%s would be %.300q, which is not one host label; "+
				"choose a name with no dot, of up to 63 characters", placeholders[n], value)
		}
	}
	issuer := i.replace(substitute(placeholders, values...))
	issuer.ID = uid
	issuer.Object = &object
	issuer.Origin = &Origin{url: string(i.URLs[0]), values: [3]string(values)}
	for n, host := range hostnames(string(i.URLs[0]), i.JWKSURI) {
		if strings.Contains(host, "{") {
			issuer.ObjectHosts = append(issuer.ObjectHosts, hostnames(string(issuer.URLs[0]), issuer.JWKSURI)[n])
		}
	}
	issuer.Sources = []Source{{InlineName: strings.ToLower(object.Kind) + ":" + object.Namespace + "/" + object.Name + "#" + i.Objects.Key}}
	// A name can still make a URL end in a standard path.
	return issuer, render.Check(issuer.Documents())
}

// replace returns a template's settings, with other text for its placeholders.
func (i *Issuer) replace(r *strings.Replacer) *Issuer {
	issuer := &Issuer{
		URLs:          []issuerurl.Address{replaceIn(r, i.URLs[0])},
		TokenIssuer:   replaceIn(r, i.TokenIssuer),
		JWKSURI:       r.Replace(i.JWKSURI),
		PublishTo:     r.Replace(i.PublishTo),
		KeyRetention:  i.KeyRetention,
		RevokedKeyIDs: i.RevokedKeyIDs,
	}
	for _, host := range i.Hosts {
		issuer.Hosts = append(issuer.Hosts, r.Replace(host))
	}
	if i.ExtraMetadata != nil {
		issuer.ExtraMetadata = map[string]json.RawMessage{}
	}
	// In JSON a placeholder can only be inside a string, and no value needs escaping there.
	for name, value := range i.ExtraMetadata {
		issuer.ExtraMetadata[name] = json.RawMessage(r.Replace(string(value)))
	}
	return issuer
}

func replaceIn[T ~string](r *strings.Replacer, text T) T { return T(r.Replace(string(text))) }
