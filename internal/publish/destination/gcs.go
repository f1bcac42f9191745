package destination

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/blocking"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

// gcsClient speaks Google Cloud Storage's JSON API. Google's own client would add 18 MiB to the binary.
type gcsClient struct {
	endpoint string
	// anonymous is set for an emulator.
	anonymous bool

	// tokenCalls makes one call for a token at a time, and so guards tokens. Such a call takes no context.
	tokenCalls *blocking.Calls
	// tokens is nil until credentials have been found.
	tokens oauth2.TokenSource
}

func newGCSOpener(Options) opener {
	client := sync.OnceValue(newGCSClient)
	return func(d Address) (Store, error) { return gcsStore{Address: d, client: client()}, nil }
}

func newGCSClient() *gcsClient {
	emulator := strings.TrimRight(os.Getenv("STORAGE_EMULATOR_HOST"), "/")
	switch {
	case emulator == "":
		return &gcsClient{endpoint: "https://storage.googleapis.com", tokenCalls: blocking.NewCalls(fetch.Timeout, 1)}
	case !strings.Contains(emulator, "://"):
		emulator = "http://" + emulator
	}
	return &gcsClient{endpoint: emulator, anonymous: true}
}

func (c *gcsClient) authorize(request *http.Request) error {
	if c.anonymous {
		return nil
	}
	token, err := blocking.CallInOrder(request.Context(), c.tokenCalls, "", c.token)
	if err == nil {
		token.SetAuthHeader(request)
	}
	return err
}

func (c *gcsClient) token(context.Context) (_ *oauth2.Token, err error) {
	if c.tokens == nil {
		// The source keeps its context, so that can't be the request's.
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: fetch.Timeout})
		c.tokens, err = google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/devstorage.read_write")
		if err != nil {
			return nil, err
		}
	}
	return c.tokens.Token()
}

// do returns the body of a 200. With any other answer it returns the status code and an error.
func (c *gcsClient) do(ctx context.Context, method, target string, header http.Header, content []byte) ([]byte, int, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.endpoint+target, bytes.NewReader(content))
	if err != nil {
		return nil, 0, err
	}
	if err := c.authorize(request); err != nil {
		// The library doesn't always tell a dropped connection from a refusal.
		const fix = "set GOOGLE_APPLICATION_CREDENTIALS, or give the pod or the instance an identity"
		return nil, 0, transient{refusal(errCredentials, err.Error(), fix)}
	}
	maps.Copy(request.Header, header)
	// A transport follows no redirect, so the token goes nowhere else.
	response, err := http.DefaultTransport.RoundTrip(request) //nolint:bodyclose // download closes it.
	if err != nil {
		return nil, 0, transient{err}
	}
	body, err := download(response.Body)
	if err != nil || response.StatusCode == http.StatusOK {
		return body, 0, err
	}
	var answer struct{ Error struct{ Message string } }
	_ = json.Unmarshal(body, &answer) // A proxy's answer has only its status.
	detail := strings.TrimSuffix(response.Status+": "+answer.Error.Message, ": ")
	return nil, response.StatusCode, explainGCS(method, response.StatusCode, detail)
}

func explainGCS(method string, code int, detail string) error {
	switch {
	case code == http.StatusUnauthorized:
		return refusal(errCredentials, detail, "check the application default credentials")
	case code == http.StatusForbidden && method == http.MethodGet:
		return refusal(ErrDenied, detail, "allow storage.objects.get and storage.objects.list, as roles/storage.objectUser does")
	case code == http.StatusForbidden:
		const fix = "allow storage.objects.create, and storage.objects.delete to replace an object, as roles/storage.objectUser does"
		return refusal(errPermission, detail, fix)
	case code == http.StatusNotFound:
		return refusal(ErrNoBucket, detail, makeBucket)
	case code == http.StatusPreconditionFailed:
		return refusal(ErrChanged, detail, oneWriter)
	case code == http.StatusTooManyRequests:
		return transient{refusal(errThrottled, detail, slowDown)}
	case code == http.StatusRequestTimeout || code >= http.StatusInternalServerError:
		return transient{refusal(errUnavailable, detail, tryAgain)}
	}
	return fmt.Errorf("%.400q", detail)
}

// gcsStore keeps a copy in Google Cloud Storage.
type gcsStore struct {
	Address
	client *gcsClient
}

