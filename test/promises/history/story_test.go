package history_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/test/promises/history"
)

func TestStoriesAreHeldToWhatTheEndpointSaw(t *testing.T) {
	delivered, unknown := history.Said{State: "delivered", Accepted: 1}, history.Said{State: "unknown"}
	for name, test := range map[string]struct {
		pushes []event
		said   map[string]history.Said
		want   string
	}{
		"a delivery":                      {[]event{push(2).refused(), push(12)}, hook(history.Said{State: "delivered", Accepted: 1, Refused: 1}), ""},
		"a record that a fault lost":      {[]event{push(2)}, hook(unknown), ""},
		"a record lost without a fault":   {[]event{push(12)}, hook(unknown), history.WholeStory},
		"an id that is not known":         {[]event{push(2)}, nil, history.WholeStory},
		"an endpoint that is left out":    {[]event{push(2)}, map[string]history.Said{}, history.WholeStory},
		"a refusal taken for a delivery":  {[]event{push(2).refused()}, hook(delivered), history.TrueStory},
		"an attempt told before its push": {[]event{push(2).refused(), push(30).refused()}, hook(history.Said{State: "retrying", Refused: 2}), history.TrueStory},
		"a delivery without an attempt":   {[]event{push(2)}, hook(history.Said{State: "delivered"}), history.TrueStory},
		"a lost record of no push":        {nil, hook(unknown), history.TrueStory},
		"a purge that nobody made":        {[]event{push(2)}, hook(history.Said{State: "discarded"}), history.TrueStory},
	} {
		h := record(append(test.pushes, publish(1)))
		h.Places = map[string]history.Place{"hook": {Source: "topic", Endpoint: true}}
		h.FaultsEnded = time.Unix(10, 0)
		h.Stories = []history.Story{{Span: at(20, "").Span, ID: "id", At: test.said, Final: true}}
		var got string
		for _, violation := range h.CheckStories() {
			got += violation.Check
		}
		assert.Equal(t, test.want, got, name)
	}
}

func hook(said history.Said) map[string]history.Said { return map[string]history.Said{"hook": said} }
