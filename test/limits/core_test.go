package limits_test

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// request fills in a line and a body: NUMBER is the figure that is tried, and TEXT that many letters.
func request(line, body string) func(*client, int) error {
	return func(c *client, n int) error { return c.json(fill(line, n), fill(body, n)) }
}

func fill(pattern string, n int) string {
	if strings.Contains(pattern, "TEXT") {
		return strings.ReplaceAll(pattern, "TEXT", text(n))
	}
	return strings.ReplaceAll(pattern, "NUMBER", strconv.Itoa(n))
}

func several(line, body, item string) func(*client, int) error {
	return func(c *client, n int) error {
		return c.json(line, strings.Replace(body, "LIST", list(n, item, ","), 1))
	}
}

// whole sends a message, and requires that it comes back as it was.
func whole(draft func(n int) wire.Draft) func(*client, int) error {
	return func(c *client, n int) error {
		queue, sent := c.Client().Queue(c.name), draft(n)
		if _, err := queue.Send(c.t.Context(), sent); err != nil {
			return err
		}
		got, err := queue.Receive(c.t.Context(), wire.Receive{})
		require.NoError(c.t, err)
		require.Len(c.t, got.Messages, 1)
		m := got.Messages[0]
		back := wire.Draft{Body: m.Text(), Tag: m.Tag, OrderKey: m.OrderKey, Properties: m.Properties}
		require.Equal(c.t, sent, back)
		return nil
	}
}

func withProperty(body int) func(*client, int) error {
	return whole(func(n int) wire.Draft {
		return wire.Draft{Body: text(body), Properties: map[string]string{"p": text(n - 1)}}
	})
}

func creating(path, body string) func(*client, int) error {
	return func(c *client, n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = c.json(fmt.Sprint("PUT ", path, i), body)
		}
		return err
	}
}

func onLiteTopic(try func(*client, int) error) func(*client, int) error {
	return func(c *client, n int) error {
		require.NoError(c.t, c.json("PUT /topics/@-lite", `{"type":"lite"}`))
		return try(c, n)
	}
}

func padded(line, body string) func(*client, int) error {
	return func(c *client, n int) error { return c.json(line, body+strings.Repeat(" ", n-len(body))) }
}

const (
	send      = "POST /queues/@/messages"
	receive   = "POST /queues/@/receive"
	subscribe = "PUT /topics/@/subscriptions/s"
	endpoint  = `{"endpoint":"https://example.invalid/"`
)

