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
	flags.StringVar(&c.certificateAuthority, "certificate-authority", "", "CA `FILE` to trust in place of the system's CAs")
	flags.StringVar(&c.discoveryURL, "discovery-url", "", "full `URL` of the discovery document, if it isn't under the issuer URL")
	flags.StringVar(&c.bearerTokenFile, "bearer-token-file", "", "`FILE` of a token to send only to the discovery document's host")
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
