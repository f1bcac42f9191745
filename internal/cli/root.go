// Package cli is the command line: flags in, output and an exit code out. Call [Main].
//
// Each command has a file. The commands that run a fleet or edit its state fill in the options of package app.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// The exit codes.
const (
	exitYes      = 0
	exitNo       = 1
	exitBadInput = 2
)

// errNo ends a command with exit 1 after it has printed why.
var errNo = errors.New("the answer is no")

// program is one run of the binary.
type program struct {
	stdin  io.Reader
	stdout io.Writer
	stderr io.Writer
	// problems are the mistakes in the flags. They wait to be reported with the command's own.
	problems []error
	// started is set once a command has accepted its input.
	started bool
}

// Main runs the program and returns its exit code.
func Main() int {
	// client-go logs what it also returns. Commands that keep a log route klog into it.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	p := &program{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	return p.run(context.Background(), os.Args[1:])
}

func (p *program) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "issuer-discovery",
		Short: "OIDC discovery for Kubernetes service-account tokens",
		Long: `issuer-discovery gets the keys that validate a cluster's service-account tokens to every
relying party, and says what is wrong when a token doesn't verify.

Exit codes: 0 for yes; 1 for no, or a failure at run time; 2 for wrong flags, configuration or files.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		p.serveCommand(),
		p.publishCommand(),
		p.validateCommand(),
		p.keysCommand(),
		p.verifyCommand(),
		p.doctorCommand(),
		p.rbacCommand(),
		p.chartTLSCommand(),
		p.versionCommand(),
	)
	root.SetIn(p.stdin)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	// Left alone, these two answer an unknown word with help and exit 0.
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = knownTopic
		case "completion":
			// cobra checks the arguments only of a command that can run.
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	return root
}

func knownTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err != nil {
		return err
	}
	return cobra.NoArgs(topic, rest)
}

func (p *program) run(ctx context.Context, args []string) int {
	root := p.root()
	root.SetArgs(p.collectFlagMistakes(root, args))
	if len(p.problems) > 0 {
		// With --help, the help text would bury the mistakes.
		root.SetOut(io.Discard)
	}
	err := root.ExecuteContext(ctx)
	if !p.started {
		err = errors.Join(append(p.problems, err)...)
	}
	switch {
	case err == nil:
		return exitYes
	case errors.Is(err, errNo), errors.Is(err, app.ErrCopiesNotOK):
		return exitNo
	}
	p.printError(err)
	_, isUsage := errors.AsType[usage.Error](err)
	if isUsage || !p.started {
		return exitBadInput
	}
	return exitNo
}

// work is what a command does once its input is accepted.
type work func(context.Context) error

// action makes a cobra RunE. prepare checks flags, arguments and input files, joins all that is wrong
// with them, and neither opens a port nor changes anything. Its errors are exit 2.
func (p *program) action(prepare func(args []string) (work, error)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		do, err := prepare(args)
		if err != nil || len(p.problems) > 0 {
			return err
		}
		p.started = true
		// Before this line a signal kills the process, even one that waits on a pipe. After it, the first signal
		// cancels ctx and a second one kills.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		return do(ctx)
	}
}

// printError gives each joined error a line of its own.
func (p *program) printError(err error) {
	for _, cause := range usage.Causes(err) {
		prefix := "error: "
		for line := range strings.Lines(sanitize.Redact(cause.Error())) {
			line = strings.TrimRight(line, "\n")
			if line != "" {
				fmt.Fprintln(p.stderr, prefix+sanitize.Escape(strings.ReplaceAll(line, "\t", "  ")))
				prefix = "       "
			}
		}
	}
}

func (p *program) printWarning(warning string) {
	fmt.Fprintln(p.stderr, "warning: "+sanitize.Escape(sanitize.Redact(warning)))
}
