package topology

import (
	"slices"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/model"
)

// keptKeys are settings that others give: MNS clients, subscribers, and kurir itself when it pauses a
// subscription. Each stays as it is unless the file names it.
var keptKeys = []string{"pollingWaitSeconds", "mnsPath", "publicOnly", "paused"}

// leaveAlone takes out of a resource's completed settings the kept ones that its file does not give.
func leaveAlone(r *resource, completed any) {
	for _, s := range setting.Of(completed) {
		// A schedule has the key paused too, but only its owner pauses it.
		if _, given := r.lines[s.Name]; !given && slices.Contains(keptKeys, s.Name) && r.Kind != model.ScheduleKind {
			s.Set(nil)
		}
	}
}
