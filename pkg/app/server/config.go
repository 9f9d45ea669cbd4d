package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/keyfile"
)

// Config holds the flags of kurir serve: the binary's own, and those it shares with the functions.
type Config struct {
	Listen  string `env:"KURIR_LISTEN" default:"127.0.0.1:7480" help:"The address of the JSON API, the MNS API and the console. Port 0 picks a free one."`
	Store   string `env:"KURIR_STORE" default:"embedded" enum:"embedded,dynamodb" help:"embedded or dynamodb."`
	Data    string `env:"KURIR_DATA" type:"path" placeholder:"DIR" help:"The embedded store's folder (default: ~/.kurir/data)."`
	KeyFile string `env:"KURIR_KEY_FILE" type:"path" placeholder:"FILE" help:"Holds the root key unless that is given; made if missing (default: ~/.kurir/root-key.env)."`
	TLSCert string `name:"tls-cert" env:"KURIR_TLS_CERT" type:"path" placeholder:"FILE" help:"A PEM certificate chain. It is read again when it changes."`
	TLSKey  string `name:"tls-key" env:"KURIR_TLS_KEY" type:"path" placeholder:"FILE" help:"The certificate's PEM private key."`

	RocketMQListen string `name:"rocketmq-listen" env:"KURIR_ROCKETMQ_LISTEN" placeholder:"ADDR" help:"Serve RocketMQ 5 clients here, with TLS or without (default: off)."`

	app.Settings

	LogFormat     string `env:"KURIR_LOG_FORMAT" default:"text" enum:"text,json" help:"text or json."`
	MetricsListen string `env:"KURIR_METRICS_LISTEN" placeholder:"ADDR" help:"Also serve /metrics here, without a key."`
}

// Logger returns a logger of the configured format and level.
func (c *Config) Logger(w io.Writer) *slog.Logger {
	if c.LogFormat == "json" {
		return c.JSONLogger(w)
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: c.LogLevel}))
}

// DataFolder returns dir, or the default folder if dir is empty. That does not depend on where the
// command is run, so that a start from another place finds the same queues.
func DataFolder(dir string) (string, error) {
	if dir != "" {
		return dir, nil
	}
	home, err := keyfile.Home()
	if err != nil {
		return "", fmt.Errorf("there is no default data folder (%w): set --data", err)
	}
	return filepath.Join(home, "data"), nil
}

// complete fills in the root key and checks the whole, before anything is opened.
func (c *Config) complete(log *slog.Logger) error {
	if c.Store != dynamoStore && c.DynamoDBEndpoint != "" {
		return errors.New("--dynamodb-endpoint needs --store dynamodb")
	}
	if c.AccessKeyID == "" && c.AccessKeySecret == "" {
		key, created, err := keyfile.Ensure(c.KeyFile)
		if err != nil {
			return err
		}
		c.AccessKeyID, c.AccessKeySecret = app.Word(key.ID), app.Secret(key.Secret)
		message := "using the saved root key"
		if created {
			message = "made a root key"
		}
		log.Info(message, "id", key.ID, "file", key.Path)
	}
	return c.Check()
}

// tlsConfig returns nil if TLS is off.
func (c *Config) tlsConfig(log *slog.Logger) (*tls.Config, error) {
	if c.TLSCert == "" && c.TLSKey == "" {
		return nil, nil
	}
	if c.TLSCert == "" || c.TLSKey == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	pair := &keyPair{certFile: c.TLSCert, keyFile: c.TLSKey, log: log}
	if err := pair.refresh(); err != nil {
		return nil, fmt.Errorf("load --tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: pair.certificate}, nil
}
