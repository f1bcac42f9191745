package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
)

// addressFlag is a flag that says where to listen.
type addressFlag struct {
	name    string
	address string
}

// checkAddresses refuses an address that is malformed, or that an earlier flag has too.
func checkAddresses(flags []addressFlag) error {
	var errs []error
	takenBy := map[string]string{}
	for _, flag := range flags {
		errs = append(errs, usage.CheckAddress(flag.name, flag.address))
		if earlier, taken := takenBy[flag.address]; taken {
			errs = append(errs, fmt.Errorf("--%s: %q is also --%s; give each a port of its own", flag.name, flag.address, earlier))
		} else if !strings.HasSuffix(flag.address, ":0") {
			takenBy[flag.address] = flag.name
		}
	}
	return errors.Join(errs...)
}

func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	// The idle timeout does the work of TCP keep-alives, without their system calls for each connection.
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w; choose another address", flag, err)
	}
	return listener, nil
}
