package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
)

// Party is a relying party and its limits. A zero limit is not checked.
type Party struct {
	// name is what --relying-party takes, and title is what findings call the party.
	name  string
	title string
	// cloud parties fetch from the internet, and look for the discovery document only under the token's iss.
	cloud bool
	// takesUpload is set for a cloud that can be given a copy of the keys instead.
	takesUpload bool
	// anonymous parties can't send credentials.
	anonymous  bool
	algorithms []string
	timeout    time.Duration
	// audience is a part of the audience that the party wants by default.
	audience string
	// rotation says how the party learns of a new key.
	rotation string
	// checkLimits makes the checks that only this party needs, once the keys are known.
	checkLimits func(e *exam, check string)
}

// parties lists every relying party that --relying-party takes.
func parties() []Party {
	const refetches = "it fetches again for an unknown key"
	return []Party{
		{
			name:        "aws",
			title:       "AWS IAM",
			cloud:       true,
			anonymous:   true,
			timeout:     5 * time.Second,
			audience:    "sts.amazonaws.com",
			checkLimits: (*exam).checkAWS,
		},
		{
			name:        "azure",
			title:       "Microsoft Entra",
			cloud:       true,
			anonymous:   true,
			algorithms:  []string{"RS256"},
			audience:    "api://AzureADTokenExchange",
			checkLimits: (*exam).checkAzure,
		},
		{
			name:        "gcp",
			title:       "Google Cloud",
			cloud:       true,
			takesUpload: true,
			anonymous:   true,
			algorithms:  []string{"RS256", "ES256"},
			audience:    "iam.googleapis.com/",
			checkLimits: (*exam).checkGoogle,
		},
		{
			name:        "kubernetes",
			title:       "kube-apiserver's JWT authenticator",
			anonymous:   true,
			checkLimits: (*exam).checkKubernetes,
			rotation:    "it learns of a new key only as max-age ends",
		},
		{name: "istio", title: "Istio", anonymous: true, timeout: 5 * time.Second, rotation: "it learns of a new key only every 20 minutes"},
		{name: "envoy", title: "Envoy", anonymous: true, rotation: "it learns of a new key only every 10 minutes"},
		{name: "nimbus", title: "Nimbus", timeout: 500 * time.Millisecond, checkLimits: (*exam).checkNimbus, rotation: refetches},
		{name: "jose", title: "panva/jose", checkLimits: (*exam).checkJose, rotation: refetches},
		{name: "go-oidc", title: "go-oidc", rotation: refetches + ", but needs a restart for a new algorithm"},
		{name: "vault", title: "Vault", anonymous: true, rotation: refetches},
		{name: "pyjwt", title: "PyJWT", rotation: refetches},
		{name: "dotnet", title: ".NET IdentityModel", rotation: refetches + ", in the background and at most every 5 minutes"},
	}
}

// PartyNames lists what [FindParty] knows.
func PartyNames() string {
	var names []string
	for _, party := range parties() {
		names = append(names, party.name)
	}
	return strings.Join(names, ", ")
}

// FindParty returns the relying party of a name, in any case.
func FindParty(name string) (Party, error) {
	for _, party := range parties() {
		if strings.EqualFold(party.name, strings.TrimSpace(name)) {
			return party, nil
		}
	}
	return Party{}, fmt.Errorf("%q is not a known relying party; choose from %s", name, PartyNames())
}

func (e *exam) checkParty(ctx context.Context, party Party) {
	check := party.name
	before := e.faults()
	switch {
	case e.tokenIssuer != "" && party.cloud && !party.takesUpload:
		e.failForTokenIssuer(party)
		return
	case e.tokenIssuer != "":
		e.explainTokenIssuer(party)
	case party.cloud:
		e.checkReach(party)
	}
	e.checkPartyAudience(party)
	if e.keys == nil {
		e.skipWithoutKeys(check)
		return
	}
	if party.anonymous && e.Client.Config().BearerTokenFile != "" {
		e.checkAnonymousAccess(ctx, party)
	}
	if party.algorithms != nil {
		e.checkPartyAlgorithms(party)
	}
	slowest := max(e.discovery.elapsed, e.jwks.elapsed)
	if party.timeout > 0 && slowest > party.timeout {
		e.warn(check, "serve the documents from nearer, or from a cache",
			"a fetch took %s from here, and %s gives up after %s", slowest.Round(time.Millisecond), party.title, party.timeout)
	}
	if party.checkLimits != nil {
		party.checkLimits(e, check)
	}
	switch {
	case e.faults() > before:
	case party.rotation == "":
		e.ok(check, "within the known limits of %s", party.title)
	default:
		e.ok(check, "within the known limits of %s; %s", party.title, party.rotation)
	}
}

// checkPartyAudience warns if the token lacks the party's default audience, unless the user has said which one is wanted.
func (e *exam) checkPartyAudience(party Party) {
	if e.token == nil || e.Audience != "" {
		return
	}
	audiences := []string(e.token.Claims.Audience)
	if !strings.Contains(strings.Join(audiences, " "), party.audience) {
		e.warn(party.name, "request the token for the audience that is set up there, and give that as --audience",
			"the token is for %.100q, and %s usually wants %q", audiences, party.title, party.audience)
	}
}

// checkAnonymousAccess fetches both documents again, without the bearer token.
func (e *exam) checkAnonymousAccess(ctx context.Context, party Party) {
	for _, d := range []*document{e.discovery, e.jwks} {
		if _, err := fetch.Get(ctx, e.Client.Anonymous(), d.address.String()); err != nil {
			e.fail(party.name, "run doctor without --bearer-token-file to see how to open it",
				"%s sends no credentials, and without them %s %v", party.title, relyingparty.Shown(d.address.String()), err)
			return
		}
	}
}

func (e *exam) checkPartyAlgorithms(party Party) {
	accepted := strings.Join(party.algorithms, " and ")
	const fix = "sign with an RSA key"
	used := e.keys.algorithms()
	refused := slices.DeleteFunc(slices.Clone(used), func(algorithm string) bool { return slices.Contains(party.algorithms, algorithm) })
	switch {
	case e.token != nil && !slices.Contains(party.algorithms, e.token.Algorithm):
		e.fail(party.name, fix, "the token is signed with %s, and %s accepts only %s", e.token.Algorithm, party.title, accepted)
	case len(refused) == 0:
	case len(refused) == len(used):
		e.fail(party.name, fix, "every key is for %s, and %s accepts only %s", strings.Join(refused, " or "), party.title, accepted)
	default:
		e.warn(party.name, fix, "a key is for %s, and %s accepts only %s", strings.Join(refused, " or "), party.title, accepted)
	}
}
