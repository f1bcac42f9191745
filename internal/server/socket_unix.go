//go:build unix

package server

import (
	"math"
	"net"
	"syscall"
)

// setSocketBuffers limits those of the listener's connections, queued ones included. The kernel would let each
// grow to megabytes, which count against a pod.
// Without it, BenchmarkRoughClients' clients that send 600 requests and read no answer hold 355 MiB in sockets, not 69.
func setSocketBuffers(listener net.Listener) {
	socket, ok := listener.(syscall.Conn)
	if !ok {
		return
	}
	// These fail only for a listener that is closed, which Accept reports.
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 16<<10)
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10)
		})
	}
}

// openFileLimit returns the soft limit, which Go has raised to the hard one.
func openFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
