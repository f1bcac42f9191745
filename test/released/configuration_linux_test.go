package released

import (
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func configurations(t *testing.T) map[string]string {
	t.Helper()
	const entry = "- url: " + red + "\n  sources: [{file: {path: red.pub}}]\n"
	compact := string(toJSON(t, []byte(header+entry)))
	tabbed, err := json.MarshalIndent(json.RawMessage(compact), "", "\t")
	check(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(header + entry)
	check(t, err)
	return map[string]string{
		"every field":      fleetFile(),
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(header+entry, "\n", "\r\n"),
		"UTF-16":           utf16,
		"document markers": "# fleet\n---\n$schema: configuration.schema.json\n" + header + entry + "---\n# nothing\n",
		"JSON with tabs":   string(tabbed),
		"JSON with escapes": strings.NewReplacer("/", `\/`,
			`"url"`, `"extraMetadata": {"m": ["\ud83d\ude00", 12345678901234567890, -1.5e3, null]}, "url"`).
			Replace(compact),
		"anchors and merges": header +
			"- &base\n  url: " + red + "\n  sources: [{file: {path: red.pub}}]\n  extraMetadata: {from: base}\n" +
			"- {<<: *base, url: " + blue + "}\n- url: " + green + "\n  <<: [{extraMetadata: {from: first}}, *base]\n",
		"nulls": header + "- url: " + green + "\n  sources:\n  - apiserver:\n" +
			"  additionalURLs:\n  jwksURI:\n  hosts:\n  keyRetention:\n  revokedKeyIDs:\n  extraMetadata:\n  publishTo:\n",
		"empty values": header + entry + "  additionalURLs: []\n  jwksURI: ''\n  keyRetention: ''\n  extraMetadata: {}\n  publishTo: ''\n",
		"unquoted scalars": header + entry + "  keyRetention: 0\n  revokedKeyIDs: [007, 1e3, no]\n" +
			"  extraMetadata: {m: {day: 2024-01-02, octal: 010, on: True, none: ~, word: no, 1: 2}}\n",
		"a shared host and source": header +
			"- {url: https://a.example.com/, jwksURI: https://keys.example.com/a, sources: [{file: {path: red.pub}}]}\n" +
			"- {url: 'https://B.example.com:8443', jwksURI: 'https://keys.example.com/b?v=1', sources: [{file: {path: red.pub}}]}\n",
	}
}

func TestReleasedConfigurationFilesMeanWhatTheyDid(t *testing.T) {
	t.Parallel()
	honour(t, v010, "configurations.txt", func(t *testing.T, b build) facts {
		return observeConfigurations(t, newSite(t, nil), b, configurations(t))
	})
}

// observeConfigurations serves each file, and returns its issuers' discovery documents and keys.
func observeConfigurations(t *testing.T, s *site, b build, files map[string]string) facts {
	t.Helper()
	observed := facts{}
	for name, content := range files {
		s.write(t, "fleet.yaml", content)
		r := s.serve(t, b, byFile)
		r.awaitReads(t)
		status := r.status(t)
		check(t, status.err())
		for _, issuer := range status.Issuers {
			subject := name + ": " + issuer.URL
			observed.add(subject, strings.TrimSpace(harness.Get(t, r.client, issuer.URL+discovery.ConfigurationPath).Body))
			observed.add(subject, issuer.AdditionalURLs...)
			if issuer.ID != "" {
				observed.add(subject, "id="+issuer.ID)
			}
			for _, key := range issuer.Keys {
				observed.add(subject, key.Kid+" "+key.State+" from "+strings.Join(key.Sources, ","))
			}
		}
		r.stop(t)
	}
	return observed
}
