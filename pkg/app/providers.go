package app

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/push/transport/amazon"
	"github.com/kurir-mq/kurir/pkg/push/transport/smtp"
	"github.com/kurir-mq/kurir/pkg/push/transport/sns"
)

const snsProvider = "sns"

// addProviders sets the configured providers. The root account is the operator's, so it may use them all.
func (c *Config) addProviders(ctx context.Context, options *push.Options, rootAccount string) (err error) {
	s := &c.Settings
	options.Mail.Accounts = append([]string{rootAccount}, s.MailAccounts...)
	options.SMS.Accounts = append([]string{rootAccount}, s.SMSAccounts...)
	options.Mobile.Accounts = append([]string{rootAccount}, s.MobileAccounts...)
	if (s.SMTPURL == "") != (s.MailFrom == "") {
		return errors.New("mail needs both --smtp-url and --mail-from")
	}
	if s.SMTPURL != "" {
		if options.Mail.Sender, err = smtp.New(string(s.SMTPURL), string(s.MailFrom)); err != nil {
			return fmt.Errorf("--smtp-url and --mail-from: %w", err)
		}
	}
	if strings.EqualFold(string(s.MobileProvider), snsProvider) != (len(s.MobileApps) > 0) {
		return errors.New("--mobile-provider sns and --mobile-apps go together")
	}
	if options.SMS.Sender, err = c.provider(ctx, s.SMSProvider); err != nil {
		return fmt.Errorf("--sms-provider: %w", err)
	}
	if options.Mobile.Sender, err = c.provider(ctx, s.MobileProvider); err != nil {
		return fmt.Errorf("--mobile-provider: %w", err)
	}
	if len(s.PushARNs) == 0 {
		return nil
	}
	cloud, err := c.AWS(ctx)
	if err != nil {
		return err
	}
	options.AWS.Accounts = append([]string{rootAccount}, s.ARNAccounts...)
	if options.AWS.Sender, err = amazon.New(cloud, s.PushARNs); err != nil {
		return fmt.Errorf("--push-arns: %w", err)
	}
	return nil
}

func (c *Config) provider(ctx context.Context, choice Secret) (transport.Provider, error) {
	if choice == "" {
		return nil, nil
	}
	if !strings.EqualFold(string(choice), snsProvider) {
		gateway, err := transport.NewGateway(string(choice), string(c.Settings.GatewaySecret))
		if err != nil {
			return nil, fmt.Errorf("give sns, or a gateway together with --gateway-secret: %w", err)
		}
		return gateway, nil
	}
	cloud, err := c.AWS(ctx)
	if err != nil {
		return nil, err
	}
	if cloud.Region == "" {
		return nil, errors.New("SNS needs a region: set AWS_REGION")
	}
	return sns.New(cloud, c.Settings.MobileApps)
}
