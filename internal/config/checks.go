package config

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// checker says what is wrong with a value, in words that can follow the name of its field.
type checker func(value string) error

// unless returns nil for a valid value, and otherwise an error that quotes the value before the problem.
func unless(valid bool, value, problem string) error {
	if valid {
		return nil
	}
	return fmt.Errorf("%.200q %s", sanitize.Redact(value), problem)
}

// CheckNamespace checks the name of a namespace.
func CheckNamespace(namespace string) error {
	return unless(isDNSLabel(namespace), namespace, "is not a namespace's name; use lower-case letters, digits and dashes")
}

func isDNSLabel(value string) bool     { return len(validation.IsDNS1123Label(value)) == 0 }
func isDNSSubdomain(value string) bool { return len(validation.IsDNS1123Subdomain(value)) == 0 }
