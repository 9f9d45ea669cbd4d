package client

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// Transactions lists the half messages of RocketMQ transactions that have not ended. Each one's
// receipt is for Commit, or for Cancel, which rolls it back.
func (t Topic) Transactions(options BrowseOptions) List[wire.Message] {
	return browse[wire.Message](t.place.at("/transactions"), options)
}

// Commit publishes half messages, and returns a result for each receipt.
func (t Topic) Commit(ctx context.Context, receipts ...string) ([]wire.Result, error) {
	answer, err := post[wire.Results](ctx, t.place.at("/commit"), wire.Receipts{Receipts: receipts}, repeatable)
	return oneEach(answer.Results, len(receipts), err)
}
