package cli

import (
	"cmp"
	"net"
	"strings"

	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
)

const defaultAdminAddress = "127.0.0.1:8081"

// adminFlag is --admin-address, for commands that ask a running server.
type adminFlag struct{ address string }

func (o *adminFlag) add(flags *pflag.FlagSet) {
	flags.StringVar(&o.address, "admin-address", defaultAdminAddress, "`[HOST]:PORT` of the server's admin listener")
}

// withoutScheme lets the address be given as a URL.
func (o *adminFlag) withoutScheme() string {
	return strings.TrimSuffix(strings.TrimPrefix(o.address, "http://"), "/")
}

func (o *adminFlag) check() error { return usage.CheckAddress("admin-address", o.withoutScheme()) }

// hostPort is for an address that has been checked.
func (o *adminFlag) hostPort() string {
	host, port, _ := net.SplitHostPort(o.withoutScheme())
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
}
