package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/rotation"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// subjectFlags name the key that a command asks about.
type subjectFlags struct{ kid, keyFile string }

func (o *subjectFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&o.kid, "kid", "", "`ID` or fingerprint of the key")
	flags.StringVar(&o.keyFile, "key-file", "", "`FILE` of the key; if it holds several, all must pass")
}

func (o *subjectFlags) load() (rotation.Subject, error) {
	switch {
	case (o.kid == "") == (o.keyFile == ""):
		return rotation.Subject{}, errors.New("--kid, --key-file: give exactly one of them")
	case o.keyFile != "":
		reading, err := jwks.File(o.keyFile).Read(context.Background(), jwks.Set{})
		return rotation.Subject{Keys: reading.Keys}, usage.FlagError("key-file", err)
	}
	return rotation.Subject{KeyID: o.kid}, usage.CheckKeyID("kid", o.kid)
}

type waitFlags struct {
	issuer  string
	subject subjectFlags
	gone    bool
	period  time.Duration
	timeout time.Duration
	client  clientFlags
	cluster app.ClusterOptions
	output  outputFlag
}

// waitResult is what --output json prints.
type waitResult struct {
	Safe           bool     `json:"safe"`
	KeyIDs         []string `json:"kids"`
	VisibleSeconds float64  `json:"visibleSeconds"`
	NeededSeconds  float64  `json:"neededSeconds"`
	Reason         string   `json:"reason,omitempty"`
}

// goneResult is the same with --gone.
type goneResult struct {
	Gone          bool     `json:"gone"`
	KeyIDs        []string `json:"kids"`
	GoneSeconds   float64  `json:"goneSeconds"`
	NeededSeconds float64  `json:"neededSeconds"`
	Reason        string   `json:"reason,omitempty"`
}

func (p *program) keysWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait until a new key is safe to sign with, or an old one is gone",
		Long: `Read an issuer's keys as a relying party would, and exit 0 once the key has been published for long enough
that relying parties have fetched it.

If the key disappears meanwhile, the time starts again. With --gone, it exits 0 once the key has been absent
for long enough that caches have dropped it.`,
		Example: "  issuer-discovery keys wait --issuer=https://oidc.example.com --key-file=new.pub --kubeconfig=admin.conf",
	}
	var o waitFlags
	flags := cmd.Flags()
	flags.StringVar(&o.issuer, "issuer", "", "issuer `URL` that relying parties use, or the url of an entry with a tokenIssuer")
	o.subject.add(flags)
	flags.BoolVar(&o.gone, "gone", false, "wait until the key is no longer published")
	flags.DurationVar(&o.period, "for", 0,
		"how long the key must stay published, or gone "+
			"(default: the served max-age or s-maxage, plus 20m for a new key; 5m if serve has ended the issuer)")
	flags.DurationVar(&o.timeout, "timeout", 0, "give up with exit 1 after this long (default: never)")
	addClusterFlags(flags, &o.cluster, "also require every apiserver replica of the cluster in this `FILE` to agree")
	o.client.add(flags)
	o.output = addOutputFlag(flags)
	cmd.RunE = p.action(func(args []string) (work, error) {
		wait, err := o.check(p)
		if flags.Changed("for") {
			wait.For = &o.period
		}
		return func(ctx context.Context) error { return o.wait(ctx, p, wait) }, errors.Join(usage.CheckArgs(args, 0), err)
	})
	return cmd
}

func (o *waitFlags) check(p *program) (rotation.Wait, error) {
	client, clientErr := o.client.client(p, "--issuer", o.issuer)
	subject, err := o.subject.load()
	errs := []error{clientErr, err, usage.NotNegative("for", o.period), usage.NotNegative("timeout", o.timeout)}
	wait := rotation.Wait{Subject: subject, Gone: o.gone, Issuer: func(ctx context.Context) (relyingparty.Published, error) {
		// With always two requests, a round-robin over two replicas would send every JWKS request to the same one.
		if rand.N(2) == 0 { //nolint:gosec // It only shifts the turn.
			_, _ = client.Metadata(ctx)
		}
		return client.EntryKeys(ctx)
	}}
	if o.cluster.IsSet() {
		mirror, err := thoroughMirror(o.cluster)
		wait.Replicas = func(ctx context.Context) (jwks.Reading, error) { return mirror.Read(ctx, jwks.Set{}) }
		errs = append(errs, err)
	}
	return wait, errors.Join(errs...)
}

func (o *waitFlags) wait(ctx context.Context, p *program, wait rotation.Wait) error {
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	display := &rotation.Display{Out: p.stderr, Terminal: isTerminal(p.stderr)}
	seen := false
	wait.Report = func(progress rotation.Progress) {
		seen = seen || progress.Gap != nil
		display.Show(progress)
	}
	progress, err := wait.Run(ctx)
	display.End()

	answer := "safe to sign with"
	ids := rotation.IDs(progress.Keys)
	if o.gone {
		answer = "gone"
		ids = wait.IDs()
	}
	var reason string
	if err != nil {
		err = fmt.Errorf("not %s: %w", answer, o.explain(err, progress))
		reason = sanitize.Redact(err.Error())
	} else if o.gone && !seen {
		p.printWarning("the key was absent from the start; if it should have been published, check its ID and the issuer")
	}
	held := progress.Held.Seconds()
	needed := progress.Needed.Seconds()
	switch {
	case o.output.json() && o.gone:
		result := goneResult{Gone: err == nil, KeyIDs: ids, GoneSeconds: held, NeededSeconds: needed, Reason: reason}
		return errors.Join(err, printJSON(p.stdout, result))
	case o.output.json():
		result := waitResult{Safe: err == nil, KeyIDs: ids, VisibleSeconds: held, NeededSeconds: needed, Reason: reason}
		return errors.Join(err, printJSON(p.stdout, result))
	case err == nil:
		fmt.Fprintln(p.stdout, answer+": "+sanitize.Escape(strings.Join(ids, ", ")))
	}
	return err
}

func (o *waitFlags) explain(err error, progress rotation.Progress) error {
	ended := "interrupted"
	if errors.Is(err, context.DeadlineExceeded) {
		ended = fmt.Sprintf("--timeout of %s passed", o.timeout)
	}
	switch {
	case progress.Gap != nil:
		return fmt.Errorf("%s, and %s", ended, sanitize.Escape(progress.Gap.Error()))
	case progress.State == "":
		return fmt.Errorf("%s before the first answer", ended)
	}
	return fmt.Errorf("%s, and %s", ended, progress)
}
