package provider

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/filewatch"
)

// PolicyFile is the file of --review-policy-file.
type PolicyFile struct {
	Path string
	// Fleet is set if each rule must name its issuer.
	Fleet bool
	// Interval is how often the file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	follower filewatch.Follower
	policies []config.Policy
	// last is the version last seen, and applied identifies the one last applied.
	last    filewatch.Version
	applied string
	// waitingSince is when the file was first seen to differ from what is applied. It is zero if nothing waits.
	waitingSince time.Time
}

// Load reads the file for the first time. Along with an error it returns the policies that are valid.
func (f *PolicyFile) Load() ([]config.Policy, error) {
	filewatch.Debounce(f.Path)
	f.follower = filewatch.Follower{Path: f.Path, Limit: config.MaxPolicyFileSize}
	err := f.admit(f.follower.Read())
	return f.policies, err
}

// Run calls apply with the policies that are to be in force, and with the file's faults, at each change until ctx is
// done. Call Load first.
//
// All of an edit in place waits for holdTime. A policy that is cut short can allow more than the whole one, as well as less.
func (f *PolicyFile) Run(ctx context.Context, apply func([]config.Policy, error)) {
	reload := func(v filewatch.Version) {
		err := f.admit(v)
		apply(f.policies, err)
		if err != nil {
			f.Logger.Error("the edited review policies are not applied in full; invalid ones keep their last good version", "err", err)
		} else {
			f.Logger.Info("review policies reloaded", "policies", len(f.policies))
		}
	}
	f.follower.Run(ctx, func(v filewatch.Version) time.Duration {
		// A file that is rewritten too often to stand still is taken as it was when a write ended.
		ended := f.last.Stable && v.Write != f.last.Write
		if ended && !f.waitingSince.IsZero() && time.Since(f.waitingSince) >= holdTime {
			reload(f.last)
		}
		f.last = v
		switch {
		case !v.Stable:
		case contentID(v) == f.applied:
			f.waitingSince = time.Time{}
		case isWhole(v):
			reload(v)
		default:
			f.wait(v)
			return min(f.Interval, time.Until(v.Changed.Add(holdTime)))
		}
		return f.Interval
	})
}

func (f *PolicyFile) wait(v filewatch.Version) {
	if f.waitingSince.IsZero() {
		f.waitingSince = v.Changed
		f.Logger.Info("the review policies were rewritten in place and may be half written, so the edit waits; "+
			"rename a finished file into place to skip the wait", "wait", holdTime)
	}
}

// admit updates the policies from a version, and returns its faults.
func (f *PolicyFile) admit(v filewatch.Version) (err error) {
	f.applied = contentID(v)
	f.waitingSince = time.Time{}
	if v.Err != nil {
		return v.Err
	}
	f.policies, err = config.ParsePolicies(f.Path, v.Data, f.Fleet, f.policies)
	return err
}

func contentID(v filewatch.Version) string { return fmt.Sprint(v.Digest, v.Err) }
