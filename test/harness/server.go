package harness

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
)

var errNotLogged = errors.New("it hasn't")

// Server is a running `serve` or `publish --watch`.
type Server struct {
	*Process
	// Address is the HOST:PORT of the documents. It is empty for publish.
	Address string
	// ReviewAddress is the HOST:PORT of the reviews, if there are any.
	ReviewAddress string
	// AdminAddress is the HOST:PORT of /livez, /readyz, /metrics, /status and /history.
	AdminAddress string

	command Command
}

// Serve starts `issuer-discovery serve` with the flags, and waits until it is ready.
func Serve(t testing.TB, flags ...string) *Server {
	t.Helper()
	s := Command{Args: append([]string{"serve"}, flags...)}.Listen(t)
	s.WaitReady(t)
	return s
}

// Listen starts a command whose Args hold serve or publish, and waits until it listens, ready or not.
// It adds --log-format=json, and free loopback addresses unless Args has its own.
func (c Command) Listen(t testing.TB) *Server {
	t.Helper()
	c.Args = withDefault(c.Args, "--log-format", "json")
	c.Args = withDefault(c.Args, "--admin-address", FreeAddress(t))
	if slices.Contains(c.Args, "serve") {
		c.Args = withDefault(c.Args, "--listen-address", FreeAddress(t))
	}
	s := &Server{command: c}
	s.start(t)
	return s
}

func withDefault(args []string, flag, value string) []string {
	if slices.ContainsFunc(args, func(arg string) bool { return arg == flag || strings.HasPrefix(arg, flag+"=") }) {
		return args
	}
	return append(slices.Clip(args), flag+"="+value)
}

func (s *Server) start(t testing.TB) {
	t.Helper()
	s.Process = s.command.Start(t)
	s.Await(t, "the server to listen", func() error {
		for line := range strings.Lines(s.Log()) {
			var entry struct{ Msg, Documents, Reviews, Admin string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "listening" {
				s.Address = entry.Documents
				s.ReviewAddress = entry.Reviews
				s.AdminAddress = entry.Admin
				return nil
			}
		}
		return errNotLogged
	})
}

// Restart kills the server if it runs, starts it on the same addresses, and waits until it listens.
// Flags, if there are any, replace all the old ones.
func (s *Server) Restart(t testing.TB, flags ...string) {
	t.Helper()
	s.Kill()
	if len(flags) > 0 {
		args := withDefault(append([]string{s.command.Args[0]}, flags...), "--log-format", "json")
		args = withDefault(args, "--admin-address", s.AdminAddress)
		if s.Address != "" {
			args = withDefault(args, "--listen-address", s.Address)
		}
		s.command.Args = args
	}
	s.start(t)
}

// WaitReady waits for /readyz to answer 200.
func (s *Server) WaitReady(t testing.TB) {
	t.Helper()
	s.Await(t, "the server to be ready", func() error {
		return Expect(http.StatusOK, plainClient(), "http://"+s.AdminAddress+"/readyz")
	})
}

// Admin gets a path of the admin listener.
func (s *Server) Admin(t testing.TB, path string) Response {
	t.Helper()
	return Get(t, plainClient(), "http://"+s.AdminAddress+path)
}

// Flag returns the value that the server was given as NAME=VALUE.
func (s *Server) Flag(name string) string {
	i := slices.IndexFunc(s.command.Args, func(arg string) bool { return strings.HasPrefix(arg, name+"=") })
	return s.command.Args[i][len(name)+1:]
}
