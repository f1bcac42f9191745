package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// changeAlerts are those whose cases are here, and not in testdata.
var changeAlerts = []string{keyAdded, keyUnrevoked, issuerRemoved, foreignKeyInCopy}

const (
	keyAdded         = "IssuerDiscoveryKeyAdded"
	keyUnrevoked     = "IssuerDiscoveryKeyUnrevoked"
	issuerRemoved    = "IssuerDiscoveryIssuerRemoved"
	foreignKeyInCopy = "IssuerDiscoveryForeignKeyInCopy"
	replicasDisagree = "IssuerDiscoveryReplicasDisagree"
)

// promCase is a test for promtool. Time starts at 0, and a series has a value each minute.
type promCase struct {
	Name     string           `json:"name"`
	Interval string           `json:"interval"`
	Series   []promSeries     `json:"input_series"`
	Queries  []map[string]any `json:"promql_expr_test"`
}

type promSeries struct {
	Series string `json:"series"`
	Values string `json:"values"`
}

func newPromCase(name string) *promCase { return &promCase{Name: name, Interval: "1m"} }

// scraped adds a pod's series. In values, 1x9 is ten samples, and _x9 is nine that are missing.
func (c *promCase) scraped(pod, metric, values string) *promCase {
	name, labels, _ := strings.Cut(strings.TrimSuffix(metric, "}"), "{")
	c.Series = append(c.Series, promSeries{
		Series: fmt.Sprintf(`%s{job="issuer-discovery-admin",namespace="identity",pod=%q,%s}`, name, pod, labels),
		Values: values,
	})
	return c
}

// expect takes the value of each series that a query is to return, by its labels.
func (c *promCase) expect(minute int, query string, want map[string]int) *promCase {
	var samples []map[string]any
	for labels, value := range want {
		samples = append(samples, map[string]any{"labels": labels, "value": value})
	}
	c.Queries = append(c.Queries, map[string]any{"eval_time": fmt.Sprint(minute, "m"), "expr": query, "exp_samples": samples})
	return c
}

// firing expects one alert for each issuer, and no other. An alert that names no issuer has "".
func (c *promCase) firing(minute int, alert string, issuers ...string) *promCase {
	return c.expect(minute, fmt.Sprintf(`count by (issuer) (ALERTS{alertname=%q,alertstate="firing"})`, alert), oneForEach(issuers))
}

// firedBy is firing for all the time until a minute.
func (c *promCase) firedBy(minute int, alert string, issuers ...string) *promCase {
	query := fmt.Sprintf(`count by (issuer) (max_over_time(ALERTS{alertname=%q,alertstate="firing"}[1d]))`, alert)
	return c.expect(minute, query, oneForEach(issuers))
}

func oneForEach(issuers []string) map[string]int {
	want := map[string]int{}
	for _, issuer := range issuers {
		want[strings.Replace(fmt.Sprintf("{issuer=%q}", issuer), `issuer=""`, "", 1)] = 1
	}
	return want
}

// runPromCases evaluates only the named alerts, since promtool takes its time for each.
func runPromCases(t *testing.T, cases []*promCase, alerts ...string) {
	t.Helper()
	_, all := chartAlerts(t)
	var spec struct {
		Groups []struct{ Rules []map[string]any }
	}
	rbacCheck(t, json.Unmarshal(all, &spec))
	rules := slices.DeleteFunc(spec.Groups[0].Rules, func(rule map[string]any) bool {
		return !slices.Contains(alerts, rule["alert"].(string))
	})
	ruleFile, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "chosen", "rules": rules}}})
	rbacCheck(t, err)
	caseFile, err := json.Marshal(map[string]any{"rule_files": []string{harness.TempFile(t, "rules.yaml", ruleFile)}, "tests": cases})
	rbacCheck(t, err)
	args := []string{"test", "rules", harness.TempFile(t, "cases.yaml", caseFile)}
	got := harness.Command{Path: harness.Program(t, "promtool"), Args: args}.Run(t)
	if got.Code != 0 {
		t.Error(got.Stdout, got.Stderr)
	}
}

const (
	processStart = "process_start_time_seconds"
	// longAgo is the start of an old process, for all of a case.
	longAgo = "-86400x200"
)

func keyChanges(change string) string {
	return fmt.Sprintf("issuer_discovery_key_changes_total{change=%q}", change)
}

func newestKey(issuer string) string {
	return fmt.Sprintf("issuer_discovery_newest_key_timestamp_seconds{issuer=%q}", issuer)
}

func keysByState(issuer, state string) string {
	return fmt.Sprintf("issuer_discovery_keys{issuer=%q,state=%q}", issuer, state)
}

