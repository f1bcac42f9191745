package config

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const configMapPrefix = "configmap://"

// toPlainName makes a template's sample pass for a name that Kubernetes allows.
var toPlainName = substitute(samples, "a", "a", "a")

// IsConfigMap reports whether a destination is written as a ConfigMap.
func IsConfigMap(destination string) bool { return strings.HasPrefix(destination, configMapPrefix) }

// ParseConfigMap reads configmap://NAMESPACE/NAME. It also takes a template's, as a [Rule] is given it.
func ParseConfigMap(destination string) (namespace, name string, _ error) {
	namespace, name = cutConfigMap(destination)
	isValid := isDNSLabel(toPlainName.Replace(namespace)) && isDNSSubdomain(toPlainName.Replace(name))
	return namespace, name, cmp.Or(
		unless(isValid, destination, "names no ConfigMap; write configmap://NAMESPACE/NAME, in lower case and with nothing after the name"),
		unless(!isNeverSelected(name), destination, "is a ConfigMap that Kubernetes or this program's state owns; choose another name"),
	)
}

func cutConfigMap(destination string) (namespace, name string) {
	namespace, name, _ = strings.Cut(strings.TrimPrefix(destination, configMapPrefix), "/")
	return namespace, name
}

// configMapPattern is a template's publishTo in parts.
type configMapPattern struct {
	namespace string
	// The name is a placeholder and a suffix. Either may be empty.
	placeholder, suffix string
}

func newConfigMapPattern(destination string) configMapPattern {
	namespace, name := cutConfigMap(destination)
	for _, placeholder := range placeholders {
		if suffix, found := strings.CutPrefix(name, placeholder); found {
			return configMapPattern{namespace, placeholder, suffix}
		}
	}
	return configMapPattern{namespace: namespace, suffix: name}
}

// mayEndIn reports whether one of the pattern's names could have the suffix.
func (c configMapPattern) mayEndIn(suffix string) bool {
	return strings.HasSuffix(c.suffix, suffix) || c.placeholder != "" && strings.HasSuffix(suffix, c.suffix)
}

// mayBe reports whether the pattern could give the name.
func (c configMapPattern) mayBe(name string) bool {
	return name == c.suffix || c.placeholder != "" && strings.HasSuffix(name, c.suffix)
}

// checkDestination checks a template's publishTo. It leaves a tenant no say in the bucket, since anyone may own the one that it
// names, nor in a ConfigMap's namespace.
func (i *Issuer) checkDestination(destination string) error {
	if IsConfigMap(destination) {
		c := newConfigMapPattern(destination)
		isPlain := checkPlaceholders(destination, []string{c.namespace, c.placeholder}) == nil
		return cmp.Or(
			unless(c.namespace == "{namespace}" || !strings.ContainsAny(c.namespace, "{}"), destination,
				"lets an object choose the namespace; write a namespace's name there, or {namespace}"),
			unless(isPlain, destination, "may have one of {namespace}, {name} and {uid} in its name, at the start, as in {name}-jwks"),
			unless(!feeds(i, i), destination, "could be one of the template's own objects; "+breakTheLoop),
		)
	}
	segments := strings.Split(filepath.ToSlash(destination), "/")
	prefix := 3
	if segments[0] == "azblob:" {
		prefix++ // The container comes after the account.
	}
	inBucket := HasScheme(destination) && strings.ContainsAny(strings.Join(segments[:min(prefix, len(segments))], ""), "{}")
	return cmp.Or(
		unless(!inBucket, destination, "lets an object choose the bucket; put the placeholders after the bucket's name"),
		checkPlaceholders(destination, segments),
	)
}

const breakTheLoop = "publish to a namespace that objects.namespaces leaves out, or under a name that objects.name or nameSuffix does"

// checkLoop refuses two templates if one could make an issuer of the other's copy, and so on without end.
func checkLoop(template, other *Issuer, otherName string) error {
	if feeds(template, other) || feeds(other, template) {
		return fmt.Errorf("this template and %s both copy ConfigMaps, and one could select the other's copies; %s", otherName, breakTheLoop)
	}
	return nil
}

// feeds reports whether two templates both turn ConfigMaps into ConfigMaps, and b could select what a writes. Labels don't rule that
// out, since anyone may add them later.
func feeds(a, b *Issuer) bool {
	if a.Objects.Kind != ConfigMap || b.Objects.Kind != ConfigMap || !IsConfigMap(a.PublishTo) || !IsConfigMap(b.PublishTo) {
		return false
	}
	c := newConfigMapPattern(a.PublishTo)
	mayHaveName := c.mayEndIn(b.Objects.NameSuffix) && (b.Objects.Name == "" || c.mayBe(b.Objects.Name))
	return mayHaveName && c.mayBeIn(a.Objects, b.Objects.Namespaces)
}

// namespaces returns those that the objects' copies are in, or none for any.
func (c configMapPattern) namespaces(objects *Objects) []string {
	if c.namespace == "{namespace}" {
		return objects.Namespaces
	}
	return []string{c.namespace}
}

// mayBeIn reports whether one of the objects' copies could be in one of the namespaces. An empty list stands for all.
func (c configMapPattern) mayBeIn(objects *Objects, namespaces []string) bool {
	own := c.namespaces(objects)
	return len(own) == 0 || len(namespaces) == 0 || sets.New(namespaces...).HasAny(own...)
}

// destinationsCollide reports whether one object could get a destination from the template a while another gets it from b.
func destinationsCollide(a, b *Issuer) bool {
	switch {
	case a.PublishTo == "" || b.PublishTo == "" || IsConfigMap(a.PublishTo) != IsConfigMap(b.PublishTo):
		return false
	case !IsConfigMap(a.PublishTo):
		return collide(a.Objects, b.Objects, pathPattern(a.PublishTo), pathPattern(b.PublishTo))
	}
	x := newConfigMapPattern(a.PublishTo)
	y := newConfigMapPattern(b.PublishTo)
	if x.suffix == y.suffix {
		return collide(a.Objects, b.Objects, x.withoutSuffix(), y.withoutSuffix())
	}
	// With {name} and {name}-jwks, the objects a-jwks and a would get one name.
	return (x.mayBe(y.suffix) || y.mayBe(x.suffix)) && x.mayBeIn(a.Objects, y.namespaces(b.Objects))
}

func (c configMapPattern) withoutSuffix() pattern {
	return pattern{parts: []string{toSample.Replace(c.namespace), toSample.Replace(c.placeholder)}}
}

func pathPattern(destination string) pattern {
	return pattern{parts: strings.Split(path.Clean(filepath.ToSlash(toSample.Replace(destination))), "/")}
}
