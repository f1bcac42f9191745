package cli

import (
	"context"
	"fmt"
	"net"
)

const defaultAdminAddress = "127.0.0.1:8081"

func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	// The idle timeout does the work of TCP keep-alives, without their system calls for each connection.
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w; choose another address", flag, err)
	}
	return listener, nil
}
