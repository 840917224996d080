package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/secret"
)

type entra struct {
	env        Environment
	store      config.Store
	credential lazy[azcore.TokenCredential]
	last       atomic.Pointer[claims]
}

// Token leaves caching to the SDK, which renews a token well before it expires.
func (e *entra) Token(ctx context.Context) (secret.Text, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	credential, err := e.credential.get(e.newCredential)
	if err != nil {
		return "", noToken("choose an Entra ID identity (see the store's entra.clientId and entra.tenantId): %w", err)
	}
	token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{e.scope()}})
	if err != nil {
		// The SDK's message is a page of text, and a status is one line.
		return "", noToken("fetch an Entra ID token for %s: %s",
			e.chosen(), strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "-----", "")), " "))
	}
	e.last.Store(claimsOf(token.Token))
	return secret.Text(token.Token), nil
}

func (e *entra) clientID() string {
	return cmp.Or(e.store.Entra.ClientID, e.env.Getenv("AZURE_CLIENT_ID"))
}

func (e *entra) chosen() string {
	if id := e.clientID(); id != "" {
		return "client " + id
	}
	return "this machine's identity"
}

// scope follows the authority, since each national cloud has its own.
func (e *entra) scope() string {
	domain := "windows.net"
	switch authority := e.env.Getenv("AZURE_AUTHORITY_HOST"); {
	case strings.Contains(authority, "microsoftonline.us"):
		domain = "usgovcloudapi.net"
	case strings.Contains(authority, "chinacloudapi.cn"):
		domain = "chinacloudapi.cn"
	}
	return "https://ossrdbms-aad.database." + domain + "/.default"
}

// method is a way to prove an identity to Entra ID.
type method int

const (
	workloadIdentity method = iota
	managedIdentity
	defaultChain // a client secret or certificate in the environment, a managed identity, the az tool
)

// chooseMethod never lets a store that names a client fall through to some other identity, as the
// SDK's default chain would.
func chooseMethod(store config.Entra, getenv func(string) string) method {
	hasSecret := getenv("AZURE_CLIENT_SECRET") != "" || getenv("AZURE_CLIENT_CERTIFICATE_PATH") != ""
	switch {
	case getenv("AZURE_FEDERATED_TOKEN_FILE") != "":
		return workloadIdentity
	case store.ClientID == "", hasSecret && strings.EqualFold(store.ClientID, getenv("AZURE_CLIENT_ID")):
		return defaultChain
	default:
		return managedIdentity
	}
}

func (e *entra) newCredential() (azcore.TokenCredential, error) {
	var options azcore.ClientOptions
	options.Cloud.ActiveDirectoryAuthorityHost = e.env.Getenv("AZURE_AUTHORITY_HOST")
	// An authority that the operator named needs no word from the public cloud, which may be out of reach.
	named := options.Cloud.ActiveDirectoryAuthorityHost != ""
	if e.env.EntraClient != nil {
		options.Transport = e.env.EntraClient
	}
	switch chooseMethod(e.store.Entra, e.env.Getenv) {
	case workloadIdentity:
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions:            options,
			ClientID:                 e.clientID(),
			TenantID:                 cmp.Or(e.store.Entra.TenantID, e.env.Getenv("AZURE_TENANT_ID")),
			TokenFilePath:            e.env.Getenv("AZURE_FEDERATED_TOKEN_FILE"),
			DisableInstanceDiscovery: named,
		})
	case managedIdentity:
		return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{
			ClientOptions: options,
			ID:            azidentity.ClientID(e.store.Entra.ClientID),
		})
	default:
		return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
			ClientOptions:            options,
			TenantID:                 e.store.Entra.TenantID,
			DisableInstanceDiscovery: named,
		})
	}
}

func (e *entra) Explain(refusal error) error {
	identity := e.chosen()
	if c := e.last.Load(); c != nil {
		identity = c.String()
	}
	return fmt.Errorf("%w: the token is for %s, and the login name tried is %q. "+
		"The name in the store's url must be the server's Entra admin, spelt as it is there; "+
		"if that admin is a group, it must be the group's name, not a member's", refusal, identity, e.store.Admin)
}

// claims are the parts of a token that say whom it is for. They only ever explain a refusal.
type claims struct {
	User     string `json:"upn"`
	UserName string `json:"preferred_username"`
	App      string `json:"appid"`
	Party    string `json:"azp"`
	Resource string `json:"xms_mirid"` // a managed identity's resource id, which ends in its name
	Object   string `json:"oid"`
	Tenant   string `json:"tid"`
}

// claimsOf returns nil for a token that it cannot read, as Microsoft does not promise the format.
func claimsOf(token string) *claims {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	var c claims
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &c) != nil || c.Object == "" {
		return nil
	}
	return &c
}

func (c *claims) String() string {
	who := "application " + cmp.Or(c.App, c.Party)
	if name := cmp.Or(c.User, c.UserName); name != "" {
		who = fmt.Sprintf("user %q", name)
	} else if c.Resource != "" {
		who = fmt.Sprintf("managed identity %q, %s", path.Base(c.Resource), who)
	}
	return fmt.Sprintf("%s (object %s in tenant %s)", who, c.Object, c.Tenant)
}
