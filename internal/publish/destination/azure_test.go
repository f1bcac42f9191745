package destination

import (
	"context"
	"errors"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

type noIdentity struct{}

func (noIdentity) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{}, errors.New("this test makes no request")
}

func TestAnIdentityGoesToTheStorageOfItsOwnCloudAndOnlyToAzure(t *testing.T) {
	t.Setenv(connectionString, "")
	identity := func() (azcore.TokenCredential, error) { return noIdentity{}, nil }
	for authority, domain := range map[string]string{
		"":                                              "core.windows.net",
		"https://login.microsoftonline.com/":            "core.windows.net",
		"https://login.microsoftonline.us/":             "core.usgovcloudapi.net",
		"https://Login.MicrosoftOnline.us":              "core.usgovcloudapi.net",
		"https://login.chinacloudapi.cn/":               "core.chinacloudapi.cn",
		"https://login.partner.microsoftonline.cn":      "core.chinacloudapi.cn",
		"https://login.microsoftonline.us.example.com/": "core.windows.net",
	} {
		t.Setenv("AZURE_AUTHORITY_HOST", authority)
		s, err := newAzureStore(Address{"azblob", "account/oidc", ""}, identity)
		must(t, err)
		if got := s.client.URL(); got != "https://account.blob."+domain+"/oidc" {
			t.Errorf("with %q, the container is %s", authority, got)
		}
	}
}
