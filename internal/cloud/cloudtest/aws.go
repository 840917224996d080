package cloudtest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

const userKeyID = "EXAMPLEUSERKEY"

type awsKey struct {
	secret, session, arn string
}

func (a *Authority) key(id string) awsKey {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.keys[id]
}

func (a *Authority) serveAssumeRole(w http.ResponseWriter, r *http.Request) {
	role := r.FormValue("RoleArn")
	signed := strings.Contains(r.Header.Get("Authorization"), "Credential="+userKeyID+"/")
	if r.FormValue("Action") != "AssumeRole" || !signed || a.isDeleted(role) {
		reply(w, http.StatusForbidden, "text/xml",
			"<ErrorResponse><Error><Code>AccessDenied</Code><Message>the role cannot be assumed</Message></Error></ErrorResponse>")
		return
	}
	id, key := rand.Text(), awsKey{secret: rand.Text(), session: rand.Text(), arn: role}
	a.mu.Lock()
	a.keys[id] = key
	a.mu.Unlock()
	// As with Entra tokens, the keys are too near their end to be used twice.
	reply(w, http.StatusOK, "text/xml", fmt.Sprintf("<AssumeRoleResponse><AssumeRoleResult><Credentials>"+
		"<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken>"+
		"<Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>",
		id, key.secret, key.session, time.Now().Add(time.Minute).UTC().Format(time.RFC3339)))
}

// AWSLogin is what an IAM token proves.
type AWSLogin struct {
	Endpoint string // host:port
	Region   string
	Login    string
	ARN      string // UserARN, or the role that was assumed
}

// CheckAWS checks an IAM token's signature and age, for a stand-in in front of a real server.
func (a *Authority) CheckAWS(ctx context.Context, token string) (AWSLogin, error) {
	given, err := url.Parse("https://" + token)
	if err != nil {
		return AWSLogin{}, errors.New("not an IAM token")
	}
	query := given.Query()
	scope := strings.Split(query.Get("X-Amz-Credential"), "/")
	signedAt, err := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	if err != nil || len(scope) != 5 || time.Since(signedAt) > 15*time.Minute {
		return AWSLogin{}, errors.New("not a current IAM token")
	}
	key := a.key(scope[0])
	login := AWSLogin{Endpoint: given.Host, Region: scope[2], Login: query.Get("DBUser"), ARN: key.arn}

	unsigned := *given
	unsigned.RawQuery = url.Values{"Action": {"connect"}, "DBUser": {login.Login}, "X-Amz-Expires": {"900"}}.Encode()
	noPayload := sha256.Sum256(nil)
	want, _, err := v4.NewSigner().PresignHTTP(ctx,
		aws.Credentials{AccessKeyID: scope[0], SecretAccessKey: key.secret, SessionToken: key.session},
		&http.Request{Method: http.MethodGet, URL: &unsigned, Header: http.Header{}},
		hex.EncodeToString(noPayload[:]), "rds-db", login.Region, signedAt)
	if err != nil || key.arn == "" || want != "https://"+token {
		return AWSLogin{}, errors.New("the IAM token's signature is wrong")
	}
	return login, nil
}
