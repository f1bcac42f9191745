package config

import (
	"cmp"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// The kinds of object that a template can select.
const (
	Secret    = "Secret"
	ConfigMap = "ConfigMap"
)

// rootCA is the ConfigMap that Kubernetes puts in every namespace.
const rootCA = "kube-root-ca.crt"

// Objects says which objects a template makes issuers of.
type Objects struct {
	Kind string
	// Namespaces is empty for all.
	Namespaces []string
	// Name is empty for any.
	Name                           string
	LabelSelector, NameSuffix, Key string
}

// SelectsName reports whether an object of this name can be among them.
func (o *Objects) SelectsName(name string) bool {
	return (o.Name == "" || name == o.Name) && strings.HasSuffix(name, o.NameSuffix) && !isNeverSelected(name)
}

// isNeverSelected is true of the server's own records too, since each would get an issuer, and that issuer a record.
func isNeverSelected(name string) bool {
	// The name tells a record of the state, since its label can change.
	return name == "" || name == rootCA || strings.HasPrefix(name, record.ConfigMapPrefix)
}

func (v value) objects() *Objects {
	o := v.mapping("kind", "namespaces", "name", "labelSelector", "nameSuffix", "key")
	objects := &Objects{
		Kind: o.get("kind").required(func(kind string) error {
			return unless(kind == Secret || kind == ConfigMap, kind, "can't hold a key; write Secret or ConfigMap")
		}),
		Namespaces: record.Union(o.get("namespaces").texts(CheckNamespace)),
		NameSuffix: o.get("nameSuffix").text(func(suffix string) error {
			return unless(isDNSSubdomain("a"+suffix), suffix, "is not the end of an object's name; write it as in -sa, with no wildcard")
		}),
		Key: o.get("key").required(func(key string) error {
			return unless(len(validation.IsConfigMapKey(key)) == 0, key, "is not a data key; write it as in tls.crt")
		}),
	}
	// A field that a generator left empty must not select everything.
	hasEmptyNamespaces := o.has("namespaces") && len(o.get("namespaces").node.Content) == 0
	if hasEmptyNamespaces && len(v.faults) == 0 {
		o.get("namespaces").check(errors.New("is empty; list some, or leave the field out for all"))
	}
	if o.has("name") {
		objects.Name = o.get("name").required(func(name string) error {
			return cmp.Or(
				unless(isDNSSubdomain(name), name, "is not an object's name; write one name, with no wildcard"),
				unless(!isNeverSelected(name), name, "is never selected, since Kubernetes or this server writes it; choose another name"),
				unless(objects.NameSuffix == "", name, "is a whole name, so nameSuffix can't go with it; keep one of the two"),
			)
		})
	}
	if o.has("labelSelector") {
		objects.LabelSelector = o.get("labelSelector").required(func(text string) error {
			selector, err := labels.Parse(text)
			return unless(err == nil && !selector.Empty(), text,
				"is not a label selector; write it as for kubectl --selector, as in tier=prod,team")
		})
	}
	return objects
}
