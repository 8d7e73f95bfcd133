package amazon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"

	"github.com/anchor-harness/anchor/oncall/cloud"
)

// Passwords keeps each password as a secret in Secrets Manager. It is an [action.Passwords].
type Passwords struct {
	client *secretsmanager.Client
	prefix string
}

// NewPasswords names each secret prefix + user.
func NewPasswords(config aws.Config, prefix string) Passwords {
	return Passwords{secretsmanager.NewFromConfig(config), prefix}
}

// Keep creates the secret, or reads the one that an earlier attempt created.
func (p Passwords) Keep(ctx context.Context, user string, password cloud.Secret) (cloud.Secret, error) {
	name := p.prefix + user
	_, err := p.client.CreateSecret(ctx, &secretsmanager.CreateSecretInput{Name: &name, SecretString: new(string(password))})
	if _, exists := errors.AsType[*types.ResourceExistsException](err); exists {
		return readSecret(ctx, p.client, name)
	}
	if err != nil {
		return "", errors.New(cloud.Quote(err.Error(), password))
	}
	return password, nil
}

// ReadSettings reads a secret that holds a JSON object of strings.
func ReadSettings(ctx context.Context, config aws.Config, id string) (map[string]cloud.Secret, error) {
	text, err := readSecret(ctx, secretsmanager.NewFromConfig(config), id)
	if err != nil {
		return nil, err
	}
	var settings map[string]cloud.Secret
	if json.Unmarshal([]byte(text), &settings) != nil { // the parser's own error would quote the secret
		return nil, fmt.Errorf("the secret %s is not a JSON object of strings", id)
	}
	return settings, nil
}

func readSecret(ctx context.Context, client *secretsmanager.Client, id string) (cloud.Secret, error) {
	out, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
	if err != nil {
		return "", err
	}
	if aws.ToString(out.SecretString) == "" {
		return "", fmt.Errorf("the secret %s holds no text", id)
	}
	return cloud.Secret(*out.SecretString), nil
}
