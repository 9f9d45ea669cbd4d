package inspect

import (
	"fmt"

	"github.com/kurir-mq/kurir/pkg/model"
)

// mostLowSpace keeps a large disk from being called low while it has room for days.
const mostLowSpace = 5 << 30

// DiskTrouble reports whether a disk is running out of space, and says how much it has.
func DiskTrouble(disk model.Disk) (cause string, low bool) {
	cause = fmt.Sprintf("%d MiB are free, and sends are refused below %d MiB", disk.Free>>20, disk.Reserve>>20)
	return cause, disk.Free < max(2*disk.Reserve, min(disk.Total/10, mostLowSpace))
}

// DiskLow is DiskTrouble for the store's own disk. It is never low for a store without one, nor for a
// caller other than the root key.
func (in *Inspector) DiskLow(who model.Caller) (cause string, low bool) {
	if in.Disk == nil || !who.Root {
		return "", false
	}
	disk, err := in.Disk()
	cause, low = DiskTrouble(disk)
	return cause, low && err == nil
}
