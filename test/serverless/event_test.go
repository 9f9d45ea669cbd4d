package serverless_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

func TestAnEventReachesAlarmEmailThoughNobodyHasSubscribed(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{Parameters: map[string]string{"AlarmEmail": "ops@example.com"}})
	gone := newEndpoint(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
	topic := c.topic()
	c.put(topic+"/subscriptions/s", object{"endpoint": gone.URL})
	c.send(topic, "m")
	eventually(t, func() bool { return len(stack.Notifications()) > 0 }, "the alarm")
	mails := stack.Notifications()
	require.Len(t, mails, 1)
	assert.Equal(t, stack.Template.Outputs["AlarmTopicArn"], mails[0].To)
	assert.Contains(t, mails[0].Message, "The subscription t/s was paused")
	assert.Contains(t, mails[0].Message, stack.URL+"/console/topics/t/subscriptions/s")
	eventually(t, stack.Idle, "push to end")
	assert.Contains(t, string(stack.Logs()), `"events":1`)
}

func TestAWatchedQueueKeepsNoFunctionRunning(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{})
	c.put(queue, object{})
	c.send(queue, "unread")
	eventually(t, stack.Idle, "the watch to be stored")
	require.NoError(t, stack.Tick()) // a function's first call is not typical
	stack.ResetUsage()
	require.NoError(t, stack.Tick())
	require.True(t, stack.Idle())
	assert.Zero(t, stack.Push.Usage().Invocations)
	assert.Zero(t, stack.DB.Usage().WriteUnits)
}
