package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"

	"github.com/kurir-mq/kurir/pkg/client"
)

func temporaryName(command string) string {
	return "kurir-" + command + "-" + strings.ToLower(rand.Text()[:8])
}

// temporarily has a resource exist while use runs, and removes it even if the terminal or the
// output pipe is closed. Undo is the command that would remove it by hand.
func temporarily[S, R any](ctx context.Context, resource client.Resource[S, R], settings S, undo string, use func(context.Context) error) error {
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	lasting := context.WithoutCancel(ctx)
	if _, err := resource.Create(lasting, settings); err != nil {
		return err
	}
	err := use(ctx)
	if left := resource.Delete(lasting); left != nil && !client.IsNotFound(left) {
		err = errors.Join(err, fmt.Errorf("%w\nClean up with: kurir %s", left, undo))
	}
	return err
}
