package brokertest

import (
	"bytes"

	"github.com/kurir-mq/kurir/pkg/event"
	"github.com/kurir-mq/kurir/pkg/store"
)

// ArmsEvents reports whether an append puts the task for events on the agenda. The first watch of a
// backlog does that from another goroutine, once for the whole store.
func ArmsEvents(items []store.Item) bool {
	return bytes.Contains(items[0].Payload, []byte(`"kind":"`+event.TaskKind))
}