func coreLimits() []limit {
	return []limit{
		{"Name of a queue, topic, subscription or group", request("PUT /queues/TEXT", "")},
		{"Id of a key or an account", request("PUT /keys/TEXT", "")},
		{"Name of a Lite topic", onLiteTopic(request("POST /topics/@-lite/messages", `{"messages":[{"liteTopic":"TEXT"}]}`))},
		{"`maxBytes`", request("PUT /queues/@", `{"maxBytes":NUMBER}`)},
		{"`retentionSeconds`", request("PUT /queues/@", `{"retentionSeconds":NUMBER}`)},
		{"`visibilitySeconds`", request("PUT /queues/@", `{"visibilitySeconds":NUMBER}`)},
		{"`pollingWaitSeconds`", request("PUT /queues/@", `{"pollingWaitSeconds":NUMBER}`)},
		{"`maxReceiveCount`", request("PUT /queues/@", `{"maxReceiveCount":NUMBER}`)},
		{"`maxAttempts`", request("PUT /topics/@/groups/g", `{"maxAttempts":NUMBER}`)},
		{"`liteIdleSeconds`", request("PUT /topics/@-lite", `{"type":"lite","liteIdleSeconds":NUMBER}`)},
		{"Subscriptions of a topic", creating("/topics/@/subscriptions/s", endpoint+"}")},
		{"Groups of a topic", creating("/topics/@/groups/g", "")},
		{"Lite topics of a consumer", onLiteTopic(several("POST /topics/@-lite/groups/g/receive", `{"liteTopics":[LIST]}`, `"l#"`))},
		{"Filter", func(c *client, n int) error {
			return c.json("PUT /topics/@/groups/g", `{"filter":{"type":"SQL92","expression":"a='`+text(n-4)+`'"}}`)
		}},
		{"Nesting of a filter", func(c *client, n int) error {
			return c.json("PUT /topics/@/groups/g", `{"filter":{"type":"SQL92","expression":"`+strings.Repeat("(", n)+"a=1"+strings.Repeat(")", n)+`"}}`)
		}},

		{"Body", whole(func(n int) wire.Draft { return wire.Draft{Body: text(n)} })},
		{"Body, unless `maxBytes` is set", func(c *client, n int) error {
			require.NoError(c.t, c.json("PUT /queues/@-plain", ""))
			return request("POST /queues/@-plain/messages", `{"messages":[{"body":"TEXT"}]}`)(c, n)
		}},
		{"Properties", whole(func(n int) wire.Draft {
			draft := wire.Draft{Properties: map[string]string{}}
			for i := range n {
				draft.Properties[strconv.Itoa(i)] = "v"
			}
			return draft
		})},
		{"Properties and attributes together", withProperty(3 << 20)},
		{"The same, beside a body of over 3 MiB", withProperty(3<<20 + 1)},
		{"Name of a property", whole(func(n int) wire.Draft { return wire.Draft{Properties: map[string]string{text(n): "v"}} })},
		{"Tag", whole(func(n int) wire.Draft { return wire.Draft{Tag: text(n)} })},
		{"Order key", whole(func(n int) wire.Draft { return wire.Draft{OrderKey: text(n)} })},
		{"Deduplication id", request(send, `{"messages":[{"deduplicationId":"TEXT"}]}`)},
		{"`delaySeconds`", request(send, `{"messages":[{"delaySeconds":NUMBER}]}`)},
		{"`deliverAt`", func(c *client, n int) error {
			return c.json(send, `{"messages":[{"deliverAt":"`+time.Now().UTC().AddDate(0, 0, n).Format(time.RFC3339)+`"}]}`)
		}},
		{"`priority`", request(send, `{"messages":[{"priority":NUMBER}]}`)},
		{"Body of a schedule's message", request("PUT /queues/@/schedules/s", `{"cron":"@yearly","message":{"body":"TEXT"}}`)},
		{"Its properties and attributes together", func(c *client, n int) error {
			return c.json("PUT /queues/@/schedules/s", `{"cron":"@yearly","message":{"properties":{"p":"`+text(n-1)+`"}}}`)
		}},

		{"Messages in a send", several(send, `{"messages":[LIST]}`, "{}")},
		{"Messages in a receive", request(receive, `{"max":NUMBER}`)},
		{"`waitSeconds`", func(c *client, n int) error {
			require.NoError(c.t, c.json(send, `{"messages":[{}]}`))
			return request(receive, `{"waitSeconds":NUMBER}`)(c, n)
		}},
		{"Lease of a receive or an extension", request("POST /queues/@/extend", `{"receipts":["r"],"visibilitySeconds":NUMBER}`)},
		{"Name of a consumer", onLiteTopic(request("POST /topics/@-lite/groups/g/receive", `{"consumer":"TEXT","liteTopics":["l"]}`))},
		{"Receipts in a call", several("POST /queues/@/ack", `{"receipts":[LIST]}`, `"r"`)},
		{"Message ids in a redrive, replay or retry", several("POST /queues/@/redrive", `{"messageIds":[LIST]}`, `"m#"`)},
		{"Message ids in a purge", several("POST /queues/@/purge", `{"messageIds":[LIST]}`, `"m#"`)},
		{"Receipts in a receive", several("POST /queues/@/receive", `{"ack":[LIST]}`, `"r"`)},
		{"Page", request("GET /queues?limit=NUMBER", "")},

		{"Endpoint", func(c *client, n int) error {
			const site = "https://example.invalid/"
			return c.json(subscribe, `{"endpoint":"`+site+text(n-len(site))+`"}`)
		}},
		{"Headers of a subscription", several(subscribe, endpoint+`,"headers":{LIST}}`, `"h#":"v"`)},
		{"Those headers together", func(c *client, n int) error { return c.json(subscribe, endpoint+`,"headers":{"h":"`+text(n-1)+`"}}`) }},
		{"`maxRate`", request(subscribe, endpoint+`,"maxRate":NUMBER}`)},
		{"`ratePeriodSeconds`", request(subscribe, endpoint+`,"ratePeriodSeconds":NUMBER}`)},
		{"`maxConcurrency`", request(subscribe, endpoint+`,"maxConcurrency":NUMBER}`)},
		{"Gaps in `retrySeconds`", several(subscribe, endpoint+`,"retrySeconds":[LIST]}`, "1")},
		{"`maxAttempts` of a subscription", request(subscribe, endpoint+`,"retrySeconds":[1],"maxAttempts":NUMBER}`)},
		{"`pauseAfterSeconds`", request(subscribe, endpoint+`,"pauseAfterSeconds":NUMBER}`)},
		{"`description` of a subscription", request(subscribe, endpoint+`,"description":"TEXT"}`)},
		{"`timeoutSeconds`", request(subscribe, endpoint+`,"timeoutSeconds":NUMBER}`)},
		{"Overlap of two signing secrets", func(c *client, n int) error {
			require.NoError(c.t, c.json(subscribe, endpoint+"}"))
			return request("POST /topics/@/subscriptions/s/rotate-secret", `{"overlapSeconds":NUMBER}`)(c, n)
		}},
		{"SMS template", request("PUT /sms-templates/@", `{"text":"TEXT"}`)},

		{"JSON send or publish", padded(send, `{"messages":[{}]}`)},
		{"Any other JSON request", padded("PUT /queues/@", "{}")},
		{"Nesting of JSON", func(c *client, n int) error {
			const around = 5
			return c.json(send, `{"messages":[{"attributes":{"Push":{"a":`+strings.Repeat("[", n-around)+strings.Repeat("]", n-around)+`}}}]}`)
		}},
		{"Tokens of JSON", func(c *client, n int) error {
			const around = 16
			return several(send, `{"messages":[{"attributes":{"Push":{"a":[LIST]}}}]}`, "0")(c, n-around)
		}},
	}
}
