package cli

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
)

// Otherwise a new flag of the issuer would be silently ignored with --config.
func TestEachFlagThatTheConfigurationFileReplacesIsRefusedBesideIt(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	addFleetFlags(flags, &app.FleetOptions{})
	var inOrder []*pflag.Flag
	flags.VisitAll(func(flag *pflag.Flag) { inOrder = append(inOrder, flag) })
	values := map[string]string{"bool": "true", "duration": "1h", "string": "a", "stringArray": "a"}
	for _, flag := range inOrder {
		if flag.Name == "config" {
			return
		}
		var output strings.Builder
		p := &program{stdout: &output, stderr: &output}
		p.run(t.Context(), []string{"validate", "--config=missing.yaml", "--" + flag.Name + "=" + values[flag.Value.Type()]})
		if !strings.Contains(output.String(), "--"+flag.Name+": can't be used with --config") {
			t.Errorf("--%s gives %q", flag.Name, &output)
		}
	}
}
