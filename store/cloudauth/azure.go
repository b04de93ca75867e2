package cloudauth

import (
	"context"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	acr "github.com/Azure/azure-sdk-for-go/sdk/containers/azcontainerregistry"
	"github.com/google/go-containerregistry/pkg/authn"
)

const (
	// acrScope makes a token that is good for registries and for nothing else in Azure.
	acrScope = "https://containerregistry.azure.net/.default"
	// acrUser says that the password is a refresh token.
	acrUser = "00000000-0000-0000-0000-000000000000"
)

func azureCloudOf(host string) (cloud.Configuration, bool) {
	switch {
	case strings.HasSuffix(host, ".azurecr.io"):
		return cloud.Configuration{}, true // the public cloud, unless AZURE_AUTHORITY_HOST says otherwise
	case strings.HasSuffix(host, ".azurecr.cn"):
		return cloud.AzureChina, true
	case strings.HasSuffix(host, ".azurecr.us"):
		return cloud.AzureGovernment, true
	}
	return cloud.Configuration{}, false
}

// azureLogin trades an Entra ID token for the registry's own.
func azureLogin(ctx context.Context, client *http.Client, host string) (authn.AuthConfig, error) {
	var options azcore.ClientOptions
	options.Cloud, _ = azureCloudOf(host)
	if client != nil {
		options.Transport = client
	}
	identity, err := azureIdentity(options)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	token, err := identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{acrScope}})
	if err != nil {
		return authn.AuthConfig{}, err
	}
	registry, err := acr.NewAuthenticationClient("https://"+host, &acr.AuthenticationClientOptions{ClientOptions: options})
	if err != nil {
		return authn.AuthConfig{}, err
	}
	answer, err := registry.ExchangeAADAccessTokenForACRRefreshToken(ctx, acr.PostContentSchemaGrantTypeAccessToken, host,
		&acr.AuthenticationClientExchangeAADAccessTokenForACRRefreshTokenOptions{AccessToken: &token.Token})
	if err != nil {
		return authn.AuthConfig{}, err
	}
	if answer.RefreshToken == nil {
		return authn.AuthConfig{}, errNoToken
	}
	return authn.AuthConfig{Username: acrUser, Password: *answer.RefreshToken}, nil
}

// azureIdentity is DefaultAzureCredential without az, azd and PowerShell, which
// are slow and write logs. "az acr login" leaves its token in Docker's config.
func azureIdentity(options azcore.ClientOptions) (azcore.TokenCredential, error) {
	if c, err := azidentity.NewEnvironmentCredential(&azidentity.EnvironmentCredentialOptions{ClientOptions: options}); err == nil {
		return c, nil
	}
	if c, err := azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{ClientOptions: options}); err == nil {
		return c, nil
	}
	// On Azure the metadata service answers at once, and elsewhere never: so no proxy, and short waits.
	managed := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}
	managed.Retry = policy.RetryOptions{MaxRetries: 1, RetryDelay: 200 * time.Millisecond}
	if managed.Transport == nil {
		dialer := &net.Dialer{Timeout: 500 * time.Millisecond}
		managed.Transport = &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
	}
	if id := os.Getenv("AZURE_CLIENT_ID"); id != "" {
		managed.ID = azidentity.ClientID(id)
	}
	return azidentity.NewManagedIdentityCredential(managed)
}
