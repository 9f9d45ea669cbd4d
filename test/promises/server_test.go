package promises_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq"
	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/test/rig/transcript"
	"github.com/kurir-mq/kurir/test/target"
)

// newLogger is for a run's servers in this process. The log's end is shown if the run fails.
func (r *run) newLogger() *slog.Logger {
	var l transcript.Buffer
	r.t.Cleanup(func() {
		if text := l.String(); r.t.Failed() {
			r.t.Logf("the servers' log ends:\n%s", text[max(0, len(text)-2<<10):])
		}
	})
	return slog.New(slog.NewTextHandler(&l, nil))
}

// serve runs kurir in this process, which lets a test choose its store and clock. Stop lets no
// request finish, and closes the store.
func (r *run) serve(s store.Store, log *slog.Logger, now func() time.Time) (_ site, stop func()) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(r.t, err)
		return listener
	}
	web, rpc := listen(), listen()
	at := site{"http://" + web.Addr().String(), rpc.Addr().String()}
	settings, err := app.SettingsFrom(map[string]string{
		"KURIR_ACCESS_KEY_ID": target.KeyID, "KURIR_ACCESS_KEY_SECRET": target.Secret, "KURIR_ACCOUNT_ID": rootAccount,
		"KURIR_ALLOW_ENDPOINTS": "127.0.0.0/8", "KURIR_PUBLIC_URL": at.url,
	})
	require.NoError(r.t, err)
	a, err := app.New(r.ctx, app.Config{Settings: settings, Store: shortPages{s}, Log: log, Metrics: metric.Discard{}, Now: now})
	require.NoError(r.t, err)
	rpcDoor, err := rocketmq.New(a.Host, nil)
	require.NoError(r.t, err)
	webDoors := &http.Server{Handler: a.Handler()}

	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = webDoors.Serve(web) })
	running.Go(func() { _ = rpcDoor.Serve(rpc) })
	running.Go(func() { a.Broker.Work(ctx, 1024, 0) })
	stop = sync.OnceFunc(func() {
		cancel()
		_ = webDoors.Close()
		rpcDoor.Shutdown(ctx)
		running.Wait()
		a.Broker.Pusher.Close()
		_ = s.Close() // it reports the disk's failure, if there was one
	})
	r.t.Cleanup(stop)
	return at, stop
}

// The pages of shortPages.
const (
	shortPage         = 2
	logTime, scanTime = 300 * time.Millisecond, 40 * time.Millisecond
)

// shortPages is a store whose pages are short and arrive late. A job on a few messages then takes
// several steps, and other calls and faults get in between them.
type shortPages struct{ store.Store }

func (s shortPages) ReadLog(ctx context.Context, now time.Time, read store.LogRead) ([]store.LogEntry, string, error) {
	defer time.Sleep(logTime)
	read.Limit = min(read.Limit, shortPage)
	return s.Store.ReadLog(ctx, now, read)
}

func (s shortPages) Scan(ctx context.Context, now time.Time, scan store.Scan) ([]store.Entry, string, error) {
	defer time.Sleep(scanTime)
	scan.Limit = min(scan.Limit, shortPage)
	return s.Store.Scan(ctx, now, scan)
}

// machine is a server on the embedded store, with a disk that can fail and lose power.
type machine struct {
	*run
	log  *slog.Logger
	disk *vfs.MemFS
	// fault, unless nil, gives the error of each change to the disk.
	fault    atomic.Pointer[func(errorfs.Op) error]
	shutDown func()
}

func (r *run) startMachine() *machine {
	m := &machine{run: r, log: r.newLogger(), disk: vfs.NewCrashableMem()}
	r.start(m.boot())
	return m
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileSyncTo
}

func (m *machine) boot() (at site) {
	s, err := embedded.Open("data", embedded.Options{Logger: m.log, FS: errorfs.Wrap(m.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		// A sync takes time, so that a cut mostly finds one under way.
		if isSync(op) {
			time.Sleep(3 * time.Millisecond)
		}
		if fault := m.fault.Load(); fault != nil && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			return (*fault)(op)
		}
		return nil
	}))})
	require.NoError(m.t, err)
	at, m.shutDown = m.serve(s, m.log, m.clocks.now)
	return at
}

func (m *machine) fail(fault func(errorfs.Op) error) { m.fault.Store(&fault) }

// cutPower stops the disk dead, and boots from what was synced and a random part of the rest.
func (m *machine) cutPower() {
	// The last syncs never end, which leaves time to answer without waiting for them.
	cut := make(chan struct{})
	m.fail(func(op errorfs.Op) error {
		if isSync(op) {
			<-cut
			return syscall.EIO
		}
		return nil
	})
	time.Sleep(time.Duration(m.random.IntN(100)) * time.Millisecond)
	m.disconnect(func() {
		m.fail(func(errorfs.Op) error { return syscall.EIO })
		close(cut)
		m.shutDown()
	})
	m.disk = m.disk.CrashClone(vfs.CrashCloneCfg{
		UnsyncedDataPercent: max(0, m.random.IntN(200)-100), RNG: rand.New(rand.NewPCG(m.random.Uint64(), 0)),
	})
	m.fault.Store(nil)
	m.connect(m.boot())
	m.tally["power cuts"]++
}
