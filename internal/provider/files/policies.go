package files

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
)

// Policies is the file of --review-policy-file.
type Policies struct {
	Path string
	// Fleet is set if each rule must name its issuer.
	Fleet bool
	// Interval is how often the file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	follower filewatch.Follower
	// seen tells the last version from the next.
	seen     string
	policies []config.Policy
}

// Load reads the file for the first time. Along with an error it returns the policies that are valid.
func (f *Policies) Load() ([]config.Policy, error) {
	filewatch.Debounce(f.Path)
	f.follower = filewatch.Follower{Path: f.Path, Limit: config.MaxPolicyFileSize}
	err := f.admit(f.follower.Read())
	return f.policies, err
}

// Run calls apply with the policies that are to be in force, and with the file's faults, at each change until ctx is
// done. Call Load first.
//
// An edit in place waits for holdTime only if it ends in the middle of a line, where a name that is cut short could allow another
// caller. Otherwise a removed caller must be refused at once, and the rest of a write restores whatever its first lines lack.
func (f *Policies) Run(ctx context.Context, apply func([]config.Policy, error)) {
	f.follower.Run(ctx, func(v filewatch.Version) time.Duration {
		if !v.Stable || contentID(v) == f.seen {
			return f.Interval
		}
		if !isWhole(v) && !bytes.HasSuffix(v.Data, []byte("\n")) {
			return min(f.Interval, time.Until(v.Changed.Add(holdTime)))
		}
		err := f.admit(v)
		apply(f.policies, err)
		if err != nil {
			f.Logger.Error("the edited review policies are not applied in full; invalid ones keep their last good version", "err", err)
		} else {
			f.Logger.Info("review policies reloaded", "policies", len(f.policies))
		}
		return f.Interval
	})
}

// admit updates the policies from a version, and returns its faults.
func (f *Policies) admit(v filewatch.Version) (err error) {
	f.seen = contentID(v)
	if v.Err != nil {
		return v.Err
	}
	f.policies, err = config.ParsePolicies(f.Path, v.Data, f.Fleet, f.policies)
	return err
}

func contentID(v filewatch.Version) string { return fmt.Sprint(v.Digest, v.Err) }
