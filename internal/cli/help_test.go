package cli

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite testdata/help.txt and docs/commands.md from the commands' help")

const referenceIntroduction = `# Commands and flags

Each command's ` + "`--help`" + ` adds details and examples. Results go to standard output and logs to standard error.
All mistakes in the flags are reported together, before any port opens. An empty value is a mistake, and so are
two different values for a flag that takes one.

Exit codes: 0 for yes; 1 for no, or a failure at run time; 2 for wrong flags, configuration or files.

<!-- make generate writes this page. -->
`

func TestTheReferenceCopyOfTheHelpIsCurrent(t *testing.T) {
	var all strings.Builder
	for _, page := range helpPages(t) {
		fmt.Fprintf(&all, "$ %s --help\n%s\n", page.command, page.text)
	}
	expectFile(t, "testdata/help.txt", all.String())
}

func TestTheCommandReferenceHasEveryCommandAndFlag(t *testing.T) {
	reference := referenceIntroduction
	describedBy := map[string]string{}
	for _, page := range helpPages(t) {
		reference += fmt.Sprintf("\n## %s\n\n```text\n%s```\n", page.command, abridge(page, describedBy))
	}
	expectFile(t, "../../docs/commands.md", reference)
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	committed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(committed)) {
		if !strings.Contains(want, line) {
			t.Errorf("--help no longer says: %s", line)
		}
	}
	if string(committed) != want {
		t.Errorf("%s is out of date; run make generate, and remember that a released flag must keep working", path)
	}
}

type helpPage struct {
	// command is a whole path, such as "issuer-discovery keys wait".
	command string
	text    string
}

func helpPages(t *testing.T) []helpPage {
	t.Helper()
	var pages []helpPage
	for _, cmd := range documentedCommands(new(program).root()) {
		var text strings.Builder
		p := &program{stdout: &text, stderr: &text}
		args := strings.Fields(cmd.CommandPath() + " --help")[1:]
		if code := p.run(t.Context(), args); code != exitYes {
			t.Errorf("%s --help is exit %d", cmd.CommandPath(), code)
		}
		pages = append(pages, helpPage{command: cmd.CommandPath(), text: text.String()})
	}
	return pages
}

// documentedCommands returns cmd and those under it. serve comes first among them, since others share its flags.
func documentedCommands(cmd *cobra.Command) []*cobra.Command {
	commands := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		switch {
		case sub.Hidden || sub.Name() == "help" || sub.Name() == "completion":
		case sub.Name() == "serve":
			commands = slices.Insert(commands, 1, sub)
		default:
			commands = append(commands, documentedCommands(sub)...)
		}
	}
	return commands
}

var flagLine = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  +(.*)$`)

// abridge keeps a page's first paragraph and its flags. It only names a flag that an earlier command has in the same
// words. describedBy has that command for each such description, and gains this page's.
func abridge(page helpPage, describedBy map[string]string) string {
	_, name, _ := strings.Cut(page.command, " ")
	var own strings.Builder
	var earlierCommands []string
	shared := map[string][]string{}
	_, flags, _ := strings.Cut(page.text, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
		long := match[2]
		if long == "--help" {
			continue
		}
		line := fmt.Sprintf("%-39s %s\n", flagSyntax(match[1], long, match[3]), match[4])
		earlier, described := describedBy[line]
		if !described {
			describedBy[line] = name
			own.WriteString(line)
			continue
		}
		if shared[earlier] == nil {
			earlierCommands = append(earlierCommands, earlier)
		}
		shared[earlier] = append(shared[earlier], long)
	}

	summary, _, _ := strings.Cut(page.text, "\n\n")
	text := summary + "\n\n" + own.String()
	for _, command := range earlierCommands {
		text += "As for " + command + ":"
		indent := " "
		for names := range slices.Chunk(shared[command], 5) {
			text += indent + strings.Join(names, " ") + "\n"
			indent = "    "
		}
	}
	return strings.TrimSpace(text) + "\n"
}

// flagSyntax writes a flag as it is typed, as in "-o, --output=text|json". short and value may be empty.
func flagSyntax(short, long, value string) string {
	syntax := long
	if short != "" {
		syntax = short + ", " + syntax
	}
	if value != "" {
		syntax += "=" + value
	}
	return syntax
}