// gcsObject is the API's object resource.
type gcsObject struct {
	Name            string `json:"name"`
	ContentType     string `json:"contentType"`
	CacheControl    string `json:"cacheControl"`
	ContentEncoding string `json:"contentEncoding,omitempty"`
	Generation      string `json:"generation,omitempty"`
}

// Get asks twice, because a download's own headers needn't be those that the public gets.
func (s gcsStore) Get(ctx context.Context, name string) (*Object, error) {
	target := "/storage/v1/b/" + s.bucket + "/o/" + url.PathEscape(path.Join(s.path, name))
	resource, code, err := s.client.do(ctx, http.MethodGet, target, nil, nil)
	if code == http.StatusNotFound {
		return nil, s.checkBucket(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	var stored gcsObject
	if json.Unmarshal(resource, &stored) != nil || stored.Generation == "" {
		return nil, transient{refusal(errUnavailable, "its answer describes no object", "check any proxy, and STORAGE_EMULATOR_HOST")}
	}
	header := http.Header{}
	if stored.ContentEncoding != "" {
		// This keeps both Google and Go's transport from unzipping it, which fails if it isn't what its header says.
		header.Set("Accept-Encoding", "gzip")
	}
	media := target + "?alt=media&ifGenerationMatch=" + url.QueryEscape(stored.Generation)
	body, code, err := s.client.do(ctx, http.MethodGet, media, header, nil)
	if code == http.StatusNotFound {
		return nil, nil
	}
	headers := &Headers{ContentType: stored.ContentType, CacheControl: stored.CacheControl, ContentEncoding: stored.ContentEncoding}
	return &Object{Body: body, Headers: headers, Version: stored.Generation}, err
}

// checkBucket follows a 404, which has the same reason for a missing bucket as for a missing object. A listing tells them apart. It
// costs more than a read, and many copies lack some file for good, so it is made only for the discovery document, which is read first.
func (s gcsStore) checkBucket(ctx context.Context, name string) error {
	if "/"+name != route.ConfigurationPath {
		return nil
	}
	listing := "/storage/v1/b/" + s.bucket + "/o?maxResults=1&prefix=" + url.QueryEscape(path.Join(s.path, name))
	_, _, err := s.client.do(ctx, http.MethodGet, listing, nil, nil)
	if errors.Is(err, ErrDenied) {
		return nil // A publisher needn't be allowed to list. Its write says if the bucket is missing.
	}
	return err
}

// Put uses the multipart upload, since the simple one drops Cache-Control. It sends no ACL, which a bucket with
// uniform access would refuse.
func (s gcsStore) Put(ctx context.Context, name string, o Object, c Condition) error {
	target := "/upload/storage/v1/b/" + s.bucket + "/o?uploadType=multipart"
	if c.Absent {
		target += "&ifGenerationMatch=0"
	} else if c.Version != "" {
		target += "&ifGenerationMatch=" + url.QueryEscape(c.Version)
	}
	body, contentType, err := multipartUpload(path.Join(s.path, name), o)
	if err != nil {
		return err
	}
	_, _, err = s.client.do(ctx, http.MethodPost, target, http.Header{"Content-Type": {contentType}}, body)
	return err
}

// multipartUpload returns a request's body, which has an object's resource and then its content.
func multipartUpload(name string, o Object) (body []byte, contentType string, err error) {
	resource, err := json.Marshal(gcsObject{Name: name, ContentType: o.Headers.ContentType, CacheControl: o.Headers.CacheControl})
	if err != nil {
		return nil, "", err
	}
	var buffer bytes.Buffer
	parts := multipart.NewWriter(&buffer)
	if err := writePart(parts, "application/json", resource); err != nil {
		return nil, "", err
	}
	if err := writePart(parts, o.Headers.ContentType, o.Body); err != nil {
		return nil, "", err
	}
	if err := parts.Close(); err != nil {
		return nil, "", err
	}
	return buffer.Bytes(), "multipart/related; boundary=" + parts.Boundary(), nil
}

func writePart(parts *multipart.Writer, contentType string, content []byte) error {
	part, err := parts.CreatePart(textproto.MIMEHeader{"Content-Type": {contentType}})
	if err != nil {
		return err
	}
	_, err = part.Write(content)
	return err
}
