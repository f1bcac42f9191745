package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// backend is one kind of store, running.
type backend struct {
	// root is a destination without its prefix, and missing is one that doesn't exist.
	root, missing string
	flags, env    []string
	// public answers without credentials, as the store would at the issuer's host.
	public http.Handler
	// front is nil for a directory.
	*front
	// refuse answers as the store does for a cause.
	refuse func(w http.ResponseWriter, cause string)
	// putAsGzip stores a JWKS with the usual headers, and Content-Encoding: gzip. It is nil but for a bucket.
	putAsGzip func(name string, body []byte) error
	// isConfigMap is set for a store without headers, whose refusals have a test of their own.
	isConfigMap bool
}

var backends = map[string]func(*testing.T) backend{
	"directory": startDirectory, "s3": startS3, "gs": startGCS, "azblob": startAzure, "configmap": startConfigMaps,
}

func (b backend) publish(prefix string, flags ...string) harness.Command {
	args := append(append([]string{"publish", b.root + prefix, "--service-account-issuer=" + publicIssuer + prefix}, b.flags...), flags...)
	return harness.Command{Args: args, Env: b.env}
}

// front is a proxy before a store, and a place for faults.
type front struct {
	url    string
	store  http.Handler
	writes atomic.Int32
	// fault may answer in the store's place. It may block.
	fault atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]
}

func (f *front) setFault(fault func(http.ResponseWriter, *http.Request) bool) { f.fault.Store(&fault) }

func proxyTo(t *testing.T, address string, keepHost bool) *httputil.ReverseProxy {
	target, err := url.Parse(address)
	publishMust(t, err)
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if keepHost {
			r.Out.Host = r.In.Host // It is signed.
		}
	}}
}

func (f *front) before(store http.Handler) http.Handler {
	f.store = store
	f.setFault(nil)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			f.writes.Add(1)
		}
		if fault := *f.fault.Load(); fault == nil || !fault(w, r) {
			store.ServeHTTP(w, r)
		}
	})
}

func startFront(t *testing.T, store string) *front {
	f := &front{}
	server := httptest.NewServer(f.before(proxyTo(t, store, true)))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func startDirectory(t *testing.T) backend {
	dir := t.TempDir()
	return backend{root: dir, public: http.FileServer(http.Dir(dir))}
}

// refusals have the status of each cause, and its code at S3 and at Azure.
var refusals = map[string]struct {
	status    int
	s3, azure string
}{
	"credentials": {http.StatusUnauthorized, "InvalidAccessKeyId", "InvalidAuthenticationInfo"},
	"permission":  {http.StatusForbidden, "AccessDenied", "AuthorizationPermissionMismatch"},
	"throttling":  {http.StatusTooManyRequests, "SlowDown", "ServerBusy"},
}

const jwksType, jwksCacheControl = "application/jwk-set+json", "public, max-age=300"

func startS3(t *testing.T) backend {
	store := startSeaweedFS(t)
	f := startFront(t, store.endpoint)
	return backend{
		root: "s3://" + storeBucket, missing: "s3://absent", flags: []string{"--s3-path-style"}, env: objectStore{f.url}.env(),
		public: proxyTo(t, store.endpoint+"/"+storeBucket, false), front: f,
		refuse: func(w http.ResponseWriter, cause string) {
			refuseAsStore(w, refusals[cause].status, refusals[cause].s3)
		},
		putAsGzip: func(name string, body []byte) error {
			_, err := store.client().PutObject(t.Context(), &s3.PutObjectInput{
				Bucket: new(storeBucket), Key: &name, Body: bytes.NewReader(body),
				ContentType: new(jwksType), CacheControl: new(jwksCacheControl), ContentEncoding: new("gzip"),
			})
			return err
		},
	}
}

func startGCS(t *testing.T) backend {
	harness.NeedIsolation(t)
	address := harness.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	server := harness.Command{Path: harness.Program(t, "fake-gcs-server"), Args: []string{
		"-scheme=http", "-host=127.0.0.1", "-port=" + port, "-backend=memory", "-public-host=" + address, "-log-level=error",
	}}.Start(t)
	server.Await(t, "a bucket", func() error {
		response, err := http.Post("http://"+address+"/storage/v1/b", "application/json", strings.NewReader(`{"name": "oidc"}`))
		if err == nil {
			err = response.Body.Close()
		}
		return err
	})
	f := startFront(t, "http://"+address)
	return backend{
		root: "gs://oidc", missing: "gs://absent", env: []string{"STORAGE_EMULATOR_HOST=" + strings.TrimPrefix(f.url, "http://")},
		public: proxyTo(t, "http://"+address+"/oidc", false), front: f,
		refuse: func(w http.ResponseWriter, cause string) {
			w.WriteHeader(refusals[cause].status)
			fmt.Fprint(w, `{"error": {"message": "refused"}}`)
		},
		putAsGzip: func(name string, body []byte) error {
			const part = "--boundary\r\nContent-Type: %s\r\n\r\n%s\r\n"
			resource := fmt.Sprintf(`{"name": %q, "contentType": %q, "cacheControl": %q, "contentEncoding": "gzip"}`,
				name, jwksType, jwksCacheControl)
			parts := fmt.Sprintf(part+part+"--boundary--\r\n", "application/json", resource, jwksType, body)
			target := "http://" + address + "/upload/storage/v1/b/oidc/o?uploadType=multipart"
			response, err := http.Post(target, "multipart/related; boundary=boundary", strings.NewReader(parts))
			if err != nil {
				return err
			}
			return response.Body.Close()
		},
	}
}

var azureKey = base64.StdEncoding.EncodeToString([]byte("a made-up key of an account"))

func azureSettings(endpoint string) string {
	return "DefaultEndpointsProtocol=http;AccountName=account;AccountKey=" + azureKey + ";BlobEndpoint=" + endpoint + "/account;"
}

func startAzure(t *testing.T) backend {
	harness.NeedIsolation(t)
	address := harness.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	server := harness.Command{
		Path: harness.Program(t, "azurite-blob"),
		Env:  []string{"AZURITE_ACCOUNTS=account:" + azureKey},
		Dir:  t.TempDir(),
		Args: []string{
			"--blobHost=127.0.0.1", "--blobPort=" + port, "--silent", "--disableTelemetry", "--skipApiVersionCheck",
		},
	}.Start(t)
	client, err := container.NewClientFromConnectionString(azureSettings("http://"+address), "$web", nil)
	publishMust(t, err)
	server.Await(t, "a container", func() error {
		_, err := client.Create(t.Context(), &container.CreateOptions{Access: new(container.PublicAccessTypeBlob)})
		return err
	})
	f := startFront(t, "http://"+address)
	return backend{
		root:    "azblob://account/$web",
		missing: "azblob://account/absent",
		env:     []string{"AZURE_STORAGE_CONNECTION_STRING=" + azureSettings(f.url)},
		public:  proxyTo(t, "http://"+address+"/account/$web", false),
		front:   f,
		refuse: func(w http.ResponseWriter, cause string) {
			w.Header().Set("X-Ms-Error-Code", refusals[cause].azure)
			w.WriteHeader(refusals[cause].status)
		},
		putAsGzip: func(name string, body []byte) error {
			options := &blockblob.UploadBufferOptions{HTTPHeaders: &blob.HTTPHeaders{
				BlobContentType: new(jwksType), BlobCacheControl: new(jwksCacheControl), BlobContentEncoding: new("gzip"),
			}}
			_, err := client.NewBlockBlobClient(name).UploadBuffer(t.Context(), body, options)
			return err
		},
	}
}
