// Package amazon holds all of the on-call agent that uses the AWS SDK: Bedrock's
// Titan embedder, and Secrets Manager for settings and passwords.
package amazon

import (
	"context"
	"errors"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// LoadConfig follows the SDK's default chain of credentials, except in Lambda.
// There the role's credentials are in the environment, and nowhere else is asked.
func LoadConfig(ctx context.Context) (aws.Config, error) {
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") == "" {
		return config.LoadDefaultConfig(ctx)
	}
	env, err := config.NewEnvConfig()
	if err != nil {
		return aws.Config{}, err
	}
	if !env.Credentials.HasKeys() {
		return aws.Config{}, errors.New("the function's environment holds no AWS credentials")
	}
	loaded := aws.Config{Region: env.Region, Credentials: credentials.StaticCredentialsProvider{Value: env.Credentials}}
	if env.BaseEndpoint != "" {
		loaded.BaseEndpoint = &env.BaseEndpoint
	}
	return loaded, nil
}
