package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/version"
)

func (p *program) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version and the commit it was built from"}
	output := addOutputFlag(cmd.Flags())
	cmd.RunE = p.action(func(args []string) (work, error) {
		return func(context.Context) error {
			build := version.Get()
			if output.json() {
				return printJSON(p.stdout, build)
			}
			const format = "issuer-discovery %s (commit %s, %s, %s)\n"
			_, err := fmt.Fprintf(p.stdout, format, build.Version, build.Commit, build.GoVersion, build.Platform)
			return err
		}, usage.CheckArgs(args, 0)
	})
	return cmd
}
