package docs

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

var update = flag.Bool("update", false, "write each command's output into its page")

// shell is a reader's terminal. Its directory and exported variables carry over from one command to the next.
type shell struct {
	t     *testing.T
	state string
}

func newShell(t *testing.T, dir string) shell {
	t.Helper()
	harness.NeedIsolation(t)
	s := shell{t, harness.TempFile(t, "state", nil)}
	s.must(fmt.Sprintf("cd %q", dir))
	return s
}

func (s shell) command(script string) harness.Command {
	return harness.Command{Path: "bash", Args: []string{"-c", fmt.Sprintf(`exec 2>&1; . %q; cd "$PWD"; %s`, s.state, script)}}
}

func (s shell) run(script string) harness.Result {
	s.t.Helper()
	return s.command(fmt.Sprintf("trap 'export -p >%q' EXIT; set -e\n%s", s.state, script)).Run(s.t)
}

// must runs a script that has to succeed. A server, whose line ends in &, runs until the test ends.
func (s shell) must(script string) {
	s.t.Helper()
	if server, found := strings.CutSuffix(strings.TrimSpace(script), " &"); found {
		s.command("exec "+server).Start(s.t).Await(s.t, server, func() error {
			return harness.Expect(http.StatusOK, http.DefaultClient, "http://127.0.0.1:8081/readyz")
		})
	} else if got := s.run(script); got.Code != 0 {
		s.t.Fatalf("%s\nis exit %d:\n%s", script, got.Code, got.Stdout)
	}
}

// step is a command of a console block, with its continued lines, and then its output.
var step = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*\n)((?:[^$].*\n|\n)*?)(?:\z|^\$)`)

// console runs a block's commands, and returns the block with their output.
func (s shell) console(block string) (actual string) {
	s.t.Helper()
	for block != "" {
		parts := step.FindStringSubmatch(block)
		if parts == nil || !strings.HasPrefix(block, "$ ") {
			s.t.Fatalf("this is not a command: %s", block)
		}
		command := parts[1]
		shown := parts[2]
		block = block[len("$ "+command+shown):]
		actual += "$ " + command + s.expect(command, shown)
	}
	return actual
}

func (s shell) expect(command, shown string) (printed string) {
	s.t.Helper()
	switch {
	case strings.HasSuffix(command, " &\n") && shown == "":
		s.must(command)
	case *update:
		time.Sleep(2 * time.Second) // A reader is no quicker, and there is no output yet to wait for.
		printed = s.output(command)
	case shown == "":
		if got := s.run(command); got.Code != 0 || got.Stdout != "" {
			s.t.Fatalf("%s\nis exit %d, and prints what the page doesn't show:\n%s", command, got.Code, got.Stdout)
		}
	default:
		// The server may not have noticed the last command's change yet.
		harness.Eventually(s.t, "the page's output from "+command, func() error {
			printed = s.output(command)
			if generalize(printed) != generalize(shown) {
				return fmt.Errorf("it printed:\n%s\nand the page has:\n%s", printed, shown)
			}
			return nil
		})
	}
	return printed
}

// output is what a command prints, as if the reader's directory were /demo.
func (s shell) output(command string) string {
	s.t.Helper()
	dir := strings.TrimSpace(s.run("pwd -P").Stdout)
	return strings.NewReplacer(dir, "/demo", "\r", "").Replace(s.run(command).Stdout)
}

var (
	keyID    = regexp.MustCompile(`[\w-]{43}`)
	variable = regexp.MustCompile(`UID [\w-]{36}|\d{4}-\d\d-\d\dT[\d:.]+Z|\d{4}-\d\d-\d\d [\d:]+Z|\w+\+? ago|\(in \w+\)|` +
		`in 2\dm|in the last \w+|127\.0\.0\.1:\d{5}|  +`)
)

// generalize takes out what differs between runs: clock times, UIDs, free ports and the widths of columns. Key IDs are numbered.
func generalize(output string) string {
	numbers := map[string]int{}
	output = keyID.ReplaceAllStringFunc(output, func(id string) string {
		if numbers[id] == 0 {
			numbers[id] = len(numbers) + 1
		}
		return fmt.Sprint("KEY", numbers[id])
	})
	return variable.ReplaceAllString(output, "_")
}

// savedAs names the file that a YAML block is to be saved as.
var savedAs = regexp.MustCompile(`^# (\S+\.yaml)\n`)

// save writes the files that a page shows.
func (s shell) save(page string) {
	s.t.Helper()
	for _, block := range harness.Blocks(s.t, page) {
		if name := savedAs.FindStringSubmatch(block.Text); name != nil {
			s.must(fmt.Sprintf("cp %q %s", harness.TempFile(s.t, name[1], []byte(block.Text)), name[1]))
		}
	}
}

// follow runs a page's console blocks in order, and its sh blocks too if told to.
func (s shell) follow(page string, withScripts bool) {
	s.t.Helper()
	path := filepath.Join(harness.Root(s.t), page)
	content := read(s.t, path)
	s.save(page)
	for _, block := range harness.Blocks(s.t, page) {
		switch {
		case block.Language == "sh" && withScripts:
			s.must(block.Text)
		case block.Language == "console":
			// A block in a list is indented.
			indent, _, _ := strings.Cut(block.Text, "$")
			actual := s.console(regexp.MustCompile("(?m)^"+indent).ReplaceAllString(block.Text, ""))
			content = strings.Replace(content, block.Text, regexp.MustCompile(`(?m)^.+`).ReplaceAllString(actual, indent+"$0"), 1)
		}
	}
	if *update {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			s.t.Fatal(err)
		}
	}
}
