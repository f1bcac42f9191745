package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestRepeatedFlagsHaveTheLimitsOfAnEntry(t *testing.T) {
	t.Parallel()
	args := []string{"validate", "--skip-files", "--extra-metadata=a=" + strings.Repeat("x", 20_000)}
	for i := range 2001 {
		args = append(args, fmt.Sprint("--service-account-issuer=https://a.example/", i))
	}
	for i := range 1001 {
		args = append(args, fmt.Sprint("--service-account-key-file=key-", i))
	}
	result := harness.Run(t, args...)
	for _, want := range []string{
		"--service-account-issuer: 2001 URLs are over the limit of 2000",
		"1001 sources are over the limit of 1000",
		"--extra-metadata: 20003 bytes of extra metadata in the documents of 2001 URLs are over the limit of 32 MiB",
	} {
		if result.Code != 2 || !strings.Contains(result.Stderr, want) {
			t.Errorf("exit %d with %.1000q, want %q", result.Code, result.Stderr, want)
		}
	}
}
