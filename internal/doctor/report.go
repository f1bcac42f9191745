package doctor

import (
	"fmt"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// Status is the outcome of a check.
type Status string

// The outcomes. A check is skipped only after another has failed.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Fail Status = "fail"
	Skip Status = "skip"
)

// Finding is the result of one check. Its text is safe to print.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is set for each warning and failure.
	Fix string `json:"fix,omitempty"`
}

// Report is the findings in the order of a relying party's steps.
type Report struct {
	Issuer string `json:"issuer"`
	// TokenIssuer is set if Issuer is the url of an entry that has a tokenIssuer.
	TokenIssuer string    `json:"tokenIssuer,omitempty"`
	Failures    int       `json:"failures"`
	Warnings    int       `json:"warnings"`
	Findings    []Finding `json:"findings"`
}

// Summary gives the numbers of failures and warnings in words.
func (r Report) Summary() string {
	return count(r.Failures, "failure") + ", " + count(r.Warnings, "warning")
}

// ok reports what is sound.
func (e *exam) ok(check, format string, args ...any) {
	e.add(Finding{Check: check, Status: OK, Detail: fmt.Sprintf(format, args...)})
}

// warn reports what troubles only some relying parties.
func (e *exam) warn(check, fix, format string, args ...any) {
	e.report.Warnings++
	e.add(Finding{Check: check, Status: Warn, Detail: fmt.Sprintf(format, args...), Fix: fix})
}

// fail reports what keeps tokens from verifying.
func (e *exam) fail(check, fix, format string, args ...any) {
	e.report.Failures++
	e.add(Finding{Check: check, Status: Fail, Detail: fmt.Sprintf(format, args...), Fix: fix})
}

func (e *exam) skipWithoutKeys(check string) {
	e.add(Finding{Check: check, Status: Skip, Detail: "the rest needs the published keys"})
}

// faults counts the failures and warnings so far. A check compares it before and after, to report ok only if it found none.
func (e *exam) faults() int { return e.report.Failures + e.report.Warnings }

// add is the one way into the findings, so all their text is safe.
func (e *exam) add(finding Finding) {
	finding.Detail = printable(finding.Detail)
	finding.Fix = printable(finding.Fix)
	e.report.Findings = append(e.report.Findings, finding)
}

// printable shortens remote text, and takes secrets and control characters out of it.
func printable(s string) string { return sanitize.Escape(sanitize.Redact(fmt.Sprintf("%.2000s", s))) }

// count gives "1 key" or "2 keys".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
