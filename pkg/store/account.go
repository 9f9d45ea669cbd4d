package store

import "context"

type accountKey struct{}

// ForAccount says on whose behalf a context appends. A store that cannot keep up refuses the
// accounts that send most, and goes on serving the others.
func ForAccount(ctx context.Context, account string) context.Context {
	return context.WithValue(ctx, accountKey{}, account)
}

// AccountOf returns what ForAccount was given. It is empty for background work.
func AccountOf(ctx context.Context) string {
	account, _ := ctx.Value(accountKey{}).(string)
	return account
}
