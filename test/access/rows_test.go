package access_test

import (
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

// need is what an operation asks of a key.
type need int

const (
	nothing need = iota + 1 // not even a key
	anyKey
	anyAdmin
	inspect // any role, and a prefix that covers the name, as all that follow
	produce
	consume
	manage
	wholeAccount // an admin without a prefix
	rootKey
)

// rows is the matrix. It is written by hand, apart from the code that it checks.
var rows = index(map[string]map[need]string{
	"json": {
		anyKey:   "whoami listEvents getSigning listQueues listTopics listTemplates getTemplate listJobs",
		anyAdmin: "stopJob",
		inspect:  "getQueue getTopic listGroups getGroup listSubscriptions getSubscription listAttempts listPublished traceMessage listDeliveries",
		produce:  "sendToQueue cancelInQueue sendToTopic cancelInTopic commitInTopic",
		consume: `listQueueHeld listTopicHeld listTransactions
			receiveFromQueue ackInQueue extendInQueue listQueueMessages listQueueDeadLetters
			receiveFromGroup ackInGroup extendInGroup listGroupMessages listGroupDeadLetters
			putConsumer getConsumer deleteConsumer listSubscriptionMessages listSubscriptionDeadLetters`,
		manage: `listQueueSchedules putQueueSchedule getQueueSchedule deleteQueueSchedule
			listTopicSchedules putTopicSchedule getTopicSchedule deleteTopicSchedule
			putQueue deleteQueue redriveQueue purgeQueue putTopic deleteTopic createPortal readLog
			putGroup deleteGroup replayGroup redriveGroup purgeGroup putSubscription deleteSubscription
			pauseSubscription resumeSubscription rotateSecret replaySubscription retrySubscription redriveSubscription purgeSubscription`,
		wholeAccount: "testEvents listKeys createKey putKey getKey deleteKey rotateSigningKey putTemplate deleteTemplate",
	},
	"mns": {
		anyKey:  "ListQueue ListTopic GetAccountAttributes OpenService",
		inspect: "GetQueueAttributes GetTopicAttributes GetSubscriptionAttributes ListSubscriptionByTopic",
		produce: "SendMessage BatchSendMessage PublishMessage",
		consume: `ReceiveMessage BatchReceiveMessage PeekMessage BatchPeekMessage DeleteMessage BatchDeleteMessage
			ChangeMessageVisibility`,
		manage: `CreateQueue SetQueueAttributes DeleteQueue CreateTopic SetTopicAttributes DeleteTopic
			Subscribe SetSubscriptionAttributes Unsubscribe`,
		wholeAccount: "SetAccountAttributes",
	},
	"rocketmq": {
		anyKey:  "Telemetry Heartbeat NotifyClientTermination PullMessage UpdateOffset GetOffset QueryOffset",
		inspect: "QueryRoute",
		produce: "SendMessage RecallMessage EndTransaction",
		consume: "QueryAssignment ReceiveMessage AckMessage ChangeInvisibleDuration ForwardMessageToDeadLetterQueue SyncLiteSubscription",
	},
	// Q, T, S and G stand for the paths of a queue, topic, subscription and group. A form's row is for GET and POST.
	"console": {
		nothing:  "/sign-in /portal",
		anyKey:   "/ /search /events /jobs /sign-out /queues /topics /subscriptions /groups",
		anyAdmin: "/new/queue /new/topic /new/subscription /new/group /jobs/stop",
		inspect:  "Q T S G S/attempts S/deliveries T/messages T/messages/{message}",
		produce:  "Q/send T/send Q/cancel T/cancel T/commit T/roll-back",
		consume:  "Q/held T/held T/transactions Q/messages Q/dead-letters S/messages S/dead-letters G/messages G/dead-letters",
		manage: `Q/schedules Q/new-schedule Q/schedules/{schedule} Q/schedules/{schedule}/edit Q/schedules/{schedule}/delete
			Q/schedules/{schedule}/pause Q/schedules/{schedule}/resume T/schedules/{schedule}/pause T/schedules/{schedule}/resume
			T/schedules T/new-schedule T/schedules/{schedule} T/schedules/{schedule}/edit T/schedules/{schedule}/delete
			Q/edit Q/delete Q/redrive Q/purge Q/purge-dead-letters Q/purge-ticked T/edit T/delete T/portal
			S/edit S/delete S/redrive S/purge S/purge-dead-letters S/replay S/pause S/resume S/rotate-secret
			S/purge-ticked S/replay-range S/resend S/retry G/purge-ticked G/replay-range G/resend
			G/edit G/delete G/redrive G/purge G/purge-dead-letters G/replay`,
		wholeAccount: "/events/test /keys /new/key /keys/{key}/edit /keys/{key}/delete",
	},
	"host": {
		nothing: "/healthz /readyz /v1/openapi.json " + endpoint.CertificatePath,
		rootKey: "/metrics /v1/backup /debug/pprof",
	},
})

// anySubscriber is all that a subscriber may call, beside what needs no key, and ofOwnTopic what it may
// call on its topic too. Its column ignores the needs of the rows.
var (
	anySubscriber = index(map[string]map[need]string{
		"json":     {anyKey: "whoami listJobs stopJob"},
		"mns":      {anyKey: "OpenService"},
		"rocketmq": {anyKey: "Telemetry Heartbeat NotifyClientTermination PullMessage UpdateOffset GetOffset QueryOffset"},
		"console":  {anyKey: "/ /search /jobs /jobs/stop /sign-out /subscriptions /new/subscription"},
	})
	ofOwnTopic = index(map[string]map[need]string{
		"json": {manage: `getTopic listSubscriptions getSubscription listAttempts listSubscriptionMessages listSubscriptionDeadLetters
			putSubscription deleteSubscription pauseSubscription resumeSubscription rotateSecret
			replaySubscription retrySubscription redriveSubscription purgeSubscription listPublished traceMessage listDeliveries`},
		"mns": {manage: "GetTopicAttributes GetSubscriptionAttributes ListSubscriptionByTopic Subscribe SetSubscriptionAttributes Unsubscribe"},
		"console": {manage: `T T/messages T/messages/{message} S S/attempts S/deliveries S/messages S/dead-letters S/edit S/delete S/redrive S/purge S/purge-dead-letters
			S/replay S/pause S/resume S/rotate-secret S/purge-ticked S/replay-range S/resend S/retry`},
	})
)

func index(doors map[string]map[need]string) map[string]need {
	byName := map[string]need{}
	for door, needs := range doors {
		for n, names := range needs {
			for name := range strings.FieldsSeq(names) {
				byName[door+" "+name] = n
			}
		}
	}
	return byName
}

// column is a kind of caller.
type column struct {
	// key holds the settings of its key, and spoil what then happens to it.
	key   string
	spoil func(*world, *key)
	may   []need
	// only lists the operations of a subscriber.
	only []map[string]need
	// outsider says that it must neither see nor change the owner's resources, whatever it may do.
	outsider bool
}

func (c column) allows(operation string) bool {
	return rows[operation] == nothing || slices.Contains(c.may, rows[operation]) ||
		slices.ContainsFunc(c.only, func(listed map[string]need) bool { return listed[operation] != 0 })
}

var columns = map[string]column{
	"root":               {may: []need{anyKey, anyAdmin, inspect, produce, consume, manage, wholeAccount, rootKey}},
	"admin":              {key: `{"role":"admin"}`, may: []need{anyKey, anyAdmin, inspect, produce, consume, manage, wholeAccount}},
	"producer":           {key: `{"role":"producer"}`, may: []need{anyKey, inspect, produce}},
	"consumer":           {key: `{"role":"consumer"}`, may: []need{anyKey, inspect, consume}},
	"admin of the names": {key: `{"role":"admin","prefix":"shop-"}`, may: []need{anyKey, anyAdmin, inspect, produce, consume, manage}},
	"admin of others":    {key: `{"role":"admin","prefix":"elsewhere"}`, may: []need{anyKey, anyAdmin}, outsider: true},
	"another account": {
		key: `{"role":"admin","account":"other"}`, may: []need{anyKey, anyAdmin, inspect, produce, consume, manage, wholeAccount}, outsider: true,
	},
	"subscriber": {key: `{"role":"subscriber","topic":"shop-t"}`, only: []map[string]need{anySubscriber, ofOwnTopic}},
	// Its topic's name is the start of the owner's.
	"subscriber of another": {key: `{"role":"subscriber","topic":"shop"}`, only: []map[string]need{anySubscriber}, outsider: true},
	"revoked": {key: `{"role":"admin"}`, outsider: true, spoil: func(w *world, k *key) {
		w.json(*k, "GET /v1/whoami", "") // now it is in the cache
		w.signIn(*k)
		w.must("DELETE /v1/keys/"+k.ID, "")
	}},
	"wrong secret": {outsider: true, spoil: func(_ *world, k *key) { k.Secret += "x" }},
	"no key":       {outsider: true, spoil: func(_ *world, k *key) { *k = key{} }},
}
