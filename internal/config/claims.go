package config

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Claim is something that only one issuer can have.
type Claim struct {
	// Field is the entry's field that makes the claim, and Kind what is claimed, as in "route".
	Field, Kind, Name string
	// Shared claims conflict only with those that aren't.
	Shared bool
}

// Rule is what a command asks of an entry besides the file's own rules. It returns the entry's further claims.
type Rule func(Entry) ([]Claim, error)

// claims returns all that an entry claims, and the rule's refusal if there is one.
func claims(e Entry, rule Rule) (all []Claim, err error) {
	// A template claims nothing itself, and overlap checks what its objects could claim. The rule still gets to see a sample.
	if e.Objects != nil {
		e.Issuer = e.replace(toSample)
		_, err = claims(e, rule)
		return nil, withoutSamples(err)
	}
	if rule != nil {
		all, err = rule(e)
	}
	if e.ID != "" && e.Object == nil {
		all = append(all, Claim{Field: "id", Kind: "id", Name: e.ID})
	}
	named, _ := e.Routes()
	for _, r := range named {
		all = append(all, Claim{Kind: "route", Name: r.String()})
	}
	return all, err
}

// Claims are what some issuers have, to check an object against.
type Claims struct {
	rule Rule
	held sets.Set[Claim]
}

// NewClaims returns what the issuers claim, their implicit routes included.
func NewClaims(issuers []*Issuer, rule Rule) Claims {
	c := Claims{rule: rule, held: sets.New[Claim]()}
	for _, issuer := range issuers {
		all, _ := claims(Entry{Issuer: issuer}, rule) // It has been admitted.
		for _, claim := range all {
			c.held.Insert(Claim{Kind: claim.Kind, Name: claim.Name, Shared: claim.Shared})
		}
		_, implicit := issuer.Routes()
		for _, r := range implicit {
			c.held.Insert(Claim{Kind: "route", Name: r.String()})
		}
	}
	return c
}

// Check returns why an object's issuer can't run beside those that hold the claims.
func (c Claims) Check(issuer *Issuer) error {
	wanted, err := claims(Entry{Issuer: issuer}, c.rule)
	for _, claim := range wanted {
		isHeldAlone := c.held.Has(Claim{Kind: claim.Kind, Name: claim.Name})
		isHeldShared := c.held.Has(Claim{Kind: claim.Kind, Name: claim.Name, Shared: true})
		if isHeldAlone || isHeldShared && !claim.Shared {
			return fmt.Errorf("its %s %s belongs to an entry of the server's configuration; choose another name", claim.Kind, claim.Name)
		}
	}
	return err
}
