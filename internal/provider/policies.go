package provider

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/input"
)

// PolicyFile is the file of --review-policy-file.
type PolicyFile struct {
	Path string
	// Fleet is set if each rule must name its issuer.
	Fleet bool
	// Interval is how often the file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	// seen tells the last version from the next.
	seen     string
	policies []config.Policy
}

// Load reads the file for the first time. Along with an error it returns the policies that are valid.
func (f *PolicyFile) Load() ([]config.Policy, error) {
	filewatch.Debounce(f.Path)
	data, err := input.ReadFile(f.Path, config.MaxPolicyFileSize)
	err = f.admit(filewatch.Version{Data: data, Err: err, Digest: sha256.Sum256(data)})
	return f.policies, err
}

// Run calls apply with the policies that are to be in force, and with the file's faults, at each change until ctx is
// done. Call Load first.
//
// Unlike the configuration, an edit in place isn't held back: a removed caller must be refused at once, and a policy that a
// half-written file lacks loses nothing that the rest of the write doesn't restore.
func (f *PolicyFile) Run(ctx context.Context, apply func([]config.Policy, error)) {
	filewatch.Follow(ctx, f.Path, config.MaxPolicyFileSize, func(v filewatch.Version) time.Duration {
		if !v.Stable || contentID(v) == f.seen {
			return f.Interval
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
func (f *PolicyFile) admit(v filewatch.Version) (err error) {
	f.seen = contentID(v)
	if v.Err != nil {
		return v.Err
	}
	f.policies, err = config.ParsePolicies(f.Path, v.Data, f.Fleet, f.policies)
	return err
}

func contentID(v filewatch.Version) string { return fmt.Sprint(v.Digest, v.Err) }
