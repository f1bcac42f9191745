//go:build linux

package chaos

import (
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// restores put an old copy of the state under the running replicas, which have to write back what it lacks.
func restores() []incident {
	return []incident{
		{"restore: the state from just before a revocation", func(w *world) {
			key := w.compromise()
			before := w.backUpState()
			w.revokeInList(key)
			w.revertList()
			w.awaitUnlisted(key)
			w.restoreState(before)
		}},
		{"restore: the state from several outages ago", func(w *world) {
			w.revokeAndRevertList(func() {})
			w.restoreState(w.oldState)
			w.oldState = w.backUpState()
		}},
	}
}

// backup has a copy of each replica's state.
type backup map[*replica]rawState

func (w *world) backUpState() backup {
	copies := backup{}
	for _, r := range w.replicas() {
		raw, err := w.readRawState(r)
		w.check(err)
		copies[r] = raw
	}
	return copies
}

// restoreState ends with a restart, which shows whether enough has been written back.
func (w *world) restoreState(old backup) {
	if w.configMaps {
		w.restoreConfigMaps(old[w.survivor])
	} else {
		for _, r := range w.replicas() {
			w.restoreDirectory(r, old[r])
		}
	}
	w.awaitStored()
	w.kill()
	w.awaitKeys()
	w.awaitTenants()
}

func (w *world) restoreDirectory(r *replica, old rawState) {
	dir := w.t.TempDir()
	for name, data := range old {
		w.check(os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	w.swapStateDir(r, dir)
}

func (w *world) restoreConfigMaps(old rawState) {
	client := w.cluster.Client.CoreV1().ConfigMaps(w.namespace)
	current, err := w.readRawState(w.survivor)
	w.check(err)
	for name := range current {
		if old[name] == nil {
			w.check(client.Delete(w.t.Context(), name, metav1.DeleteOptions{}))
		}
	}
	for name, data := range old {
		configMap := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": "issuer-discovery"}},
			Data:       map[string]string{dataKey: string(data)},
		}
		if current[name] == nil {
			_, err = client.Create(w.t.Context(), configMap, metav1.CreateOptions{})
		} else {
			_, err = client.Update(w.t.Context(), configMap, metav1.UpdateOptions{})
		}
		w.check(err)
	}
}
