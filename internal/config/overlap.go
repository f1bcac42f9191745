package config

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// This file decides whether two objects could ever get one route or destination. It treats each placeholder as an unknown,
// and solves for values that make two patterns equal, as type inference does by unification.

// pattern is a route or a destination in parts, of which some may be samples.
type pattern struct {
	// field is the template's field that it comes from.
	field, text string
	parts       []string
}

// resembles is a quick test that routes must pass to be equal: they differ only where either has a sample.
func (p pattern) resembles(q pattern) bool {
	return slices.EqualFunc(p.parts, q.parts, func(a, b string) bool {
		return a == b || slices.Contains(samples, a) || slices.Contains(samples, b)
	})
}

func routePattern(field string, r Route) pattern {
	hostLabels := strings.Split(r.Hostname, ".")
	segments := strings.Split(r.Path.String(), "/")
	return pattern{field: field, text: r.String(), parts: slices.Concat(hostLabels, []string{"/"}, segments)}
}

// patterns returns a template's routes.
func (i *Issuer) patterns() (routes []pattern) {
	seen := sets.New[Route]()
	sample := i.replace(toSample)
	for _, part := range []struct {
		field string
		Issuer
	}{{"url", Issuer{URLs: sample.URLs}}, {"jwksURI", Issuer{JWKSURI: sample.JWKSURI}}, {"hosts", *sample}} {
		named, _ := part.Routes()
		for _, r := range named {
			if !seen.Has(r) {
				seen.Insert(r)
				routes = append(routes, routePattern(part.field, r))
			}
		}
	}
	return routes
}

// overlap returns a field of the template a, and the route or destination in it, that one object could get from
// a while another gets it from b. It returns nothing if there is none. A destination inside another counts.
func overlap(a, b *Issuer) (field, shared string) {
	routes := a.patterns()
	otherRoutes := b.patterns()
	for _, p := range routes {
		for _, q := range otherRoutes {
			if p.resembles(q) && collide(a.Objects, b.Objects, p, q) {
				return p.field, "the route " + fromSample.Replace(p.text)
			}
		}
	}
	if destinationsCollide(a, b) {
		return "publishTo", "the destination " + a.PublishTo
	}
	return "", ""
}

// collide reports whether the patterns can be made equal by two objects that aren't the same.
func collide(a, b *Objects, p, q pattern) bool {
	x := newUnknowns(a.Namespaces, a.Name)
	y := newUnknowns(b.Namespaces, b.Name)
	if !unify(x, y, p, q) {
		return false
	}
	sameKind := a.Kind == b.Kind && a.NameSuffix == b.NameSuffix
	sameName := x[namespaceIndex].equals(y[namespaceIndex]) && x[nameIndex].equals(y[nameIndex])
	isOneObject := sameKind && sameName || x[uidIndex].equals(y[uidIndex])
	return !isOneObject
}

// Matcher returns what reports whether a template could give a route to an object in one of the namespaces, or
// in any if none is given.
func (i *Issuer) Matcher(namespaces []string) func(Route) bool {
	allowed := sets.New(namespaces...)
	routes := i.patterns()
	return func(r Route) bool {
		q := routePattern("", r)
		return slices.ContainsFunc(routes, func(p pattern) bool {
			object := newUnknowns(nil, i.Objects.Name)
			if !p.resembles(q) || !unify(object, nil, p, q) {
				return false
			}
			namespace := object[namespaceIndex].root().values
			return allowed.Len() == 0 || namespace == nil || allowed.HasAny(namespace...)
		})
	}
}

// unknown is what one part of a pattern may be. Those that must be equal share a root.
type unknown struct {
	// values is nil for any plain segment.
	values []string
	parent *unknown
}

// unknowns are one object's, in the order of the placeholders.
type unknowns []*unknown

// newUnknowns allows any namespace if none is given, and any name if that is empty.
func newUnknowns(namespaces []string, name string) unknowns {
	if name == "" {
		return unknowns{{values: namespaces}, {}, {}}
	}
	return unknowns{{values: namespaces}, {values: []string{name}}, {}}
}

// of returns the unknown that a sample stands for. Any other part has only itself as its value.
func (u unknowns) of(part string) *unknown {
	if n := slices.Index(samples[:len(u)], part); n >= 0 {
		return u[n].root()
	}
	return &unknown{values: []string{part}}
}

func (u *unknown) root() *unknown {
	for u.parent != nil {
		u = u.parent
	}
	return u
}

func (u *unknown) allows(value string) bool {
	return slices.Contains(u.values, value) || u.values == nil && isDNSSubdomain(value)
}

// allowed returns those of the values that it allows.
func (u *unknown) allowed(values []string) []string {
	if u.values == nil {
		return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return !isDNSSubdomain(value) })
	}
	own := sets.New(u.values...)
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return !own.Has(value) })
}

func (u *unknown) equals(other *unknown) bool {
	u = u.root()
	other = other.root()
	return u == other || len(u.values) == 1 && slices.Equal(u.values, other.values)
}

// unify narrows the unknowns to the values that make the patterns equal, as far as the shorter one goes.
// It reports whether there are any.
func unify(x, y unknowns, p, q pattern) bool {
	for n := range min(len(p.parts), len(q.parts)) {
		a := x.of(p.parts[n])
		b := y.of(q.parts[n])
		if a.values == nil {
			a, b = b, a
		}
		if a == b {
			continue
		}
		b.parent = a
		if a.values == nil {
			continue
		}
		a.values = b.allowed(a.values)
		if len(a.values) == 0 {
			return false
		}
	}
	return true
}
