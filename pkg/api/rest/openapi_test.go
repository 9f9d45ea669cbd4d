package rest_test

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/rest"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// TestOpenAPIDescribesEveryRoute checks the document, and each route's real traffic against it, with
// a library that had no part in writing it.
func TestOpenAPIDescribesEveryRoute(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	anonymous := d
	anonymous.secret = ""
	doc, err := openapi3.NewLoader().LoadFromData(anonymous.must("GET /openapi.json", "").Body.Bytes())
	require.NoError(t, err)
	require.NoError(t, doc.Validate(t.Context()))

	routes, described := rest.Routes(), 0
	for _, item := range doc.Paths.Map() {
		described += len(item.Operations())
	}
	assert.Len(t, routes, described)

	d.furnish()
	var published wire.SentBatch
	require.NoError(t, json.Unmarshal(d.must("POST /topics/t/messages", `{"messages":[{"body":"x","liteTopic":"l"}]}`).Body.Bytes(), &published))
	d.must("PUT /topics/t/subscriptions/s", `{"endpoint":"http://127.0.0.1:1/","filter":{"expression":"never"}}`)
	// Children are deleted before their parents, and both after everything else.
	rank := func(route rest.Route) int {
		if route.Method == http.MethodDelete {
			return 1000 - len(route.Path)
		}
		return 0
	}
	slices.SortStableFunc(routes, func(a, b rest.Route) int { return cmp.Compare(rank(a), rank(b)) })
	for _, route := range routes {
		operation := doc.Paths.Value(route.Path).GetOperation(route.Method)
		body := bodyFor(route)
		if operation.RequestBody != nil {
			request := operation.RequestBody.Value
			assert.False(t, request.Required && body == "", route.ID)
			conforms(t, route, request.Content.Get("application/json"), cmp.Or(body, "{}"))
		}

		var query []string
		for _, parameter := range operation.Parameters {
			if parameter.Value.In == "query" {
				query = append(query, parameter.Value.Name+"=")
			}
		}
		a := d.do(strings.Replace(lineFor(route), "{id}", published.Messages[0].ID, 1)+"?"+strings.Join(query, "&"), body)
		response := operation.Responses.Value(strconv.Itoa(a.Code))
		if route.ID == "stopJob" { // none is running here
			response = operation.Responses.Default()
		}
		require.NotNil(t, response, "%s answered %d: %s", route.ID, a.Code, a.Body)
		if a.Code != http.StatusNoContent {
			conforms(t, route, response.Value.Content.Get(a.Header().Get("Content-Type")), a.Body.String())
		}

		refusal := anonymous.do(lineFor(route), body)
		conforms(t, route, operation.Responses.Default().Value.Content.Get(refusal.Header().Get("Content-Type")), refusal.Body.String())
	}
}

func conforms(t *testing.T, route rest.Route, media *openapi3.MediaType, document string) {
	t.Helper()
	require.NotNil(t, media, route.ID)
	var value any
	require.NoError(t, json.Unmarshal([]byte(document), &value))
	assert.NoError(t, media.Schema.Value.VisitJSON(value), route.ID)
}
