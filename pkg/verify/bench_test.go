package verify

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// BenchmarkBesideGoOIDC verifies one pod-bound RS256 token of a real kube-apiserver in three ways.
// They take turns and report medians, so that a busy machine slows all alike. go-oidc is not asked
// for the Kubernetes claims, which would cost it another parse. "first" is a new token of a known key.
func BenchmarkBesideGoOIDC(b *testing.B) {
	cluster := harness.StartAPIServer(b, harness.APIServerConfig{SigningKey: harness.RSAKey(b)})
	rawToken := cluster.Token(b, harness.TokenRequest{Audiences: []string{fakeissuer.Audience}, Pod: "checkout-0", Node: "node-1"})
	client := cluster.HTTPClient(cluster.AdminToken)

	config := configFor()
	config.Issuers = []Issuer{{URL: harness.Issuer, JWKSURL: harness.Issuer + "/openid/v1/jwks", Transport: client.Transport}}
	v := mustNew(b, config)
	provider, err := oidc.NewProvider(oidc.ClientContext(context.Background(), client), harness.Issuer)
	if err != nil {
		b.Fatal(err)
	}
	reference := provider.Verifier(&oidc.Config{ClientID: fakeissuer.Audience})

	ctx := b.Context()
	repeat := func() error { _, err := v.Verify(ctx, rawToken); return err }
	ways := []struct {
		name    string
		batch   int
		verify  func() error
		samples []float64
	}{
		{name: "go-oidc", batch: 10, verify: func() error { _, err := reference.Verify(ctx, rawToken); return err }},
		{name: "first", batch: 10, verify: func() error { v.checker = token.NewChecker(); return repeat() }},
		{name: "repeat", batch: 200, verify: repeat},
	}
	round := func() {
		for i, way := range ways {
			start := time.Now()
			for range way.batch {
				if err := way.verify(); err != nil {
					b.Fatal(err)
				}
			}
			ways[i].samples = append(ways[i].samples, float64(time.Since(start))/float64(way.batch))
		}
	}
	round() // Both fetch their keys.
	cluster.Stop()
	for b.Loop() {
		round()
	}

	median := map[string]float64{}
	for _, way := range ways {
		slices.Sort(way.samples)
		median[way.name] = way.samples[len(way.samples)/2]
		b.ReportMetric(median[way.name], way.name+"-ns")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median["go-oidc"]/median["first"], "first-speedup")
	b.ReportMetric(median["go-oidc"]/median["repeat"], "repeat-speedup")
}
