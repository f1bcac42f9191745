package server

import (
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// errorLog takes net/http's messages. Most are about what a client sent, so how many are logged, and how
// much of each, must not be up to clients.
type errorLog struct {
	logger               *slog.Logger
	clients, own, accept rate.Sometimes
}

func newErrorLog(logger *slog.Logger) *errorLog {
	return &errorLog{
		logger:  logger,
		clients: rate.Sometimes{Interval: 10 * time.Second},
		own:     rate.Sometimes{Interval: 10 * time.Second},
		accept:  rate.Sometimes{Interval: time.Minute},
	}
}

func (l *errorLog) Write(line []byte) (int, error) {
	message := strings.TrimSpace(string(line))
	// Only the start of a message is sure not to be a client's text.
	if _, event, _ := strings.Cut(message, ": "); strings.HasPrefix(event, "panic serving") {
		l.own.Do(func() { l.logger.Error("the server failed", "err", message) })
	} else {
		l.clientFailed(message)
	}
	return len(line), nil
}

func (l *errorLog) clientFailed(message string) {
	l.clients.Do(func() { l.logger.Debug("a client's connection failed", "err", message[:min(len(message), 200)]) })
}

func (l *errorLog) acceptFailed(err error) {
	l.accept.Do(func() {
		l.logger.Warn("no connection can be accepted; raise the limit on open files (ulimit -n), or lower --max-connections", "err", err)
	})
}
