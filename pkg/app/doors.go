package app

import (
	"net/http"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/api/mns"
	"github.com/kurir-mq/kurir/pkg/api/rest"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

// doors are tried in order. The last takes every path that is left.
func (a *App) doors() []Route {
	return []Route{
		{Path: rest.Prefix, Handler: rest.NewHandler(a.Host), Admits: true},
		{Path: console.Prefix, Handler: console.NewHandler(a.Host), WriteError: console.WriteError, Admits: true},
		{Path: endpoint.CertificatePath, Handler: http.HandlerFunc(a.serveCertificate)},
		{Path: "/", Handler: mns.NewHandler(a.Host), WriteError: mns.WriteError, Admits: true},
	}
}

func (a *App) serveCertificate(w http.ResponseWriter, r *http.Request) {
	certificate, err := a.Broker.Pusher.Certificate(r.Context(), strings.TrimPrefix(r.URL.Path, endpoint.CertificatePath))
	if err != nil {
		a.Fail(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "application/x-pem-file")
	w.Header().Set("Cache-Control", "public, max-age=86400") // a new key gets a new name
	_, _ = w.Write(certificate)                              //nolint:gosec // PEM that the server made, and typed as such
}
