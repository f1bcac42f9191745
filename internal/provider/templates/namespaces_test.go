package templates_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
	"github.com/issuerdiscovery/issuer-discovery/test/fakecluster"
)

// distantCluster takes a second to open a watch, and counts those that have been asked for.
type distantCluster struct {
	corev1client.CoreV1Interface
	asked *atomic.Int64
}

type distantSecrets struct {
	corev1client.SecretInterface
	asked *atomic.Int64
}

func (c distantCluster) Secrets(namespace string) corev1client.SecretInterface {
	return distantSecrets{c.CoreV1Interface.Secrets(namespace), c.asked}
}

func (s distantSecrets) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s.asked.Add(1)
	time.Sleep(time.Second)
	return s.SecretInterface.Watch(ctx, options)
}

func TestManyWatchesStartInTurnAndNoneFailsForItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		namespaces := make([]string, 1500)
		for n := range namespaces {
			namespaces[n] = fmt.Sprint("n", n)
		}
		file := strings.Replace(templateFile, "key: key", "key: key, namespaces: ["+strings.Join(namespaces, ",")+"]", 1)
		entries, err := config.Parse("fleet.yaml", []byte(file))
		if err != nil {
			t.Fatal(err)
		}
		var asked atomic.Int64
		w := &watched{t: t}
		connect := func() (corev1client.CoreV1Interface, error) {
			client, err := fakecluster.New().Connect()
			return distantCluster{client, &asked}, err
		}
		objects := templates.New(templates.Config{Connect: connect, Fleet: &w.fleet, Logger: slog.New(slog.DiscardHandler)})
		objects.Load(config.Admit(entries, nil, nil))
		ctx, cancel := context.WithCancel(t.Context())
		defer pass(time.Minute)
		defer cancel()
		go objects.Run(ctx)

		pass(time.Second)
		if got := asked.Load(); got > 600 {
			t.Errorf("%d watches have started in a second", got)
		}
		pass(10 * time.Second)
		w.expectNeverFailed()
		if w.last().Pending != nil {
			t.Error("a first list is still awaited")
		}
	})
}
