package app_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

func withProviders(t *testing.T, variables map[string]string) (*app.App, error) {
	t.Setenv("AWS_REGION", "us-east-1")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	settings, err := app.SettingsFrom(variables)
	require.NoError(t, err)
	return app.New(t.Context(), app.Config{
		Settings: settings, Store: embeddedtest.New(t), Log: slog.New(slog.DiscardHandler), Metrics: metric.Discard{}, Keyless: true,
		AWS: app.DefaultAWS,
	})
}

func TestProvidersServeTheRootAccountAndThoseGranted(t *testing.T) {
	a, err := withProviders(t, map[string]string{
		"KURIR_SMTP_URL": "smtp://127.0.0.1\r\n", "KURIR_MAIL_FROM": "Shop <shop@example.com>", "KURIR_MAIL_ACCOUNTS": "*",
		"KURIR_SMS_PROVIDER": "http://127.0.0.1/sms", "KURIR_GATEWAY_SECRET": endpoint.NewSecret(), "KURIR_SMS_ACCOUNTS": "a, b",
		"KURIR_MOBILE_PROVIDER": "SNS", "KURIR_MOBILE_APPS": "shop=arn:aws:sns:us-east-1:1:app/GCM/shop",
	})
	require.NoError(t, err)
	check := func(account, endpoint string) model.Code {
		sub := &model.Subscription{Meta: model.Meta{Account: account}, SubscriptionSettings: model.WebhookSubscriptionDefaults()}
		sub.Endpoint = endpoint
		return model.CodeOf(a.Broker.Pusher.Check(t.Context(), &model.Topic{}, sub))
	}
	assert.Empty(t, check("c", "mail:directmail:ann@example.com"))
	assert.Empty(t, check("b", "sms:directsms:anonymous"))
	assert.Equal(t, model.Forbidden, check("c", "sms:directsms:anonymous"))
	assert.Empty(t, check(a.Account, "push:shop"))
	assert.Equal(t, model.Forbidden, check("b", "push:shop"))
	assert.Equal(t, model.InvalidEndpoint, check(a.Account, "push:other"))
}

func TestIncompleteProviderStopsTheStart(t *testing.T) {
	for words, variables := range map[string]map[string]string{
		"--mail-from":      {"KURIR_SMTP_URL": "smtp://ann:hunter2@127.0.0.1"},
		"--smtp-url":       {"KURIR_SMTP_URL": "ann:hunter2@127.0.0.1", "KURIR_MAIL_FROM": "shop@example.com"},
		"--gateway-secret": {"KURIR_SMS_PROVIDER": "http://ann:hunter2@127.0.0.1"},
		"give sns":         {"KURIR_SMS_PROVIDER": "carrier-pigeon"},
		"--mobile-apps":    {"KURIR_MOBILE_PROVIDER": "sns"},
	} {
		_, err := withProviders(t, variables)
		require.ErrorContains(t, err, words)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
