package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/migrate"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// ForgetOptions are the flags of keys forget. One of Issuer and Destination is set.
type ForgetOptions struct {
	StoreOptions
	Issuer      string
	Destination string
}

// Forgetter is the command keys forget, ready to run.
type Forgetter struct {
	options ForgetOptions
	stores  []state.Store
}

// Validate joins all that is wrong with the options.
func (o *ForgetOptions) Validate() (*Forgetter, error) {
	stores, storesErr := o.open()
	if err := errors.Join(o.checkSubject(), storesErr); err != nil {
		return nil, err
	}
	return &Forgetter{options: *o, stores: stores}, nil
}

func (o *ForgetOptions) checkSubject() error {
	switch {
	case o.Issuer == "" && o.Destination == "":
		return errors.New("--issuer: is required; give the issuer's URL")
	case o.Issuer != "" && o.Destination != "":
		return errors.New("--destination: can't be used with --issuer, which covers all of the issuer's destinations; keep one of them")
	case o.Issuer != "":
		return usage.FlagError("issuer", issuerurl.Check(o.Issuer))
	}
	_, err := publish.RecordName(o.Destination)
	return usage.FlagError("destination", err)
}

// Run returns what it has deleted, even with an error.
func (f *Forgetter) Run(ctx context.Context) ([]string, error) {
	var all []string
	for _, store := range f.stores {
		deleted, err := f.forgetIn(ctx, store)
		all = append(all, deleted...)
		if err != nil {
			return all, err
		}
	}
	if len(all) == 0 {
		subject := cmp.Or(f.options.Issuer, f.options.Destination)
		return nil, fmt.Errorf("nothing is stored about %.200q there; check the spelling and the store", subject)
	}
	return all, nil
}

func (f *Forgetter) forgetIn(ctx context.Context, store state.Store) ([]string, error) {
	o := &f.options
	// An older release's records would otherwise bring the issuer back. For whom they are converted makes no difference.
	url := issuerurl.Address(o.Issuer)
	urls := func() []issuerurl.Address { return []issuerurl.Address{url} }
	store = migrate.Store(store, migrate.Process{Command: record.Serve, URLs: urls})
	if o.Issuer != "" {
		return state.Forget(ctx, store, url)
	}
	name, _ := publish.RecordName(o.Destination) // It has been checked.
	return state.ForgetRecord(ctx, store, name)
}
