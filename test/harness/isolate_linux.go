package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Isolate runs the test binary again in a network namespace that has only loopback, and exits with its code. There it
// returns, and names resolve to loopback. Where namespaces aren't allowed it returns at once. Call it before [Main].
func Isolate(names ...string) {
	if os.Getenv(isolatedVariable) != "" {
		if err := setUpNamespaces(names); err != nil {
			fmt.Fprintln(os.Stderr, "the tests that need a network namespace can't run:", err)
			_ = os.Unsetenv(isolatedVariable)
		}
		return
	}
	// No module can be downloaded from inside.
	_ = exec.Command("go", "list", "-deps", "github.com/issuerdiscovery/issuer-discovery/cmd/...").Run()
	attempt := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Cloneflags: unix.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		if uid := os.Getuid(); uid != 0 {
			gid := os.Getgid()
			a := cmd.SysProcAttr
			a.Cloneflags |= unix.CLONE_NEWUSER
			a.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN, unix.CAP_NET_BIND_SERVICE}
			a.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
			a.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		}
		return cmd
	}
	if attempt("true").Run() != nil {
		return
	}
	runtime.LockOSThread() // To Linux the parent is the thread.
	inside := attempt("/proc/self/exe", os.Args[1:]...)
	inside.Env = append(os.Environ(), isolatedVariable+"=true")
	inside.Stdout = os.Stdout
	inside.Stderr = os.Stderr
	_ = inside.Run() // ProcessState has the outcome.
	os.Exit(inside.ProcessState.ExitCode())
}

func setUpNamespaces(names []string) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, _ := unix.NewIfreq("lo") // Only a long name is an error.
	loopback.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback); err != nil {
		return err
	}
	hosts, err := os.CreateTemp("", "hosts")
	if err != nil {
		return err
	}
	defer os.Remove(hosts.Name())
	_, err = fmt.Fprintln(hosts, "127.0.0.1 localhost", strings.Join(names, " "))
	if err := errors.Join(err, hosts.Close()); err != nil {
		return err
	}
	// Go has made the mounts private, so this one is seen only in here.
	return unix.Mount(hosts.Name(), "/etc/hosts", "", unix.MS_BIND, "")
}
