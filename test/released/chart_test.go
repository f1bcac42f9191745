package released

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// Together, the files in testdata/94e07f9/values set every value that the first release had.
func TestReleasedChartValuesKeepTheirDefaultsAndEffects(t *testing.T) {
	t.Parallel()
	honour(t, v010, "chart.txt", func(t *testing.T, b build) facts {
		observed := observeValues(t, b, v010)
		walkJSON("", toJSON(t, readFile(t, filepath.Join(b.chart, "values.yaml"))), func(path, value string) {
			top, _, _ := strings.Cut(path, ".")
			// The memory limit follows what the server needs, and the changelog says when it changes.
			if path != "resources.limits.memory" {
				observed.add("default "+top, path+"="+value)
			}
		})
		return observed
	})
}

// Together, the files in testdata/c33454c/values set every value that the second release added.
func TestAddedChartValuesKeepTheirEffects(t *testing.T) {
	t.Parallel()
	honour(t, v020, "chart-added.txt", func(t *testing.T, b build) facts { return observeValues(t, b, v020) })
}

// observeValues renders the chart with each of a release's files of values.
func observeValues(t *testing.T, b build, r release) facts {
	t.Helper()
	observed := facts{}
	files, err := filepath.Glob(r.path("values", "*.yaml"))
	check(t, err)
	for _, file := range files {
		got := harness.Command{Path: harness.Tool(t, "helm"), Args: []string{
			"template", "issuer-discovery", b.chart, "--namespace=identity", "--values=" + file,
			"--kubeconfig=" + harness.TempFile(t, "kubeconfig", nil),
		}}.Run(t)
		if got.Code != 0 {
			t.Errorf("%s refuses %s: %s", b.chart, file, got.Stderr)
		}
		for manifest := range strings.SplitSeq(got.Stdout, "\n---\n") {
			observeManifest(t, observed, filepath.Base(file), toJSON(t, []byte(manifest)))
		}
	}
	return observed
}

// chosen matches the values that a file sets in order to see where they end up.
var chosen = regexp.MustCompile(`^("[^ ]*chosen[^ ]*|"192\.0\.2\..*|"Local"|"PreferDualStack"|"77[s%]"|30777)$`)

// reliedOn ends the paths of the fields that an upgrade can't change, or that something outside the chart names.
var reliedOn = []string{".args[]", ".alert", ".port", ".host", ".hostnames[]", ".mountPath", ".secretName", ".serviceAccountName"}

func observeManifest(t *testing.T, observed facts, values string, manifest json.RawMessage) {
	t.Helper()
	var object struct {
		Kind     string
		Metadata struct{ Name string }
		Data     map[string]string
	}
	check(t, json.Unmarshal(manifest, &object))
	if object.Kind == "" {
		return
	}
	name := object.Kind + "/" + object.Metadata.Name
	observed.add(values, name)
	// The hook makes the objects that the first releases rendered.
	if release, _, isHook := strings.Cut(object.Metadata.Name, "-tls-"); isHook && object.Kind == "Job" {
		observed.add(values, "Secret/"+release+"-ca", "Secret/"+release+"-tls", "ConfigMap/"+release+"-ca")
	}
	walkJSON("", manifest, func(path, value string) {
		isReliedOn := slices.ContainsFunc(reliedOn, func(end string) bool { return strings.HasSuffix(path, end) })
		if isReliedOn || strings.HasPrefix(path, "spec.selector.") {
			observed.add(values+" "+name, path[strings.LastIndex(path, ".")+1:]+"="+strings.Trim(value, `"`))
		} else if chosen.MatchString(value) {
			observed.add(values+" "+name, path+"="+strings.Trim(value, `"`))
		}
	})
	if file := object.Data["config.yaml"]; file != "" {
		observed.add(values+" "+name, string(toJSON(t, []byte(file))))
	}
}

func toJSON(t *testing.T, content []byte) json.RawMessage {
	t.Helper()
	converted, err := yaml.YAMLToJSON(content)
	check(t, err)
	return converted
}
