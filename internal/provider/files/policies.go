package files

import (
	"bytes"
	"context"
	"log/slog"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
)

// Policies is the file of --review-policy-file.
//
// An edit in place is held back only if it ends in the middle of a line, where a name that is cut short could allow another
// caller. Otherwise a removed caller must be refused at once, and the rest of a write restores whatever its first lines lack.
type Policies struct {
	Path string
	// Fleet is set if each rule must name its issuer.
	Fleet bool
	// Interval is how often the file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	follower follower
	holding  bool
	// accepted is the content that policies and err come from.
	accepted contentID
	policies []config.Policy
	err      error
}

// Load reads the file for the first time. Along with an error it returns the policies that are valid.
func (p *Policies) Load() ([]config.Policy, error) {
	p.accept(p.follower.load(p.Path, config.MaxPolicyFileSize))
	return p.policies, p.err
}

// Run calls apply with the policies that are to be in force, and with the file's faults, at each change until ctx is
// done. Call Load first.
func (p *Policies) Run(ctx context.Context, apply func([]config.Policy, error)) {
	p.follower.run(ctx, p.Interval, p, func() { apply(p.policies, p.err) })
}

// preview takes nothing from a file that is still changing.
func (p *Policies) preview(filewatch.Version, bool) (changed bool) { return false }

func (p *Policies) accept(v filewatch.Version) (changed bool) {
	content := contentIDOf(v)
	isEdited := content != p.accepted
	endsMidLine := !bytes.HasSuffix(v.Data, []byte("\n"))
	p.holding = isEdited && endsMidLine && !isWhole(v)
	if !isEdited || p.holding {
		return false
	}
	p.accepted = content
	p.err = v.Err
	if v.Err == nil {
		p.policies, p.err = config.ParsePolicies(p.Path, v.Data, p.Fleet, p.policies)
	}
	return true
}

func (p *Policies) isHolding() bool { return p.holding }

func (p *Policies) problem() error { return p.err }

// logChange answers every edit, even one that leaves the problem as it was.
func (p *Policies) logChange(bool) {
	if p.err != nil {
		p.Logger.Error("the edited review policies are not applied in full; invalid ones keep their last good version", "err", p.err)
		return
	}
	p.Logger.Info("review policies reloaded", "policies", len(p.policies))
}
