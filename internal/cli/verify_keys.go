package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// keyFlags say where verify gets the issuer's keys.
type keyFlags struct {
	clientFlags
	file, url string
}

type keyFetcher func(context.Context) (relyingparty.Published, error)

func (o *keyFlags) add(flags *pflag.FlagSet) {
	o.clientFlags.add(flags)
	flags.StringVar(&o.file, "jwks-file", "", "take the keys from this `FILE`, a saved JWKS or public keys, and fetch nothing")
	flags.StringVar(&o.url, "jwks-url", "", "fetch the keys from this `URL`, and skip the discovery document")
}

func (o *keyFlags) load(p *program, issuer string) (keyFetcher, error) {
	switch {
	case o.file != "" && (o.url != "" || o.clientFlags != clientFlags{}):
		return nil, errors.New("--jwks-file: nothing is fetched with it, so the other flags for reaching an issuer have no effect; remove them")
	case o.url != "" && o.discoveryURL != "":
		return nil, errors.New("--jwks-url: no discovery document is read with it, so --discovery-url has no effect; keep one of them")
	case o.file != "":
		_, issuerErr := o.client(p, "--issuer", issuer)
		saved, err := readSavedKeys(o.file)
		fetch := func(context.Context) (relyingparty.Published, error) { return saved, nil }
		return fetch, errors.Join(issuerErr, usage.FlagError("jwks-file", err))
	case o.url != "":
		address, err := issuerurl.ParseDocument(o.url)
		if err == nil {
			o.discoveryURL = o.url // Its host gets the bearer token.
		}
		client, clientErr := o.client(p, "--issuer", issuer)
		fetch := func(ctx context.Context) (relyingparty.Published, error) { return client.KeysAt(ctx, address) }
		return fetch, errors.Join(clientErr, usage.FlagError("jwks-url", err))
	}
	client, err := o.client(p, "--issuer", issuer)
	return client.Keys, err
}

// readSavedKeys reads a JWKS as if it had been fetched, and anything else as a key file.
func readSavedKeys(path string) (relyingparty.Published, error) {
	data, err := input.ReadText(path, input.MaxDocument)
	if err != nil {
		return relyingparty.Published{}, err
	}
	if reading, err := jwks.ParseRemote(data); err == nil {
		return relyingparty.Published{Reading: reading, JWKS: data}, nil
	}
	reading, err := jwks.File(path).Read(context.Background(), jwks.Set{})
	return relyingparty.Published{Reading: reading}, err
}
