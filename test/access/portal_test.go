package access_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/wire"
)

func TestAPortalLinkSurvivesPreviewsAndSignsInOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.furnish()
	link, found := strings.CutPrefix(decode[wire.Portal](w, w.must("POST "+topic+"/portal", "")).URL, w.server.URL)
	require.True(t, found)
	visit := func(b *browser, method, path string) outcome {
		verdict, _ := w.visit(b, method, path, url.Values{})
		return verdict
	}
	const page = "/console/topics/shop-t/subscriptions/s"
	scanner, customer := w.signIn(key{ID: "scanner"}), w.signIn(key{ID: "customer"})
	assert.Equal(t, served, visit(scanner, http.MethodHead, link))
	assert.Equal(t, served, visit(scanner, http.MethodGet, link))
	assert.Equal(t, unknownKey, visit(scanner, http.MethodGet, page))

	assert.Equal(t, served, visit(customer, http.MethodGet, link))
	assert.Equal(t, served, visit(customer, http.MethodPost, link))
	assert.Equal(t, served, visit(customer, http.MethodGet, page))
	assert.Equal(t, forbidden, visit(customer, http.MethodGet, "/console/queues/shop-q"))

	assert.Equal(t, absent, visit(scanner, http.MethodPost, link))
	assert.Equal(t, unknownKey, visit(scanner, http.MethodGet, page))
}
