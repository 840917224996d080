package cloudtest

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/secret"
)

// What every Entra token says of its identity.
const (
	ObjectID     = "33333333-3333-4333-8333-333333333333"
	IdentityName = "grantd-identity"
)

const audience = "https://ossrdbms-aad.database.windows.net"

// EntraToken returns the token that this identity gets until Expire is called. A real server can
// stand in for Azure's by having it as the admin's password.
func (a *Authority) EntraToken(identity config.Entra) secret.Text {
	a.mu.Lock()
	defer a.mu.Unlock()
	payload := fmt.Sprintf(`{"aud":%q,"appid":%q,"tid":%q,"oid":%q,"xms_mirid":"/userAssignedIdentities/%s"}`,
		audience, cmp.Or(identity.ClientID, ClientID), cmp.Or(identity.TenantID, TenantID), ObjectID, IdentityName)
	encode := base64.RawURLEncoding.EncodeToString
	return secret.Text(encode([]byte(`{"alg":"RS256"}`)) + "." + encode([]byte(payload)) + "." + a.signature)
}

// Expire changes every identity's Entra token, from the next fetch on.
func (a *Authority) Expire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.signature = rand.Text()
}

func (a *Authority) serveDiscovery(w http.ResponseWriter, r *http.Request) {
	base := a.url + "/" + r.PathValue("tenant")
	reply(w, http.StatusOK, "application/json", fmt.Sprintf(`{"issuer":%q,"authorization_endpoint":%q,"token_endpoint":%q}`,
		base+"/v2.0", base+"/oauth2/v2.0/authorize", base+"/oauth2/v2.0/token"))
}

func (a *Authority) serveToken(w http.ResponseWriter, r *http.Request) {
	client := r.FormValue("client_id")
	var refusal string
	switch {
	case r.FormValue("client_assertion") != a.assertion:
		refusal = "the assertion is not the federated token"
	case !slices.Contains(strings.Fields(r.FormValue("scope")), audience+"/.default"):
		refusal = "the scope is not a database's"
	case a.isDeleted(client):
		refusal = "AADSTS700016: there is no such application"
	}
	if refusal != "" {
		reply(w, http.StatusBadRequest, "application/json", fmt.Sprintf(`{"error":"invalid_client","error_description":%q}`, refusal))
		return
	}
	// The SDK reuses no token that is this near its end, so each fetch reaches the authority.
	token := a.EntraToken(config.Entra{ClientID: client, TenantID: r.PathValue("tenant")})
	reply(w, http.StatusOK, "application/json", fmt.Sprintf(`{"token_type":"Bearer","expires_in":60,"access_token":%q}`, token.Reveal()))
}

func reply(w http.ResponseWriter, status int, contentType, body string) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
}
