package templates

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

// selection is what one watch asks for. Its namespace is empty for all.
type selection struct{ kind, namespace, name, labelSelector, nameSuffix, key string }

func (s selection) selectsName(name string) bool {
	return (&config.Objects{Name: s.name, NameSuffix: s.nameSuffix}).SelectsName(name)
}

// fieldSelector also tells RBAC the name, so that a Role with resourceNames allows the list and the watch.
func (s selection) fieldSelector() string {
	if s.name == "" {
		return ""
	}
	return fields.OneTermEqualSelector(metav1.ObjectNameField, s.name).String()
}

func (s selection) String() string {
	text := s.kind + "s in all namespaces"
	if s.namespace != "" {
		text = s.kind + "s in the namespace " + s.namespace
	}
	if s.name != "" {
		text += " with the name " + s.name
	}
	if s.labelSelector != "" {
		text += " with the labels " + s.labelSelector
	}
	return text
}

// selections returns one for each namespace of a template, or a single one for all namespaces.
func selections(o *config.Objects) (all []selection) {
	one := selection{kind: o.Kind, name: o.Name, labelSelector: o.LabelSelector, nameSuffix: o.NameSuffix, key: o.Key}
	if len(o.Namespaces) == 0 {
		return []selection{one}
	}
	for _, namespace := range o.Namespaces {
		one.namespace = namespace
		all = append(all, one)
	}
	return all
}
