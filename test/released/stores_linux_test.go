package released

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// records has the content of each file or ConfigMap, by name.
type records map[string][]byte

// store is a place for state. It gives no meaning to a record's name or content.
type store interface {
	flag() string
	read(t *testing.T) records
	add(t *testing.T, added records)
	// load and save read and write this kind of store's part of a recording.
	load(t *testing.T, recording string) records
	save(t *testing.T, recording string)
}

// storeKinds returns, by name, a function that makes an empty store of each kind.
func storeKinds() map[string]func(*testing.T) store {
	return map[string]func(*testing.T) store{"directory": newDirectory, "ConfigMaps": newConfigMaps}
}

type directory string

func newDirectory(t *testing.T) store {
	t.Helper()
	return directory(t.TempDir())
}

func (d directory) flag() string { return "--state-dir=" + string(d) }

// read leaves out the files that are still being written, whose names start with a dot.
func (d directory) read(t *testing.T) records {
	t.Helper()
	found := records{}
	files := os.DirFS(string(d))
	check(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		found[name] = content
		return err
	}))
	return found
}

func (d directory) add(t *testing.T, added records) {
	t.Helper()
	for name, content := range added {
		writeFile(t, filepath.Join(string(d), name), content)
	}
}

func (directory) load(t *testing.T, recording string) records {
	t.Helper()
	return directory(filepath.Join(recording, "directory")).read(t)
}

func (d directory) save(t *testing.T, recording string) {
	t.Helper()
	directory(filepath.Join(recording, "directory")).add(t, d.read(t))
}

type configMaps struct {
	api       *harness.APIServer
	namespace string
}

func newConfigMaps(t *testing.T) store {
	t.Helper()
	api := harness.SharedAPIServer(t)
	return configMaps{api, newNamespace(t, api)}
}

func newNamespace(t *testing.T, api *harness.APIServer) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "state-"}}
	created, err := api.Client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
	check(t, err)
	return created.Name
}

func (c configMaps) flag() string { return "--state-namespace=" + c.namespace }

func (c configMaps) list(t *testing.T) []corev1.ConfigMap {
	t.Helper()
	stored, err := c.api.Client.CoreV1().ConfigMaps(c.namespace).List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for i, configMap := range stored.Items {
		// The rest is the apiserver's.
		stored.Items[i].ObjectMeta = metav1.ObjectMeta{Name: configMap.Name, Labels: configMap.Labels, Annotations: configMap.Annotations}
	}
	return stored.Items
}

func (c configMaps) read(t *testing.T) records {
	t.Helper()
	return encodeConfigMaps(t, c.list(t))
}

func (c configMaps) add(t *testing.T, added records) {
	t.Helper()
	for _, content := range added {
		var configMap corev1.ConfigMap
		check(t, configMap.Unmarshal(content))
		_, err := c.api.Client.CoreV1().ConfigMaps(c.namespace).Create(t.Context(), &configMap, metav1.CreateOptions{})
		check(t, err)
	}
}

func (configMaps) load(t *testing.T, recording string) records {
	t.Helper()
	var recorded []corev1.ConfigMap
	check(t, yaml.UnmarshalStrict(readFile(t, filepath.Join(recording, "configmaps.yaml")), &recorded))
	return encodeConfigMaps(t, recorded)
}

func (c configMaps) save(t *testing.T, recording string) {
	t.Helper()
	content, err := yaml.Marshal(c.list(t))
	check(t, err)
	writeFile(t, filepath.Join(recording, "configmaps.yaml"), content)
}

func encodeConfigMaps(t *testing.T, list []corev1.ConfigMap) records {
	t.Helper()
	encoded := records{}
	for _, configMap := range list {
		content, err := configMap.Marshal()
		check(t, err)
		encoded[configMap.Name] = content
	}
	return encoded
}
