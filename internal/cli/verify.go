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

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/doctor"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/rotation"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
)

func (p *program) verifyCommand() *cobra.Command {
	var (
		keys             keyFlags
		issuer, audience string
	)
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Verify a service-account token",
		Long: `Verify a token, from FILE or standard input, with its issuer's published keys. Print whose it is and when it
expires, or why it fails. The token is sent nowhere, so this can't see that its pod or account has been deleted.

For an entry with a tokenIssuer, give that as --issuer, and the document under the entry's url as --discovery-url.`,
		Example: `  kubectl create token default --audience vault |
    issuer-discovery verify --issuer https://oidc.example.com --audience vault`,
	}
	cmd.Flags().StringVar(&issuer, "issuer", "", "`URL` of the issuer to trust (required)")
	cmd.Flags().StringVar(&audience, "audience", "", "`NAME` that must be in the token's aud (required)")
	maxLifetime := cmd.Flags().Duration("max-token-lifetime", token.DefaultMaxLifetime,
		"refuse a token that lives longer than this, or a pod's default token that is older")
	keys.add(cmd.Flags())
	output := addOutputFlag(cmd.Flags())
	cmd.RunE = p.action(func(args []string) (work, error) {
		fetchKeys, err := keys.load(p, issuer)
		problems := []error{usage.CheckArgs(args, 1), err}
		if audience == "" {
			problems = append(problems, errors.New("--audience is required; give the name of the service that the token is for"))
		}
		if *maxLifetime <= 0 {
			const format = "--max-token-lifetime: no token would pass with %s; give the longest lifetime to accept"
			problems = append(problems, fmt.Errorf(format, *maxLifetime))
		}
		expected := token.Expected{Audiences: []string{audience}, MaxLifetime: *maxLifetime}
		path := "-"
		if len(args) > 0 {
			path = args[0]
		}
		// Nobody should have to paste a token to learn that a flag is wrong.
		flagsErr := errors.Join(problems...)
		if path == "-" && (flagsErr != nil || len(p.problems) > 0) {
			return nil, flagsErr
		}
		rawToken, tokenErr := p.readToken(path)
		if err := errors.Join(flagsErr, tokenErr); err != nil {
			return nil, err
		}
		return func(ctx context.Context) error {
			result := verifyToken(ctx, issuer, fetchKeys, expected, rawToken)
			var err error
			if output.json() {
				err = printJSON(p.stdout, result)
			} else {
				err = result.print(p.stdout)
			}
			if err == nil && !result.Valid {
				return errNo
			}
			return err
		}, nil
	})
	return cmd
}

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

// keyFlags say where verify gets the issuer's keys.
type keyFlags struct {
	clientFlags
	file, url string
}

type keyFetcher func(context.Context) (relyingparty.Published, error)

func (o *keyFlags) add(flags *pflag.FlagSet) {
	o.clientFlags.add(flags)
	flags.StringVar(&o.file, "jwks-file", "", "take the keys from this `FILE`, a saved JWKS or public keys, and fetch nothing")
	flags.StringVar(&o.url, "jwks-url", "", "fetch the keys from this `URL`, and skip the discovery document")
}

func (o *keyFlags) load(p *program, issuer string) (keyFetcher, error) {
	switch {
	case o.file != "" && (o.url != "" || o.clientFlags != clientFlags{}):
		return nil, errors.New("--jwks-file: nothing is fetched with it, so the other flags for reaching an issuer have no effect; remove them")
	case o.url != "" && o.discoveryURL != "":
		return nil, errors.New("--jwks-url: no discovery document is read with it, so --discovery-url has no effect; keep one of them")
	case o.file != "":
		_, issuerErr := o.client(p, "--issuer", issuer)
		saved, err := readSavedKeys(o.file)
		fetch := func(context.Context) (relyingparty.Published, error) { return saved, nil }
		return fetch, errors.Join(issuerErr, usage.FlagError("jwks-file", err))
	case o.url != "":
		address, err := issuerurl.ParseDocument(o.url)
		if err == nil {
			o.discoveryURL = o.url // Its host gets the bearer token.
		}
		client, clientErr := o.client(p, "--issuer", issuer)
		fetch := func(ctx context.Context) (relyingparty.Published, error) { return client.KeysAt(ctx, address) }
		return fetch, errors.Join(clientErr, usage.FlagError("jwks-url", err))
	}
	client, err := o.client(p, "--issuer", issuer)
	return client.Keys, err
}

// readSavedKeys reads a JWKS as if it had been fetched, and anything else as a key file.
func readSavedKeys(path string) (relyingparty.Published, error) {
	data, err := input.ReadText(path, input.MaxDocument)
	if err != nil {
		return relyingparty.Published{}, err
	}
	if reading, err := jwks.ParseRemote(data); err == nil {
		return relyingparty.Published{Reading: reading, JWKS: data}, nil
	}
	reading, err := jwks.File(path).Read(context.Background(), jwks.Set{})
	return relyingparty.Published{Reading: reading}, err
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
