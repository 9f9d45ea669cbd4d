package event

import (
	"context"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

// diskGap is how often the disk is measured. That is one system call, and reads nothing from the store.
const diskGap = 10 * time.Second

// WatchDisk tells the root account when the store's disk, if it has one, runs low, until stop is called.
func (e *Events) WatchDisk(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	if e.config.Inspector.Disk != nil {
		watching.Go(func() { e.watchDisk(ctx) })
	}
	return func() {
		cancel()
		watching.Wait()
	}
}

func (e *Events) watchDisk(ctx context.Context) {
	var known, wasLow bool
	for ticks := time.Tick(diskGap); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		disk, err := e.config.Inspector.Disk()
		cause, low := inspect.DiskTrouble(disk)
		// Compactions make free space come and go, so an incident ends only well above where it began.
		disk.Free -= disk.Free / 5
		_, nearlyLow := inspect.DiskTrouble(disk)
		if err == nil && low == nearlyLow && (!known || low != wasLow) {
			known, wasLow = e.noteDisk(ctx, low, cause), low
		}
	}
}

// noteDisk opens or ends the incident, and reports whether that was stored.
func (e *Events) noteDisk(ctx context.Context, low bool, cause string) bool {
	account := e.config.RootAccount
	w, err := e.watches.Update(ctx, "", watchName(account, model.Ref{}), func(w *watch) (*watch, error) {
		if w == nil {
			w = &watch{Account: account}
		}
		if w.set(model.DiskLow, low) {
			w.Pending = append(w.Pending, e.newEvent(ctx, account, model.DiskLow, model.Ref{}, cause))
		}
		return w.orNil(), nil
	})
	if err == nil && w != nil && len(w.Pending) > 0 {
		err = e.dir.Agenda.Wake(ctx, task)
	}
	if err != nil && ctx.Err() == nil {
		e.dir.Log.ErrorContext(ctx, "cannot record how full the disk is", "error", err)
	}
	return err == nil
}