func TestAChangeFiresOneAlertHoweverItIsScrapedAndNothingElseDoes(t *testing.T) {
	t.Parallel()
	// scrapes are the values of a pod's counter, and of its process's start.
	type scrapes struct{ counter, start string }
	// Each change is first scraped in minute 80, which is second 4800.
	changes := map[string][]scrapes{
		"seen by two replicas":                {{"0x79 1x120", longAgo}, {"3x80 4x119", longAgo}},
		"before a new pod's first scrape":     {{"0x78 stale", longAgo}, {"_x80 1x120", "_x80 4780x120"}},
		"before a restart, to the same value": {{"1x200", "-86400x79 4780x120"}},
		"before a restart, to a lower value":  {{"3x79 1x120", "-86400x79 4780x120"}},
		"in a pod that then goes":             {{"0x79 1 stale", "-86400x80 stale"}},
		"in a new pod that then goes":         {{"_x80 1 stale", "_x80 4780 stale"}},
		"and then a restart":                  {{"0x79 1 0x119", "-86400x80 4840x119"}},
		"during a long gap in the scrapes":    {{"2x4 stale _x74 3x120", "-86400x4 stale _x74 -86400x120"}},
	}
	noChanges := map[string][]scrapes{
		"a restart":                 {{"2x79 0x120", "-86400x79 4780x120"}},
		"a restart that takes time": {{"2x76 stale _x2 0x120", "-86400x76 stale _x2 4780x120"}},
		"a rollout":                 {{"2x81 stale", "-86400x81 stale"}, {"_x80 0x120", "_x80 4780x120"}},
		"a new installation":        {{"_x80 0x120", "_x80 4780x120"}},
		"a new Prometheus":          {{"_x80 2x120", "_x80 -86400x120"}},
		"a short gap":               {{"2x76 stale _x2 2x120", "-86400x76 stale _x2 -86400x120"}},
		"a long gap":                {{"2x4 stale _x74 2x120", "-86400x4 stale _x74 -86400x120"}},
	}
	for alert, c := range map[string]struct {
		counter string
		minutes int
	}{
		keyAdded:         {keyChanges("added"), 15},
		keyUnrevoked:     {keyChanges("unrevoked"), 15},
		issuerRemoved:    {keyChanges("issuer_removed"), 10},
		foreignKeyInCopy: {"issuer_discovery_publish_foreign_keys_total", 60},
	} {
		t.Run(alert, func(t *testing.T) {
			story := func(name string, pods []scrapes) *promCase {
				story := newPromCase(name)
				for n, pod := range pods {
					story.scraped(fmt.Sprint(n), c.counter, pod.counter).scraped(fmt.Sprint(n), processStart, pod.start)
				}
				return story.scraped("0", keyChanges("retained"), "0+1x200")
			}
			var cases []*promCase
			end := 80 + c.minutes
			for name, pods := range changes {
				cases = append(cases, story("a change "+name, pods).
					firedBy(79, alert).firing(80, alert, "").firing(end-2, alert, "").firing(end+2, alert))
			}
			for name, pods := range noChanges {
				cases = append(cases, story(name, pods).firedBy(end+2, alert))
			}
			runPromCases(t, cases, alert)
		})
	}
}

func TestKeyAddedNamesTheIssuerOnceIfItCan(t *testing.T) {
	t.Parallel()
	added := keyChanges("added")
	runPromCases(t, []*promCase{
		newPromCase("two replicas see a key, one of them late").
			scraped("a", added, "0x39 1x40").scraped("a", newestKey("blue"), "0x39 2390x40").scraped("a", newestKey("green"), "0x80").
			scraped("b", added, "0x44 1x35").scraped("b", newestKey("blue"), "0x44 2390x35").
			firedBy(39, keyAdded).firing(40, keyAdded, "blue").firing(56, keyAdded).firedBy(80, keyAdded, "blue"),
		newPromCase("two issuers gain a key").
			scraped("a", added, "0x39 2x40").
			scraped("a", newestKey("blue"), "0x39 2390x40").scraped("a", newestKey("green"), "0x39 2395x40").
			firedBy(80, keyAdded, "blue", "green"),
		newPromCase("a restart with no store forgets the time").
			scraped("a", added, "0x39 1 0x39").scraped("a", newestKey("blue"), "0x39 2390 0x39").
			firing(53, keyAdded, "blue").firedBy(80, keyAdded, "blue"),
		newPromCase("the issuer has gone before the next scrape").
			scraped("a", added, "0x39 1x40").scraped("a", newestKey("blue"), "0x39 stale").
			firedBy(80, keyAdded, ""),
		newPromCase("the key is old when the scrapes resume").
			scraped("a", added, "0x4 stale _x54 1x20").scraped("a", newestKey("blue"), "0x4 stale _x54 600x20").
			firing(60, keyAdded, ""),
		newPromCase("a new cluster").
			scraped("a", added, "0x80").scraped("a", newestKey("blue"), "_x5 0x75").
			firedBy(80, keyAdded),
		newPromCase("a new pod has the time of an old key from its store").
			scraped("a", added, "_x40 0x40").scraped("a", newestKey("blue"), "_x40 60x40").scraped("a", processStart, "_x40 2390x40").
			firedBy(80, keyAdded),
	}, keyAdded)
}

