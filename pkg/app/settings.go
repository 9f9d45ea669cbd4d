package app

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/caarlos0/env/v11"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Settings are read by both hosts. The tags define each one as a flag of the binary and as an
// environment variable of the binary and the functions.
type Settings struct {
	AccessKeyID     Word   `name:"access-key-id" env:"KURIR_ACCESS_KEY_ID" placeholder:"ID" help:"The root key's id."`
	AccessKeySecret Secret `name:"access-key-secret" env:"KURIR_ACCESS_KEY_SECRET" placeholder:"SECRET" help:"The root key's secret. Prefer the variable: other users can see flags."`
	AccountID       Word   `name:"account-id" env:"KURIR_ACCOUNT_ID" placeholder:"ID" help:"The root account's id, fixed by the first start (default: a random one)."`
	PublicURL       URL    `name:"public-url" env:"KURIR_PUBLIC_URL" placeholder:"URL" help:"Where others reach kurir, for signing certificates and links to the console (default: the listening address)."`

	DynamoDBEndpoint URL   `name:"dynamodb-endpoint" env:"KURIR_DYNAMODB_ENDPOINT" placeholder:"URL" help:"A DynamoDB-compatible server to use instead of AWS. Missing tables are created."`
	TablePrefix      Scope `name:"table-prefix" env:"KURIR_TABLE_PREFIX" default:"kurir" help:"What the DynamoDB tables' names start with."`

	AllowEndpoints           Prefixes `name:"allow-endpoints" env:"KURIR_ALLOW_ENDPOINTS" placeholder:"CIDR,..." help:"Non-public addresses that pushes may go to."`
	AllowSubscriberEndpoints Prefixes `name:"allow-subscriber-endpoints" env:"KURIR_ALLOW_SUBSCRIBER_ENDPOINTS" placeholder:"CIDR,..." help:"The same for endpoints that subscribers choose, to which --allow-endpoints does not apply."`
	TrustedProxies           Prefixes `name:"trusted-proxies" env:"KURIR_TRUSTED_PROXIES" placeholder:"CIDR,..." help:"Proxies whose X-Forwarded-Proto is believed."`
	AllowPlaintext           Prefixes `name:"allow-plaintext" env:"KURIR_ALLOW_PLAINTEXT" placeholder:"CIDR,..." help:"Clients that may send credentials without TLS, besides loopback."`

	SMTPURL        Secret `name:"smtp-url" env:"KURIR_SMTP_URL" placeholder:"URL" help:"The mail server: smtp://user:password@host:587 (STARTTLS) or smtps://host."`
	MailFrom       Word   `name:"mail-from" env:"KURIR_MAIL_FROM" placeholder:"ADDRESS" help:"The sender of all mail."`
	SMSProvider    Secret `name:"sms-provider" env:"KURIR_SMS_PROVIDER" placeholder:"sns|URL" help:"What sends SMS: sns for Amazon SNS, or the URL of your own gateway."`
	MobileProvider Secret `name:"mobile-provider" env:"KURIR_MOBILE_PROVIDER" placeholder:"sns|URL" help:"What sends mobile pushes: sns, or the URL of your own gateway."`
	MobileApps     Words  `name:"mobile-apps" env:"KURIR_MOBILE_APPS" placeholder:"APPKEY=ARN,..." help:"The SNS platform application or topic of each AppKey."`
	GatewaySecret  Secret `name:"gateway-secret" env:"KURIR_GATEWAY_SECRET" placeholder:"SECRET" help:"The Standard Webhooks secret that signs requests to a gateway."`
	MailAccounts   Words  `name:"mail-accounts" env:"KURIR_MAIL_ACCOUNTS" placeholder:"ID,..." help:"Accounts that may send mail besides the root account, or * for all."`
	SMSAccounts    Words  `name:"sms-accounts" env:"KURIR_SMS_ACCOUNTS" placeholder:"ID,..." help:"The same for SMS."`
	MobileAccounts Words  `name:"mobile-accounts" env:"KURIR_MOBILE_ACCOUNTS" placeholder:"ID,..." help:"The same for mobile pushes."`
	PushARNs       Words  `name:"push-arns" env:"KURIR_PUSH_ARNS" placeholder:"ARN,..." help:"The Lambda functions and SQS queues that pushes may go to. A * matches anything."`
	ARNAccounts    Words  `name:"arn-accounts" env:"KURIR_ARN_ACCOUNTS" placeholder:"ID,..." help:"Accounts that may push to those besides the root account, or * for all."`

	MaxRequests int `name:"max-requests" env:"KURIR_MAX_REQUESTS" default:"1024" help:"Requests served at once for one account; a quarter more are kept for others. Receives and deletes have room of their own."`
	MaxWaiting  int `name:"max-waiting" env:"KURIR_MAX_WAITING" default:"20000" help:"Receives of one account that may wait at once; a quarter more are kept for others."`

	LogLevel slog.Level `name:"log-level" env:"KURIR_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`
}

// SettingsFrom reads the settings from the given variables alone, which must not be nil.
func SettingsFrom(variables map[string]string) (Settings, error) {
	return env.ParseAsWithOptions[Settings](env.Options{Environment: variables, DefaultValueTagName: "default"})
}

// JSONLogger returns a logger that writes an object a line, at the configured level.
func (s *Settings) JSONLogger(w io.Writer) *slog.Logger {
	return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: s.LogLevel}))
}

// Check reports a setting that no host can start with.
func (s *Settings) Check() error { return cmp.Or(s.checkRootKey(), s.checkOthers()) }

func (s *Settings) checkRootKey() error {
	if s.AccessKeyID == "" || s.AccessKeySecret == "" {
		return errors.New("the root key needs both KURIR_ACCESS_KEY_ID and KURIR_ACCESS_KEY_SECRET")
	}
	if err := model.CheckIdentity("key", string(s.AccessKeyID)); err != nil {
		// The cause quotes the id, which is the secret if the two were swapped.
		return fmt.Errorf("KURIR_ACCESS_KEY_ID must be 1 to %d letters, digits, - or _", model.MaxIdentityLength)
	}
	return nil
}

func (s *Settings) checkOthers() error {
	if s.AccountID != "" {
		if err := model.CheckIdentity("account", string(s.AccountID)); err != nil {
			return fmt.Errorf("--account-id: %w", err)
		}
	}
	const most = 1_000_000
	return cmp.Or(model.InRange("--max-requests", s.MaxRequests, 1, most), model.InRange("--max-waiting", s.MaxWaiting, 1, most))
}
