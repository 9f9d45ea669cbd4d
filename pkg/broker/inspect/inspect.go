// Package inspect reads what resources hold and how they are doing, and changes nothing. The doors,
// the console and the metrics all get their counts and troubles from it.
package inspect

import (
	"sync"

	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/broker/room"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
)

// Inspector answers questions about resources.
type Inspector struct {
	// Disk measures the store's disk. It is nil for a store without one.
	Disk func() (model.Disk, error)

	dir     *resource.Directory
	rooms   *room.Rooms
	groups  *group.Groups
	pusher  *push.Pusher
	history *history.History
	// longTallies holds a *tally for the lane of each long dead-letter queue that was read lately.
	longTallies sync.Map
}

// New returns an Inspector.
func New(dir *resource.Directory, rooms *room.Rooms, groups *group.Groups, pusher *push.Pusher, h *history.History) *Inspector {
	return &Inspector{dir: dir, rooms: rooms, groups: groups, pusher: pusher, history: h}
}
