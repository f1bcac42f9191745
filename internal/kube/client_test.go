package kube

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

func TestAHungPluginHoldsNoRequestAndFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plugin := make(chan struct{})
		hung := fetch.RoundTripper(func(*http.Request) (*http.Response, error) {
			<-plugin
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})
		_, client, err := NewClient(&rest.Config{Host: "https://127.0.0.1", Transport: hung}, 1024)
		if err != nil {
			t.Fatal(err)
		}
		expect := func(want error) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if _, err := fetch.Get(ctx, client.Transport, "https://127.0.0.1"); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		for range maxStuck {
			expect(context.DeadlineExceeded)
		}
		expect(errStuck)
		close(plugin)
		synctest.Wait()
		expect(nil)
	})
}
