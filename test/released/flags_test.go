package released

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestReleasedFlagsKeepTheirTypesAndDefaults(t *testing.T) {
	t.Parallel()
	honour(t, v010, "flags.txt", func(t *testing.T, b build) facts {
		observed := facts{}
		observeHelp(t, b, observed)
		return observed
	})
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z-]+) `)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  +(.*?)(?: \((default [^()]*)\))?$`)
)

// observeHelp adds the flags of a command, and of those under it.
func observeHelp(t *testing.T, b build, observed facts, command ...string) {
	t.Helper()
	help := harness.Command{Path: b.binary, Args: append(slices.Clip(command), "--help")}.Run(t).Stdout
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
		short := match[1]
		name := match[2]
		value := match[3]
		usage := match[4]
		byDefault := match[5]
		subject := strings.Join(append(slices.Clip(command), name), " ")
		switch {
		case value == "":
			observed.add(subject, "switch")
		case value == "int" || value == "duration" || strings.Contains(value, "|"):
			observed.add(subject, strings.Split(value, "|")...)
		default:
			// A placeholder such as FILE is only wording.
			observed.add(subject, "string")
		}
		if byDefault == "" {
			byDefault = "no default"
		}
		observed.add(subject, byDefault)
		if short != "" {
			observed.add(subject, short)
		}
		if strings.Contains(usage, "repeatable") {
			observed.add(subject, "repeatable")
		}
	}
	_, commands, _ := strings.Cut(help, "\nAvailable Commands:\n")
	commands, _, _ = strings.Cut(commands, "\n\n")
	for _, match := range commandLine.FindAllStringSubmatch(commands, -1) {
		observeHelp(t, b, observed, append(slices.Clip(command), match[1])...)
	}
}