func TestReplicasDisagreeOnceWhenTheirKeysDifferForLong(t *testing.T) {
	t.Parallel()
	const hash, alert = "issuer_discovery_key_set_hash", replicasDisagree
	// These are the largest hashes, and as close as two can be.
	const one, other = "281474976710655", "281474976710654"
	blue := keysByState("blue", "active")
	runPromCases(t, []*promCase{
		newPromCase("one different key each").
			scraped("a", hash, one+"x40").scraped("b", hash, other+"x40").scraped("c", hash, one+"x40").
			scraped("a", blue, "1x40").scraped("b", blue, "1x40").
			firedBy(14, alert).firing(15, alert, ""),
		newPromCase("different numbers of keys").
			scraped("a", hash, one+"x40").scraped("b", hash, other+"x40").scraped("a", blue, "1x40").scraped("b", blue, "2x40").
			firedBy(40, alert, "blue"),
		newPromCase("one different key each, while another issuer rotates").
			scraped("a", hash, one+"x40").scraped("b", hash, other+"x40").scraped("a", blue, "1x9 2x30").scraped("b", blue, "1x10 2x29").
			firing(15, alert, ""),
		newPromCase("a new cluster, which one replica sees later").
			scraped("a", hash, one+"x9 "+other+"x30").scraped("b", hash, one+"x11 "+other+"x28").
			firedBy(40, alert),
		newPromCase("a restart that waits for its store").
			scraped("a", hash, one+"x40").scraped("b", hash, one+"x4 stale _x20 "+one+"x14").
			firedBy(40, alert),
		newPromCase("a rollout that changes the keys").
			scraped("a", hash, one+"x9 stale").scraped("b", hash, "_x5 "+other+"x35").scraped("c", hash, "_x9 "+other+"x31").
			firedBy(40, alert),
	}, alert)
}

func TestTheDashboardShowsOneIssuersRotationWithItsChangesMarked(t *testing.T) {
	t.Parallel()
	chosen := strings.NewReplacer("$namespace", "identity", "$job", "issuer-discovery-admin", "$issuer", "blue")
	queries := map[string][]string{}
	for _, query := range dashboardQueries(t) {
		queries[query.Alert] = append(queries[query.Alert], chosen.Replace(query.Expr))
	}
	keys := queries["Rotation"][0]
	changed := queries["Rotation"][1]
	added := queries["Rotation"][2]
	fleet := queries["Key changes"][0]
	// A key is added in minute 10, and the old one is retained in minute 20. In minute 30, a pod restarts with no store.
	c := newPromCase("a rotation")
	for _, pod := range []string{"a", "b"} {
		c.scraped(pod, keysByState("blue", "active"), "1x9 2x9 1x20").scraped(pod, keysByState("blue", "retained"), "0x19 1x20")
		c.scraped(pod, keysByState("green", "active"), "5+1x40").scraped(pod, newestKey("green"), "0+60x40")
		c.scraped(pod, newestKey("blue"), "0x9 590x19 0x10").scraped(pod, keyChanges("added"), "0x9 1x19 0x10")
	}
	const active, retained = `{state="active"}`, `{state="retained"}`
	c.expect(10, keys, map[string]int{active: 2, retained: 0}).expect(20, keys, map[string]int{active: 1, retained: 1})
	c.expect(10, changed, map[string]int{active: 2}).expect(20, changed, map[string]int{active: 1, retained: 1})
	c.expect(10, added, map[string]int{"{}": 1}).expect(20, added, nil)
	c.expect(10, fleet, map[string]int{`{change="added"}`: 1})
	for _, minute := range []int{9, 11, 21, 30} {
		c.expect(minute, changed, nil).expect(minute, added, nil).expect(minute, fleet, nil)
	}
	runPromCases(t, []*promCase{c})
}
