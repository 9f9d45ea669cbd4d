package app

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/store"
)

// installation is what the first start on a store decides for all later ones.
type installation struct {
	RootAccount string `json:"rootAccount"`
}

// rootAccount returns the store's root account. Resources belong to an account, so serving another
// one would make them all seem to vanish.
func rootAccount(ctx context.Context, s store.Store, now func() time.Time, wanted string) (string, error) {
	if now == nil {
		now = time.Now
	}
	table := catalog.NewTable[installation](catalog.New(s, now), "installation")
	stored, err := table.Ensure(ctx, "", "root", func() (*installation, error) {
		return &installation{RootAccount: cmp.Or(wanted, newAccountID())}, nil
	})
	if err != nil {
		return "", fmt.Errorf("read the root account: %w", err)
	}
	if wanted != "" && wanted != stored.RootAccount {
		return "", fmt.Errorf("this store's queues and topics belong to the account %s, not %s: leave out --account-id "+
			"(KURIR_ACCOUNT_ID), or start on an empty store", stored.RootAccount, wanted)
	}
	return stored.RootAccount, nil
}

// newAccountID returns sixteen digits, the shape of an Alibaba Cloud account id.
func newAccountID() string {
	return strconv.FormatInt(1e15+rand.Int64N(1e15), 10) //nolint:gosec // the id is public
}
