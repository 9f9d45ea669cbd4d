package serverless

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/caarlos0/env/v11"

	"github.com/kurir-mq/kurir/pkg/app"
)

// secret is a JSON object of variables. They are kept out of the function's configuration because
// anyone who may list functions can read that.
type secret struct{ arn, text string }

// secretsReader returns what reads the secrets that KURIR_SECRETS lists.
func secretsReader(cloud aws.Config) func(context.Context) ([]secret, error) {
	client := secretsmanager.NewFromConfig(cloud)
	return func(ctx context.Context) (secrets []secret, err error) {
		for arn := range strings.FieldsSeq(os.Getenv("KURIR_SECRETS")) {
			out, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &arn})
			if err != nil {
				return nil, fmt.Errorf("read the secret %s: %w", arn, err)
			}
			secrets = append(secrets, secret{arn, aws.ToString(out.SecretString)})
		}
		return secrets, nil
	}
}

// settingsWith reads the environment, and fills in what that leaves empty from the secrets.
func settingsWith(secrets []secret) (app.Settings, error) {
	variables := env.ToMap(os.Environ())
	for _, s := range secrets {
		hidden, err := s.variables()
		if err != nil {
			return app.Settings{}, fmt.Errorf("read the secret %s: %w", s.arn, err)
		}
		for name, value := range hidden {
			if variables[name] == "" {
				variables[name] = value
			}
		}
	}
	return app.SettingsFrom(variables)
}

func (s secret) variables() (variables map[string]string, err error) {
	// The decoder's own error could quote the secret.
	if json.Unmarshal([]byte(strings.TrimPrefix(s.text, "\uFEFF")), &variables) != nil {
		return nil, errors.New(`it must be a JSON object of strings, such as {"KURIR_MAIL_FROM": "mq@example.com"}`)
	}
	known, err := env.GetFieldParams(&app.Settings{})
	for name := range variables {
		if !slices.ContainsFunc(known, func(setting env.FieldParams) bool { return setting.Key == name }) {
			return nil, fmt.Errorf("there is no setting %.40q", name)
		}
	}
	return variables, err
}
