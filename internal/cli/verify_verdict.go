package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/doctor"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/rotation"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
)

// verdict is the result of verify.
type verdict struct {
	Valid bool   `json:"valid"`
	User  string `json:"user,omitempty"`
	*verify.Identity
	// Reason is a word for programs, and Message says the same for people.
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	Found    string `json:"found,omitempty"`
	Expected string `json:"expected,omitempty"`
	Hint     string `json:"hint,omitempty"`
}

func verifyToken(ctx context.Context, issuer string, fetchKeys keyFetcher, expected token.Expected, rawToken string) verdict {
	var published relyingparty.Published
	claims, err := token.NewChecker().Check(ctx, rawToken, func(iss issuerurl.Iss, _ string) (_ token.Keys, err error) {
		if string(iss) != issuer {
			return nil, &token.Refusal{Reason: verify.ErrIssuer, Found: token.Quote(string(iss)), Expected: token.Quote(issuer)}
		}
		published, err = fetchKeys(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", verify.ErrUnavailable, err)
		}
		return token.KeySet{Set: published.Keys}, nil
	}, expected)
	if err == nil {
		return validVerdict(claims, issuer, published)
	}
	refusal, ok := errors.AsType[*token.Refusal](err)
	if !ok {
		return verdict{
			Reason:  "unavailable",
			Message: sanitize.Redact(err.Error()),
			Hint:    "issuer-discovery doctor checks each step and gives the fix",
		}
	}
	return refusedVerdict(refusal, issuer, rawToken, published)
}

func validVerdict(claims *token.Claims, issuer string, published relyingparty.Published) verdict {
	who := &claims.Kubernetes
	return verdict{
		Valid: true,
		User:  token.User(claims).Name,
		Hint:  strictPartiesHint(published),
		Identity: &verify.Identity{
			Issuer:         issuer,
			Namespace:      who.Namespace,
			ServiceAccount: verify.Object(who.ServiceAccount),
			Pod:            verify.Object(who.Pod),
			Node:           verify.Object(who.Node),
			Audiences:      claims.Audience,
			Expiry:         claims.Expiry.Time().UTC(),
		},
	}
}

func refusedVerdict(refusal *token.Refusal, issuer, rawToken string, published relyingparty.Published) verdict {
	result := verdict{Message: refusal.Reason.Error(), Found: refusal.Found, Expected: refusal.Expected}
	result.Reason = map[error]string{
		verify.ErrMalformed:   "malformed",
		verify.ErrAlgorithm:   "algorithm",
		verify.ErrIssuer:      "issuer",
		verify.ErrUnknownKey:  "unknown-key",
		verify.ErrSignature:   "signature",
		verify.ErrClaims:      "claims",
		verify.ErrAudience:    "audience",
		verify.ErrExpired:     "expired",
		verify.ErrNotYetValid: "not-yet-valid",
		verify.ErrLifetime:    "lifetime",
	}[refusal.Reason]
	parsed, _ := token.Parse(rawToken) // A token that is refused for any reason below has been parsed before.
	switch {
	case result.Reason == "issuer" && parsed.Claims.Issuer == token.LegacyIssuer:
		result.Hint = "this is a legacy token from a Secret; use a projected token, or one from kubectl create token"
	case result.Reason == "issuer":
		result.Hint = issuerHint(issuer, parsed.Claims.Issuer)
	case result.Reason == "lifetime":
		result.Hint = "it would outlive the deletion of its pod or account; get a new, shorter one, or raise --max-token-lifetime"
	case result.Reason == "unknown-key":
		keys := published.Keys.Keys()
		result.Expected = token.Quote(rotation.IDs(keys)...)
		result.Hint = "the key may have been revoked or removed, or it signed before it was published"
		if i := slices.IndexFunc(keys, func(key jwks.Key) bool { return parsed.SignedBy(key.Public()) }); i >= 0 {
			result.Hint = "the key is published, but under the ID " + token.Quote(keys[i].ID())
		} else if doctor.Inspect(published).Names(parsed.KeyID) {
			result.Hint = "the JWKS lists that ID, but its entry can't be used; issuer-discovery doctor says why"
		}
	}
	return result
}

// issuerHint never offers to fetch from the token's own issuer, which nothing has checked.
func issuerHint(trusted, found string) string {
	hint := "they differ in " + relyingparty.Difference(trusted, found)
	if issuerurl.IsStock(trusted) || !issuerurl.IsStock(found) {
		return hint
	}
	return fmt.Sprintf("%s; if the entry at %s has that tokenIssuer, give it as --issuer, with --discovery-url %s",
		hint, trusted, route.Join(trusted, route.ConfigurationPath))
}

// strictPartiesHint tells of a fault in fetched documents that this command forgives and other parties don't.
func strictPartiesHint(published relyingparty.Published) string {
	failure := doctor.Inspect(published).Failure
	if published.JWKS != nil && failure != nil {
		return fmt.Sprintf("other relying parties may refuse it (%v); issuer-discovery doctor has the fix", failure)
	}
	return ""
}

func (v verdict) print(w io.Writer) error {
	headline := "invalid: " + v.Message
	type row struct{ label, value string }
	rows := []row{{"found", v.Found}, {"expected", v.Expected}, {"hint", v.Hint}}
	switch {
	case v.Valid:
		headline = "valid: " + v.User
		rows = []row{
			{"issuer", v.Issuer},
			{"namespace", v.Namespace},
			{"service account", describeObject(v.ServiceAccount)},
			{"pod", describeObject(v.Pod)},
			{"node", describeObject(v.Node)},
			{"audiences", strings.Join(v.Audiences, ", ")},
			{"expires", describeExpiry(v.Expiry)},
			{"hint", v.Hint},
		}
	case v.Reason == "unavailable":
		headline = "not verified: " + v.Message
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, sanitize.Escape(headline))
	for _, row := range rows {
		if row.value != "" {
			fmt.Fprintf(table, "  %s\t%s\n", row.label, sanitize.Escape(row.value))
		}
	}
	return table.Flush()
}

func describeObject(object verify.Object) string {
	if object.UID == "" {
		return object.Name
	}
	return object.Name + " (" + object.UID + ")"
}

func describeExpiry(expiry time.Time) string {
	if left := time.Until(expiry).Round(time.Second); left > 0 {
		return fmt.Sprintf("%s (in %s)", timestamp.Format(expiry), left)
	}
	return timestamp.Format(expiry) + " (past, but within the minute allowed for clock skew)"
}
