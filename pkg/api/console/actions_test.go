package console_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestADeleteSaysWhatDependsOnIt(t *testing.T) {
	t.Parallel()
	b := signedIn(t).withHook()
	b.submit("/new/queue", "name", "failed")
	b.submit("/new/queue", "name", "jobs", "deadLetterQueue", "failed", "maxReceiveCount", "1")
	b.submit("/new/subscription", "topic", "t", "name", "feeder", "endpoint", "failed", "type", "queue")
	b.submit("/new/group", "topic", "t", "name", "readers")
	b.submit("/topics/t/send", "body", "x")

	assert.Regexp(t, `>jobs</a> keeps its dead letters here.*>feeder</a> on t delivers to it`, b.read("/queues/failed/delete"))
	assert.NotContains(t, b.read("/queues/jobs/delete"), "rely on it")
	assert.Regexp(t, `retains 1 message.*>feeder<.*>s<.*>readers</a>, with its backlog \(1\)`, b.read("/topics/t/delete"))
}

func TestReplayCountsFirstAndLeavesOutWhatStillWaits(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b, group := signedIn(t), model.GroupRef("t", "g")
		const path = "/topics/t/groups/g"
		b.submit("/new/topic", "name", "t")
		b.submit("/topics/t/send", "body", "long ago")
		time.Sleep(2 * time.Hour)
		b.submit("/topics/t/send", "body", "missed")
		time.Sleep(time.Minute)
		b.submit("/new/group", "topic", "t", "name", "g")
		b.submit("/topics/t/send", "body", "waiting")
		require.Len(t, b.backlog(group), 1)

		lastHour := path + "/replay?" + url.Values{"from": {"2000-01-01 01:01:00 UTC"}}.Encode()
		assert.Contains(t, b.read(path+"/replay-range"), lastHour+"\">Last 1\u00a0h")
		assert.Contains(t, b.read(lastHour), "Replay 1 message to g?")
		assert.Contains(t, b.follow(b.open(lastHour).send()), "Replayed 1 message.")
		assert.Len(t, b.backlog(group), 2)
		assert.Contains(t, b.read(path+"/replay?from=yesterday"), `"yesterday" is not a time`)
	})
}

func TestOneMessageIsFoundInADeepBacklogAndDeletedAlone(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	b.submit("/new/queue", "name", "q")
	var last string
	for range 30 {
		sent, err := b.Broker.Send(t.Context(), root, "q", slices.Repeat([]model.Draft{{}}, model.MaxBatch), broker.AllOrNone)
		require.NoError(t, err)
		last = sent[len(sent)-1].ID
	}
	found := b.read("/queues/q/messages?id=" + strings.ToLower(last))
	assert.Contains(t, found, last)
	assert.NotContains(t, found, ">Purge<", "a search hides what acts on all")

	assert.Regexp(t, `note warn.*Nothing was deleted`, b.submit("/queues/q/purge-ticked"))
	assert.Contains(t, b.submit("/queues/q/purge-ticked", "id", last), "Delete 1 message from the backlog of q?")
	assert.Regexp(t, `Deleted 1 message\..*2,999`, b.submit("/queues/q/purge?id="+last))
	assert.Regexp(t, `note warn.*is not here`, b.submit("/queues/q/purge?id="+last))
}
