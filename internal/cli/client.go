package cli

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// clientFlags say how to reach an issuer as a relying party.
type clientFlags struct {
	certificateAuthority string
	discoveryURL         string
	bearerTokenFile      string
}

func (c *clientFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&c.certificateAuthority, "certificate-authority", "", "PEM `file` of the CAs to trust in place of the system's")
	flags.StringVar(&c.discoveryURL, "discovery-url", "", "full `URL` of the discovery document, where that isn't under the issuer")
	flags.StringVar(&c.bearerTokenFile, "bearer-token-file", "", "`file` with a token to send to the discovery document's host, and to no other")
}

// client checks the issuer and the flags together. name is what the user calls the issuer, as in "--issuer".
func (c *clientFlags) client(p *program, name, issuer string) (*relyingparty.Client, error) {
	var problems []error
	if issuer == "" {
		problems = append(problems, errors.New(name+" is required; give the issuer's URL, as in https://oidc.example.com"))
	} else if _, err := issuerurl.Parse(issuer); err != nil {
		problems = append(problems, errors.New(name+": "+err.Error()))
	}
	for _, warning := range issuerurl.Warnings(issuer) {
		p.printWarning(warning)
	}
	roots, err := input.ReadCertPool(c.certificateAuthority)
	problems = append(problems, usage.FlagError("certificate-authority", err))
	if c.discoveryURL != "" {
		_, err := issuerurl.ParseDocument(c.discoveryURL)
		problems = append(problems, usage.FlagError("discovery-url", err))
	}
	if c.bearerTokenFile != "" {
		_, err := token.ReadFile(c.bearerTokenFile)
		problems = append(problems, usage.FlagError("bearer-token-file", err))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return relyingparty.New(relyingparty.Config{
		Issuer:          issuer,
		DiscoveryURL:    c.discoveryURL,
		Roots:           roots,
		BearerTokenFile: c.bearerTokenFile,
	})
}
