package server

import (
	"net/http"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/archive"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

// backupPath streams an archive of the embedded store to the root key.
const backupPath = "/v1/backup"

func (s *Server) backupHandler(opened store.Store) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		local, ok := opened.(*embedded.Store)
		if !ok {
			s.Fail(w, r, model.Errorf(model.InvalidArgument,
				"only the embedded store is backed up while it runs: stop the servers and use kurir backup --store dynamodb, "+
					"or use DynamoDB's point-in-time recovery"))
			return
		}
		out := &download{ResponseWriter: w}
		switch err := archive.Write(out, local.Dump(r.Context(), time.Now())); {
		case err == nil:
			s.log.InfoContext(r.Context(), "sent a backup", "bytes", out.sent)
		case out.sent == 0:
			s.Fail(w, r, err)
		default:
			s.log.WarnContext(r.Context(), "a backup was cut short", "error", err)
			// The status has been sent, so the connection is broken to show that the archive is incomplete.
			panic(http.ErrAbortHandler)
		}
	})
}

// download sets its headers at the first byte, so that an error before that can have its own.
type download struct {
	http.ResponseWriter
	sent int64
}

func (d *download) Write(p []byte) (int, error) {
	if d.sent == 0 {
		d.Header().Set("Content-Type", "application/x-tar")
		d.Header().Set("Cache-Control", "no-store")
	}
	n, err := d.ResponseWriter.Write(p)
	d.sent += int64(n)
	return n, err
}
