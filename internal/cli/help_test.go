package cli

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md from the commands' help")

// The reference is the golden copy of each --help, so neither changes without the other.
func TestTheCommandReferenceIsEachCommandsHelp(t *testing.T) {
	const path = "../../docs/commands.md"
	reference := `# Commands and flags

This is each command's ` + "`--help`, as `make generate`" + ` writes it. Results go to standard output and logs to
standard error. Every mistake in the flags is reported at once, before any port opens. An empty value is
a mistake, and so are two different values for a flag that takes one. A flag that an earlier command has
too is only named.
`
	described := map[string]bool{}
	var add func(*cobra.Command)
	add = func(cmd *cobra.Command) {
		if cmd.Name() == "help" || cmd.Name() == "completion" || cmd.Hidden {
			return
		}
		var help strings.Builder
		if code := (&program{stdout: &help, stderr: &help}).run(t.Context(), append(strings.Fields(cmd.CommandPath())[1:], "--help")); code != exitYes {
			t.Errorf("%s --help is exit %d", cmd.CommandPath(), code)
		}
		reference += "\n## " + cmd.CommandPath() + "\n\n```text\n" + abridge(help.String(), described) + "```\n"
		// serve comes first, since the others share its flags.
		isOther := func(c *cobra.Command) int { return map[bool]int{true: 1}[c.Name() != "serve"] }
		for _, sub := range slices.SortedStableFunc(slices.Values(cmd.Commands()), func(a, b *cobra.Command) int { return isOther(a) - isOther(b) }) {
			add(sub)
		}
	}
	add((&program{}).root())

	if *update {
		if err := os.WriteFile(path, []byte(reference), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	committed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(committed)) {
		if !strings.Contains(reference, line) {
			t.Errorf("--help no longer says: %s", line)
		}
	}
	if string(committed) != reference {
		t.Error("docs/commands.md is out of date; run make generate, and remember that a released flag must keep working")
	}
}

var flagLine = regexp.MustCompile(`^ {2,6}(?:-\w, )?(--[\w-]+) `)

// abridge only names the flags that are described already, in the same words, and adds the others to described.
func abridge(help string, described map[string]bool) string {
	var kept, repeated []string
	for line := range strings.Lines(help) {
		flag := flagLine.FindStringSubmatch(line)
		words := strings.Join(strings.Fields(line), " ")
		switch {
		case flag != nil && flag[1] == "--help", strings.HasPrefix(line, "Use \""):
		case flag != nil && described[words]:
			repeated = append(repeated, flag[1])
		default:
			kept = append(kept, line)
			described[words] = true
		}
	}
	text := strings.TrimSpace(strings.Join(kept, "")) + "\n"
	if len(repeated) == 0 {
		return strings.TrimSuffix(text, "\nFlags:\n")
	}
	for names := range slices.Chunk(repeated, 4) {
		text += "      as above: " + strings.Join(names, " ") + "\n"
	}
	return text
}
