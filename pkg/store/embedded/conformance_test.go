package embedded_test

import (
	"testing"
	"time"

	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
	"github.com/kurir-mq/kurir/pkg/store/storetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) store.Store { return embeddedtest.New(t) })
}

func TestCopies(t *testing.T) {
	t.Parallel()
	storetest.RunCopies(t, func(t *testing.T) store.Store { return embeddedtest.New(t) },
		func(t *testing.T, now time.Time, from store.Store) store.Store {
			return embeddedtest.From(t, now, from.(*embedded.Store).Dump(t.Context(), now))
		})
}
