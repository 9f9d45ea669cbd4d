package catalog

import (
	"context"
	"crypto/rand"
)

// SoleRecord is the name in a scope that holds one record. Records that are written as often as
// messages each have a scope of their own, so that a shared store spreads them.
const SoleRecord = "-"

type secret struct {
	Value []byte `json:"value"`
}

// Secret returns 32 random bytes that every instance shares for one purpose, such as signing cookies.
func (c *Catalog) Secret(ctx context.Context, purpose string) ([]byte, error) {
	stored, err := c.secrets.Ensure(ctx, "", purpose, func() (*secret, error) {
		value := make([]byte, 32)
		_, err := rand.Read(value)
		return &secret{value}, err
	})
	if err != nil {
		return nil, err
	}
	return stored.Value, nil
}

// Ping reads from the store, to see that it answers.
func (c *Catalog) Ping(ctx context.Context) error {
	_, err := c.secrets.Latest(ctx, "", SoleRecord)
	return err
}
