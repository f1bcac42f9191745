package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// List is every issuer that is to run. No two have one ID or route.
type List struct {
	Issuers []*Issuer
	// Invalid has an error for each entry that isn't applied.
	Invalid []error
	// Err says why the provider's input as a whole isn't applied.
	Err error

	// Members tell this configuration file from another. They are nil for the issuer of flags.
	Members []string
	// WithheldURLs are those of the invalid entries. MayNameAny is set if one of those is too broken to tell which issuer it is.
	WithheldURLs []issuerurl.Address
	MayNameAny   bool
}

// Errors returns what is wrong with the list, cut off where a reader would stop.
func (l List) Errors() error {
	shown := slices.Clone(l.Invalid[:min(len(l.Invalid), maxErrors)])
	if more := len(l.Invalid) - maxErrors; more > 0 {
		shown = append(shown, fmt.Errorf("%d more entries are invalid; issuer-discovery validate lists them all", more))
	}
	return errors.Join(append(shown, l.Err)...)
}
