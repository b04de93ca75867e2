package cloudauth

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/ecrpublic"
	"github.com/aws/smithy-go/logging"
	"github.com/google/go-containerregistry/pkg/authn"
)

// ecrHost matches ACCOUNT.dkr.ecr.REGION.DOMAIN. The region's shape matters:
// with "s3" in its place, the host would be anybody's bucket.
var ecrHost = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\d{12}\.dkr(?P<dual>[.-])ecr(?P<fips>-fips)?\.(?P<region>[a-z]{2,4}(?:-[a-z]+)+-\d+)\.` +
		`(?:amazonaws\.(?:com|com\.cn|eu)|on\.aws|on\.amazonwebservices\.com\.cn|` +
		`sc2s\.sgov\.gov|c2s\.ic\.gov|cloud\.adc-e\.uk|csp\.hci\.ic\.gov)$`)
})

var errNoToken = errors.New("the answer holds no token")

// ecrLogin calls the SDK itself, since Amazon's credential helper keeps a log and a cache in ~/.ecr.
func ecrLogin(ctx context.Context, client *http.Client, host string) (authn.AuthConfig, error) {
	match := ecrHost().FindStringSubmatch(host)
	dualStack, fips, region := match[1] == "-", match[2] != "", match[3]
	cfg, err := awsConfig(ctx, client, region)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	answer, err := ecr.NewFromConfig(cfg, func(o *ecr.Options) {
		if fips {
			o.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
		}
		if dualStack {
			o.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
		}
	}).GetAuthorizationToken(ctx, nil)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	if len(answer.AuthorizationData) == 0 {
		return authn.AuthConfig{}, errNoToken
	}
	return decodeECRToken(answer.AuthorizationData[0].AuthorizationToken)
}

func ecrPublicLogin(ctx context.Context, client *http.Client, host string) (authn.AuthConfig, error) {
	cfg, err := awsConfig(ctx, client, "us-east-1") // ECR Public has its API in this region only
	if err != nil {
		return authn.AuthConfig{}, err
	}
	answer, err := ecrpublic.NewFromConfig(cfg, func(o *ecrpublic.Options) {
		if strings.HasPrefix(host, "ecr-public.") {
			o.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
		}
	}).GetAuthorizationToken(ctx, nil)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	if answer.AuthorizationData == nil {
		return authn.AuthConfig{}, errNoToken
	}
	return decodeECRToken(answer.AuthorizationData.AuthorizationToken)
}

// decodeECRToken reads "AWS:PASSWORD" in base64.
func decodeECRToken(token *string) (authn.AuthConfig, error) {
	pair, err := base64.StdEncoding.DecodeString(aws.ToString(token))
	user, password, ok := strings.Cut(string(pair), ":")
	if err != nil || !ok {
		return authn.AuthConfig{}, errNoToken
	}
	return authn.AuthConfig{Username: user, Password: password}, nil
}

func awsConfig(ctx context.Context, client *http.Client, region string) (aws.Config, error) {
	return config.LoadDefaultConfig(ctx, func(o *config.LoadOptions) error {
		o.Region, o.Logger = region, logging.Nop{}
		if client != nil {
			o.HTTPClient = client
		}
		return nil
	})
}
