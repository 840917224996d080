package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/rds/auth"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

type iam struct {
	env    Environment
	store  config.Store
	config lazy[aws.Config]
	region atomic.Pointer[string] // of the last token
}

func (a *iam) Token(ctx context.Context) (secret.Text, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	var token string
	cfg, err := a.config.get(func() (aws.Config, error) { return a.load(ctx) })
	if err == nil {
		a.region.Store(&cfg.Region)
		token, err = auth.BuildAuthToken(ctx, a.endpoint(), cfg.Region, a.store.Admin, cfg.Credentials)
	}
	if err != nil {
		// The SDK would repeat a refusal from its cache, even once the role is mended.
		a.config.forget()
		return "", noToken("sign an AWS IAM token as %s: %w", a.identity(), err)
	}
	return secret.Text(token), nil
}

func (a *iam) load(ctx context.Context) (aws.Config, error) {
	// The server's name knows its region better than the environment, which says where grantd runs.
	cfg, err := a.env.LoadAWS(ctx, cmp.Or(a.store.AWS.Region, regionOf(a.endpoint())))
	if err != nil {
		return cfg, err
	}
	if cfg.Region == "" {
		return cfg, errors.New("no region is known; set the store's aws.region")
	}
	if a.store.AWS.RoleARN != "" {
		role := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), a.store.AWS.RoleARN,
			func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = "grantd" })
		// A token dies with the keys that signed it, so they are renewed early.
		cfg.Credentials = aws.NewCredentialsCache(role, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 2 * time.Minute })
	}
	return cfg, nil
}

// endpoint is what the token is signed for. RDS takes only its own name, which behind a DNS alias
// is the store's tls.serverName.
func (a *iam) endpoint() string {
	address := a.store.Addresses[0]
	if _, port, err := net.SplitHostPort(address); err == nil && regionOf(a.store.TLS.ServerName) != "" {
		return net.JoinHostPort(a.store.TLS.ServerName, port)
	}
	return address
}

// regionOf reads NAME.ID.REGION.rds.amazonaws.com, and China's NAME.ID.rds.REGION.amazonaws.com.cn.
func regionOf(host string) string {
	labels := strings.Split(strings.ToLower(host), ".")
	i := slices.Index(labels, "amazonaws")
	switch {
	case i >= 2 && labels[i-1] == "rds":
		return labels[i-2]
	case i >= 2 && labels[i-2] == "rds":
		return labels[i-1]
	}
	return ""
}

func (a *iam) identity() string {
	if a.store.AWS.RoleARN != "" {
		return "role " + a.store.AWS.RoleARN
	}
	return "the environment's AWS identity"
}

func (a *iam) Explain(refusal error) error {
	region := "REGION"
	if last := a.region.Load(); last != nil {
		region = *last
	}
	need := "hold the rds_iam role"
	if a.store.Kind == tenant.MySQL {
		need = "be identified with AWSAuthenticationPlugin"
	}
	return fmt.Errorf("%w: the token is signed by %s for %s, and the login name tried is %q. "+
		"IAM authentication must be on for the server, the login must %s, and the identity must be allowed "+
		"rds-db:connect on arn:aws:rds-db:%s:ACCOUNT:dbuser:RESOURCE-ID/%s",
		refusal, a.identity(), a.endpoint(), a.store.Admin, need, region, a.store.Admin)
}
