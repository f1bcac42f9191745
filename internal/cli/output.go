package cli

import (
	"encoding/json"
	"io"

	"github.com/spf13/pflag"
)

// outputFlag is --output, for commands that report.
type outputFlag struct{ format *string }

func addOutputFlag(flags *pflag.FlagSet) outputFlag {
	output := outputFlag{format: new(string)}
	flags.VarP(newChoice(output.format, "text", "json"), "output", "o", "format of the result")
	return output
}

func (o outputFlag) json() bool { return *o.format == "json" }

func printJSON[T any](w io.Writer, result T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}
