package destination

import (
	"strings"
	"testing"
)

func TestDestinationsAreReadAsTypedOrRefused(t *testing.T) {
	for value, want := range map[string]Address{
		"s3://oidc":                 {"s3", "oidc", ""},
		"s3://oidc/":                {"s3", "oidc", ""},
		"s3://o.example/a/b%20c//":  {"s3", "o.example", "a/b%20c"},
		"gs://oidc/blue":            {"gs", "oidc", "blue"},
		"azblob://account/$web/":    {"azblob", "account/$web", ""},
		"azblob://account/oidc/a/b": {"azblob", "account/oidc", "a/b"},
		"configmap://edges/a.b":     {"configmap", "edges", "a.b"},
	} {
		if got, err := Parse(value); got != want || err != nil {
			t.Errorf("%q gives %+v and %v, want %+v", value, got, err, want)
		}
	}
	for _, value := range []string{
		"", "s3://", "s3:///blue", "s3:/oidc", "s3:oidc", "S3://oidc", " s3://oidc", "s3://oidc ", "s3://oidc/blue\r", "s3://oidc/blue ",
		"s3://oidc//blue", "s3://oidc/../other", "s3://oidc/.", "s3://oidc/blue?region=x", "s3://oidc?region=x", `s3://oidc/a\b`,
		"s3://store:9000/oidc", "s3://user:hunter2@oidc", "https://oidc.s3.amazonaws.com", "file:///srv", "arn:aws:s3:::oidc",
		"gs://", "gs:oidc", "gcs://oidc", "azblob://account", "azblob://account//blue", "azblob://account/ab", "azblob://account/-oidc",
		"azblob://account.blob.core.windows.net/oidc", "azblob://account/oidc?sv=1&sig=hunter2",
		"configmap://", "configmap://edges", "configmap:edges/a", "ConfigMap://edges/a", "configmap://edges/a/jwks", "configmap://edges/{name}",
		"configmap://a.b/c", "configmap://user:hunter2@edges/a",
		"configmap://edges/kube-root-ca.crt", "configmap://edges/issuer-discovery-state-a",
	} {
		if got, err := Parse(value); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %+v and %v, want a refusal with no password", value, got, err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
