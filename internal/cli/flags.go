package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
)

// collectFlagMistakes makes flag parsing note each mistake in p.problems, where pflag would stop at the
// first. It returns args without the unknown flags.
func (p *program) collectFlagMistakes(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args)
	if err != nil {
		return args
	}
	cmd.InitDefaultHelpFlag()
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Value = &strictValue{Value: flag.Value, program: p, name: flag.Name}
		// Help leaves out an empty default, but knows these two only by the value's type.
		if flag.DefValue == "[]" || flag.DefValue == "0s" {
			flag.DefValue = ""
		}
	})

	known := []string{}
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			return append(known, args[i:]...)
		}
		if len(arg) < 2 || arg[0] != '-' {
			known = append(known, arg)
			continue
		}
		name, _, hasValue := strings.Cut(arg, "=")
		flag := lookupFlag(cmd.Flags(), name)
		valueFollows := !hasValue && i+1 < len(args)
		hasAttachedValue := hasValue || len(name) > 2 && name[1] != '-' // As in --v=2 or -v2.
		switch {
		case flag == nil:
			nearest := nearestFlag(cmd.Flags(), name)
			p.problems = append(p.problems, unknownFlag(cmd, name, nearest))
			mayTakeValue := nearest == nil || !isSwitch(nearest)
			if mayTakeValue && valueFollows && !strings.HasPrefix(args[i+1], "-") {
				i++
			}
		case hasAttachedValue || isSwitch(flag):
			known = append(known, arg)
		case !valueFollows || isLongFlag(cmd.Flags(), args[i+1]):
			p.problems = append(p.problems, fmt.Errorf("--%s has no value; give it one", flag.Name))
		default:
			known = append(known, arg, args[i+1])
			i++
		}
	}
	return known
}

func isSwitch(flag *pflag.Flag) bool { return flag.NoOptDefVal != "" }

// isLongFlag reports whether arg is "--name" or "--name=value" for one of the flags.
func isLongFlag(flags *pflag.FlagSet, arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return strings.HasPrefix(name, "--") && lookupFlag(flags, name) != nil
}

// givenFlags is for flags that have been parsed.
func givenFlags(flags *pflag.FlagSet) app.GivenFlags {
	var given app.GivenFlags
	flags.Visit(func(flag *pflag.Flag) { given = append(given, flag.Name) })
	return given
}

// lookupFlag takes "--name", "-n", or "-n" with a number attached.
func lookupFlag(flags *pflag.FlagSet, name string) *pflag.Flag {
	if long, ok := strings.CutPrefix(name, "--"); ok {
		return flags.Lookup(long)
	}
	if len(name) < 2 || strings.Trim(name[2:], "0123456789") != "" {
		return nil
	}
	return flags.ShorthandLookup(name[1:2])
}

func unknownFlag(cmd *cobra.Command, name string, nearest *pflag.Flag) error {
	if sub, _, err := cmd.Find([]string{strings.TrimLeft(name, "-")}); err == nil && sub != cmd {
		return fmt.Errorf("unknown flag %s; did you mean %s?", name, sub.CommandPath())
	}
	if nearest == nil {
		return fmt.Errorf("unknown flag %s; see %s --help", name, cmd.CommandPath())
	}
	return fmt.Errorf("unknown flag %s; did you mean --%s?", name, nearest.Name)
}

// nearestFlag returns the flag that shares most letter pairs with name, if any shares enough.
func nearestFlag(flags *pflag.FlagSet, name string) *pflag.Flag {
	var nearest *pflag.Flag
	best := 0.4
	typed := letterPairs(name)
	flags.VisitAll(func(flag *pflag.Flag) {
		pairs := letterPairs(flag.Name)
		shared := slices.DeleteFunc(slices.Clone(pairs), func(pair string) bool { return !slices.Contains(typed, pair) })
		if score := 2 * float64(len(shared)) / float64(len(pairs)+len(typed)); score > best {
			nearest = flag
			best = score
		}
	})
	return nearest
}

func letterPairs(name string) []string {
	name = "^" + strings.NewReplacer("-", "", "_", "", ".", "").Replace(strings.ToLower(name)) + "$"
	var pairs []string
	for i := range len(name) - 1 {
		pairs = append(pairs, name[i:i+2])
	}
	slices.Sort(pairs)
	return slices.Compact(pairs)
}

// strictValue notes a bad value, an empty one, and a second value for a flag that takes one.
type strictValue struct {
	pflag.Value
	program *program
	name    string
	given   bool
}

func (v *strictValue) Set(value string) error {
	if err := v.set(value); err != nil {
		v.program.problems = append(v.program.problems, fmt.Errorf("--%s: %w", v.name, err))
	}
	return nil
}

func (v *strictValue) set(value string) error {
	// An unset shell variable must not turn a flag off.
	if value == "" {
		return errors.New("the value is empty; give one, or leave the flag out")
	}
	_, repeatable := v.Value.(pflag.SliceValue)
	before := v.String()
	if err := v.Value.Set(value); err != nil {
		if !repeatable {
			// Some values are zeroed by a failure, which would be reported as a second mistake.
			_ = v.Value.Set(before)
		}
		expected := map[string]string{
			"bool":     "is neither true nor false",
			"duration": "is not a duration; write it with a unit, as in 30s, 5m or 24h",
			"int":      "is not a whole number",
		}
		return fmt.Errorf("%q %s", value, cmp.Or(expected[v.Type()], err.Error()))
	}
	if v.given && !repeatable && v.String() != before {
		return fmt.Errorf("given twice, as %q and %q; keep one", before, value)
	}
	v.given = true
	return nil
}

// choice is a flag that takes one of a few words. The first is the default.
type choice struct {
	value   *string
	allowed []string
}

func newChoice(value *string, allowed ...string) *choice {
	*value = allowed[0]
	return &choice{value: value, allowed: allowed}
}

func (c *choice) String() string { return *c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("is not a choice; use %s", strings.Join(c.allowed, " or "))
	}
	*c.value = value
	return nil
}
