package topology_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/cli/topology"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func TestApplyLeavesAloneWhatChangedSinceItsPlan(t *testing.T) {
	t.Parallel()
	for action, text := range map[topology.Action]string{
		topology.Create: "queues: {q: }", topology.Update: "queues: {q: {maxBytes: 2000}}", topology.Delete: "topics: {t: }",
	} {
		f, ctx := serve(t), t.Context()
		queue := f.api.Queue("q")
		if action != topology.Create {
			_, err := queue.Create(ctx, wire.QueueSettings{})
			require.NoError(t, err)
		}
		file, err := topology.Parse("file", strings.NewReader(text), func(string) string { return "" })
		require.NoError(t, err)
		plan, err := file.Plan(ctx, f.api, topology.Options{Prune: true})
		require.NoError(t, err)
		require.Equal(t, 1, plan.Count(action))

		theirs, _, err := queue.Put(ctx, wire.QueueSettings{MaxReceiveCount: new(7)})
		require.NoError(t, err)
		require.ErrorContains(t, plan.Apply(ctx, f.api, func(topology.Applied) {}), string(action)+" the queue q: someone else has changed it")
		now, err := queue.Get(ctx)
		require.NoError(t, err)
		assert.Equal(t, theirs.QueueSettings, now.QueueSettings)
	}
}
