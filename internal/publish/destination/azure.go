package destination

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

const connectionString = "AZURE_STORAGE_CONNECTION_STRING"

var azureAccount = regexp.MustCompile(`^[a-z0-9]{3,24}$`)

// cutAzureContainer reads ACCOUNT/CONTAINER/PREFIX.
func cutAzureContainer(_, location string) (bucket, prefix string, err error) {
	const form = "write azblob://ACCOUNT/CONTAINER/PREFIX"
	account, rest, _ := strings.Cut(location, "/")
	name, prefix, _ := strings.Cut(rest, "/")
	isContainer := name == "$web" || len(name) >= 3 && len(validation.IsDNS1123Label(name)) == 0
	switch {
	case name == "":
		return "", "", errors.New("has no container; " + form + ", in single quotes if it is $web, which a shell would remove")
	case !isContainer || !azureAccount.MatchString(account):
		return "", "", errors.New("has no valid account and container; " + form + " in lower case, with the account's name and not its host")
	}
	return account + "/" + name, prefix, nil
}

func newAzureOpener(Options) opener {
	credential := sync.OnceValues(newAzureCredential)
	return func(d Address) (Store, error) { return newAzureStore(d, credential) }
}

// azureCredential marks its failures, which the SDK passes on among those of the store.
type azureCredential struct{ azcore.TokenCredential }

type noAzureCredentials struct{ error }

// newAzureCredential asks nobody until the first request.
func newAzureCredential() (azcore.TokenCredential, error) {
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	return azureCredential{credential}, err
}

func (c azureCredential) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := c.TokenCredential.GetToken(ctx, options)
	if err != nil {
		err = &noAzureCredentials{err}
	}
	return token, err
}

// azureStorageDomain is that of the cloud whose Entra the SDK asks for tokens. No other cloud would accept them.
func azureStorageDomain() string {
	authority := strings.ToLower(os.Getenv("AZURE_AUTHORITY_HOST"))
	host, _, _ := strings.Cut(strings.TrimPrefix(authority, "https://"), "/")
	switch host {
	case "login.chinacloudapi.cn", "login.partner.microsoftonline.cn":
		return "core.chinacloudapi.cn"
	case "login.microsoftonline.us":
		return "core.usgovcloudapi.net"
	}
	return "core.windows.net"
}

// azureStore keeps a copy in a container of Azure Blob Storage.
type azureStore struct {
	Address
	client *container.Client
}

func newAzureStore(d Address, credential func() (azcore.TokenCredential, error)) (s azureStore, err error) {
	s.Address = d
	account, name, _ := strings.Cut(d.bucket, "/")
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{Retry: policy.RetryOptions{MaxRetries: -1}}}
	settings := strings.TrimSpace(os.Getenv(connectionString))
	if settings == "" {
		identity, err := credential()
		if err == nil {
			s.client, err = container.NewClient("https://"+account+".blob."+azureStorageDomain()+"/"+name, identity, options)
		}
		return s, err
	}
	// The SDK's error could quote the key.
	s.client, err = container.NewClientFromConnectionString(settings, name, options)
	if err != nil {
		return s, errors.New(connectionString + " is not a connection string; copy it whole from the storage account, with no quotes in it")
	}
	namesAccount := regexp.MustCompile(`(^|;)(AccountName=|BlobEndpoint=[^;?]*/)` + account + `($|[;./])`)
	if !namesAccount.MatchString(settings) {
		return s, fmt.Errorf("%s is for another account than %q; correct one of them", connectionString, account)
	}
	return s, nil
}

func (s azureStore) Get(ctx context.Context, name string) (*Object, error) {
	// Without this header, Go's transport would unzip the blob and hide its Content-Encoding.
	ctx = policy.WithHTTPHeader(ctx, http.Header{"Accept-Encoding": {"identity"}})
	stored, err := s.client.NewBlobClient(path.Join(s.path, name)).DownloadStream(ctx, nil)
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, explainAzure(err)
	}
	body, err := download(stored.Body)
	headers := &Headers{
		ContentType:     ptr.Deref(stored.ContentType, ""),
		CacheControl:    ptr.Deref(stored.CacheControl, ""),
		ContentEncoding: ptr.Deref(stored.ContentEncoding, ""),
	}
	return &Object{Body: body, Headers: headers, Version: string(ptr.Deref(stored.ETag, ""))}, err
}

func (s azureStore) Put(ctx context.Context, name string, o Object, c Condition) error {
	var expected blob.ModifiedAccessConditions
	if c.Absent {
		expected.IfNoneMatch = new(azcore.ETagAny)
	} else if c.Version != "" {
		expected.IfMatch = new(azcore.ETag(c.Version))
	}
	client := s.client.NewBlockBlobClient(path.Join(s.path, name))
	_, err := client.Upload(ctx, streaming.NopCloser(bytes.NewReader(o.Body)), &blockblob.UploadOptions{
		HTTPHeaders:      &blob.HTTPHeaders{BlobContentType: &o.Headers.ContentType, BlobCacheControl: &o.Headers.CacheControl},
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: &expected},
	})
	return explainAzure(err)
}

func explainAzure(err error) error {
	if err == nil {
		return nil
	}
	if missing, ok := errors.AsType[*noAzureCredentials](err); ok {
		// Entra's own words come after the request and the status, and before a trace ID that always differs.
		detail := strings.Join(strings.Fields(missing.Error()), " ")
		if words := regexp.MustCompile(`AADSTS[^"]*?( Trace ID|\\r|")`).FindStringSubmatch(detail); words != nil {
			detail = strings.TrimSuffix(words[0], words[1])
		}
		return refusal(errCredentials, detail, "set "+connectionString+", or give the pod or the machine an identity")
	}
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return transient{err}
	}
	code := bloberror.Code(answer.ErrorCode)
	detail := fmt.Sprint(answer.StatusCode, " ", answer.ErrorCode)
	switch {
	case code == bloberror.AuthenticationFailed || answer.StatusCode == http.StatusUnauthorized:
		return refusal(errCredentials, detail, "check the account's key, or that the identity is of the account's tenant")
	case answer.StatusCode == http.StatusForbidden:
		const fix = "assign the role Storage Blob Data Contributor on the container, and check the account's key and firewall"
		return refusal(errPermission, detail, fix)
	case code == bloberror.ContainerNotFound:
		return refusal(ErrNoBucket, detail, "create the container, or correct its name; $web comes with the account's static website")
	case code == bloberror.ConditionNotMet || code == bloberror.BlobAlreadyExists:
		return refusal(ErrChanged, detail, oneWriter)
	case code == bloberror.ServerBusy || answer.StatusCode == http.StatusTooManyRequests:
		return transient{refusal(errThrottled, detail, slowDown)}
	case answer.StatusCode == http.StatusRequestTimeout || answer.StatusCode >= http.StatusInternalServerError:
		return transient{refusal(errUnavailable, detail, tryAgain)}
	default:
		return fmt.Errorf("%.400q", detail)
	}
}
