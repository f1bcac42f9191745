package doctor

import (
	"context"
	"slices"

	"github.com/go-jose/go-jose/v4/json"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
)

// replicaSamples is how many more connections are asked for each document. If two replicas share the load
// equally and disagree, that goes unnoticed once in 4,000 runs.
const replicaSamples = 12

// checkReplicas looks for a balancer whose backends disagree. It samples one document and then the other:
// if it took them in turn, a round-robin over two backends would give each document always from the same one.
func (e *exam) checkReplicas(ctx context.Context) {
	before := e.faults()
	bodies := e.sample(ctx, e.jwks, "the keys")
	if disputed := disputedIDs(bodies); len(disputed) > 0 {
		e.fail("replicas",
			"give every replica the same keys under the same IDs, or serve their union with issuer-discovery serve --from-apiserver",
			"only some of %d connections list %.100q with the same key, so those keys' tokens fail at random", len(bodies), disputed)
	}
	for _, body := range e.sample(ctx, e.discovery, "the discovery document") {
		metadata, err := relyingparty.ParseMetadata(body)
		if err == nil && metadata.Issuer != e.metadata.Issuer {
			err = &relyingparty.MismatchError{Expected: e.metadata.Issuer, Found: metadata.Issuer}
		}
		if err != nil {
			e.fail("replicas", "give every replica the same --service-account-issuer flags, in the same order",
				"discovery fails at random: the answer on another connection %v", err)
			break
		}
	}
	if e.faults() == before {
		e.ok("replicas", "%d connections list the same keys, and name the same issuer", len(bodies))
	}
}

// sample returns a document's body, and those that new connections get.
func (e *exam) sample(ctx context.Context, first *document, what string) [][]byte {
	// One limit for them all, so that a slow issuer is sampled less instead of holding up the report.
	ctx, cancel := context.WithTimeout(ctx, fetch.Timeout)
	defer cancel()
	bodies := [][]byte{first.Body}
	for range replicaSamples {
		response, err := fetch.Get(ctx, e.Client, first.address.String())
		if err != nil {
			if ctx.Err() == nil || len(bodies) == 1 {
				e.warn("replicas", "check each backend behind this address, and any rate limit",
					"connection %d didn't get %s: %v", len(bodies)+1, what, err)
			}
			break
		}
		body, _ := input.Decode(response.Body) // A byte order mark has been reported.
		bodies = append(bodies, body)
	}
	return bodies
}

// disputedIDs returns the IDs that some of the key sets lack, or have another key under.
func disputedIDs(bodies [][]byte) []string {
	type identity struct {
		id       string
		material material
	}
	listed := map[identity]int{}
	for _, body := range bodies {
		seen := map[identity]bool{}
		keys, _ := splitKeys(body)
		for _, raw := range keys {
			var jwk publickey.Members
			if json.Unmarshal(raw, &jwk) != nil {
				continue
			}
			key := identity{id: textOf(jwk, "kid"), material: materialOf(jwk)}
			if !seen[key] {
				seen[key] = true
				listed[key]++
			}
		}
	}
	var disputed []string
	for key, n := range listed {
		if n < len(bodies) {
			disputed = append(disputed, key.id)
		}
	}
	slices.Sort(disputed)
	return slices.Compact(disputed)
}
