package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/rotation"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// removalResult is what --output json prints.
type removalResult struct {
	CanRemove     bool     `json:"canRemove"`
	KeyIDs        []string `json:"kids"`
	UnusedSeconds float64  `json:"unusedSeconds"`
	NeededSeconds float64  `json:"neededSeconds"`
	// Reasons are for a no, and Unseen for a yes.
	Reasons []string `json:"reasons,omitempty"`
	Unseen  []string `json:"unseen,omitempty"`
}

func (p *program) keysCanRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "can-remove",
		Short: "Say whether an old key may leave the cluster",
		Long: `Exit 0 once the key has been unused for long enough that the kubelet has replaced every pod's token.
It is in use if an apiserver replica signs with it, or a legacy Secret holds a token that it signed. This
needs permission to create tokens for one service account, and to list Secrets in all namespaces.

It exits 1 as soon as it finds the key in use or lacks a permission, and gives every reason.`,
		Example: "  issuer-discovery keys can-remove --key-file=old.pub --kubeconfig=admin.conf",
	}
	var subject subjectFlags
	var cluster app.ClusterOptions
	flags := cmd.Flags()
	subject.add(flags)
	addClusterFlags(flags, &cluster, kubeconfigUsage)
	account := flags.String("service-account", "default/default", "`NAMESPACE/NAME` of the account to request short-lived test tokens for")
	period := flags.Duration("for", 24*time.Hour, "how long the key must stay unused; 0s checks once")
	output := addOutputFlag(flags)
	cmd.RunE = p.action(func(args []string) (work, error) {
		display := &rotation.Display{Out: p.stderr, Terminal: isTerminal(p.stderr)}
		removal := rotation.Removal{For: *period, Report: display.Show}
		var subjectErr, accountErr error
		removal.Subject, subjectErr = subject.load()
		namespace, name, _ := strings.Cut(*account, "/")
		if !token.IsNamespace(namespace) || !token.IsServiceAccount(name) {
			accountErr = fmt.Errorf("--service-account: %q is not NAMESPACE/NAME; write it as default/default", *account)
		}
		config, err := cluster.Find()
		if err == nil {
			removal.Cluster, err = rotation.NewCluster(config, namespace, name)
		}
		return func(ctx context.Context) error {
			progress, reasons := removal.Run(ctx)
			display.End()
			return p.printRemoval(output, removalResult{
				CanRemove:     len(reasons) == 0,
				KeyIDs:        removal.IDs(),
				UnusedSeconds: progress.Held.Seconds(),
				NeededSeconds: period.Seconds(),
				Reasons:       status.Messages(reasons...),
			})
		}, errors.Join(usage.CheckArgs(args, 0), subjectErr, accountErr, err, usage.NotNegative("for", *period))
	})
	return cmd
}

func (p *program) printRemoval(output outputFlag, result removalResult) (err error) {
	headline := "no: keep %s, because"
	verdict := errNo
	if result.CanRemove {
		headline = "yes: %s may be removed. This check can't see:"
		verdict = nil
		result.Unseen = rotation.Unseen
	}
	if result.CanRemove && result.NeededSeconds < (24*time.Hour).Seconds() {
		const earlierPods = "pods' tokens from before this check, which the kubelet can leave in place for 24 hours"
		result.Unseen = append([]string{earlierPods}, result.Unseen...)
	}
	if output.json() {
		err = printJSON(p.stdout, result)
	} else {
		text := sanitize.Escape(fmt.Sprintf(headline, strings.Join(result.KeyIDs, ", ")))
		for _, line := range append(result.Reasons, result.Unseen...) {
			text += "\n  - " + sanitize.Escape(line)
		}
		_, err = fmt.Fprintln(p.stdout, text)
	}
	return cmp.Or(err, verdict)
}
