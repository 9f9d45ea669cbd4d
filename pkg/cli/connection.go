package cli

import (
	"errors"
	"io/fs"
	"net/http"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/keyfile"
	"github.com/kurir-mq/kurir/pkg/client"
)

var errNoKey = errors.New("an access key is needed: set KURIR_ACCESS_KEY_ID and KURIR_ACCESS_KEY_SECRET, or --key-file")

// Connection holds the flags of a command that calls a server.
type Connection struct {
	Endpoint        app.URL    `env:"KURIR_ENDPOINT" default:"http://127.0.0.1:7480" help:"The server's URL."`
	AccessKeyID     app.Word   `name:"access-key-id" env:"KURIR_ACCESS_KEY_ID" placeholder:"ID" help:"The access key's id."`
	AccessKeySecret app.Secret `env:"KURIR_ACCESS_KEY_SECRET" placeholder:"SECRET" help:"Its secret. Prefer the variable: other users can see flags."`
	KeyFile         string     `env:"KURIR_KEY_FILE" type:"path" placeholder:"FILE" help:"Holds the key unless that is given (default, for a server on this machine: ~/.kurir/root-key.env)."`
}

// connect returns a client. A nil httpClient means the default one.
func (c *Connection) connect(httpClient *http.Client) (*client.Client, error) {
	key, err := c.key()
	if err != nil {
		return nil, err
	}
	return client.New(client.Config{Endpoint: string(c.Endpoint), KeyID: key.ID, Secret: key.Secret, HTTPClient: httpClient})
}

func (c *Connection) key() (keyfile.Key, error) {
	switch {
	case c.AccessKeyID != "" && c.AccessKeySecret != "":
		return keyfile.Key{ID: string(c.AccessKeyID), Secret: string(c.AccessKeySecret)}, nil
	case c.AccessKeyID != "" || c.AccessKeySecret != "":
		return keyfile.Key{}, errNoKey
	case c.KeyFile != "":
		return keyfile.Load(c.KeyFile)
	case !c.local(): // never send this machine's root key to another
		return keyfile.Key{}, errNoKey
	}
	key, err := keyfile.Load("")
	if errors.Is(err, fs.ErrNotExist) {
		err = errNoKey
	}
	return key, err
}

func (c *Connection) local() bool { return client.IsLocal(string(c.Endpoint)) }
