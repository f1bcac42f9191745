package cli

import (
	"io"
	"testing"

	"github.com/spf13/pflag"
)

func TestOnlyTheDefaultRefreshIntervalSparesBuckets(t *testing.T) {
	// The chart gives the default as a flag.
	for flag, want := range map[string]bool{"--watch": true, "--refresh-interval=10s": true, "--refresh-interval=30s": false} {
		var o publishFlags
		flags := pflag.NewFlagSet("publish", pflag.ContinueOnError)
		o.add(flags)
		if err := flags.Parse([]string{flag}); err != nil {
			t.Fatal(err)
		}
		plan, _ := o.plan(&app{stderr: io.Discard}, flags, nil) // It has no issuer.
		if got := plan.publisher.SpareBuckets; got != want {
			t.Errorf("with %s, SpareBuckets is %v", flag, got)
		}
	}
}
