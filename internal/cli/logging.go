package cli

import (
	"io"
	"log/slog"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// logFlags are for commands that keep running.
type logFlags struct {
	format    string
	verbosity int
}

func (l *logFlags) add(flags *pflag.FlagSet) {
	flags.Var(newChoice(&l.format, "text", "json"), "log-format", "format of the log, on standard error")
	flags.IntVarP(&l.verbosity, "v", "v", 0, "1 or more adds debug lines to the log")
}

// logger also routes klog into the log. klog's own verbosity stays 0, since above that client-go
// logs request bodies, and a TokenReview's holds a token.
func (l *logFlags) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{ReplaceAttr: redactAttr}
	if l.verbosity > 0 {
		options.Level = slog.LevelDebug
	}
	var handler slog.Handler = slog.NewTextHandler(w, options)
	if l.format == "json" {
		handler = slog.NewJSONHandler(w, options)
	}
	logger := slog.New(handler)
	klog.SetSlogLogger(logger)
	return logger
}

func redactAttr(_ []string, attr slog.Attr) slog.Attr {
	if err, ok := attr.Value.Any().(error); ok {
		attr.Value = slog.StringValue(err.Error())
	}
	if attr.Value.Kind() == slog.KindString {
		attr.Value = slog.StringValue(sanitize.Redact(attr.Value.String()))
	}
	return attr
}
