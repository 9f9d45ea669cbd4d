package rest

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const documentPath = Prefix + "/openapi.json"

// document is built on first use, so that it costs a cold start nothing.
var document = sync.OnceValues(func() ([]byte, error) {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title: "kurir", Version: "1",
			Description: "Queues, topics, push subscriptions and consumer groups. In a PUT, an omitted field keeps its value.",
		},
		Components: &huma.Components{Schemas: schemas, SecuritySchemes: map[string]*huma.SecurityScheme{
			"accessKey": {Type: "http", Scheme: "basic", Description: "The access key's id and secret."},
		}},
		Security: []map[string][]string{{"accessKey": {}}},
	}
	for _, r := range routes() {
		doc.AddOperation(r.operation(schemas))
	}
	return json.Marshal(doc)
})

// serveDocument needs no key: the document is the same for every server.
func (d door) serveDocument(w http.ResponseWriter, r *http.Request) {
	body, err := document()
	if err != nil {
		d.fail(w, r, 0, err)
		return
	}
	write(w, http.StatusOK, jsonType, body)
}

func (r *route) operation(schemas huma.Registry) *huma.Operation {
	content := func(mediaType string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mediaType: {Schema: schemas.Schema(t, true, "")}}
	}
	op := &huma.Operation{Method: r.Method, Path: r.Path, OperationID: r.ID, Summary: r.Summary, Responses: map[string]*huma.Response{
		"default": {Description: "A failure", Content: content(problemType, reflect.TypeFor[wire.Problem]())},
	}}
	segments := strings.Split(r.Path, "/")[2:]
	op.Tags = segments[:1]
	if len(segments) > 2 && slices.Contains([]string{"subscriptions", "groups", "schedules"}, segments[2]) {
		op.Tags = segments[2:3]
	}
	for _, segment := range segments {
		if name := strings.Trim(segment, "{}"); name != segment {
			op.Parameters = append(op.Parameters, &huma.Param{Name: name, In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
		}
	}
	for _, name := range r.query {
		op.Parameters = append(op.Parameters, parameter("query", name))
	}
	for _, name := range r.headers {
		op.Parameters = append(op.Parameters, parameter("header", name))
	}
	if r.in != reflect.TypeFor[none]() {
		op.RequestBody = &huma.RequestBody{Content: content(jsonType, r.in), Required: len(schemas.Schema(r.in, false, "").Required) > 0}
	}
	for _, status := range r.successes() {
		response := &huma.Response{Description: http.StatusText(status)}
		if status != http.StatusNoContent {
			response.Content = content(jsonType, r.out)
		}
		if r.out.Implements(reflect.TypeFor[versioned]()) {
			response.Headers = map[string]*huma.Param{"ETag": {Description: "The version, for If-Match.", Schema: &huma.Schema{Type: huma.TypeString}}}
		}
		op.Responses[strconv.Itoa(status)] = response
	}
	return op
}

func (r *route) successes() []int {
	switch {
	case r.out == reflect.TypeFor[none]():
		return []int{http.StatusNoContent}
	case r.mayBeEmpty:
		return []int{http.StatusOK, http.StatusNoContent}
	case !r.creates:
		return []int{http.StatusOK}
	case r.Method == http.MethodPut:
		return []int{http.StatusOK, http.StatusCreated}
	default:
		return []int{http.StatusCreated}
	}
}

var parameterDocs = map[string]string{
	"tag":             "Only messages with this tag.",
	"from":            "Only messages published from this time on (RFC 3339).",
	"to":              "Only messages published before this time (RFC 3339).",
	"deduplicationId": "Only messages that their sender gave this deduplication id or message id.",
	"state":           "Only deliveries in this state.",
	"prefix":          "Only names that start with this.",
	"cursor":          "The nextCursor of the previous page.",
	"limit":           "The most items on the page.",
	"status":          "Add each item's status, as a GET of it shows.",
	"messageId":       "Only this message.",
	"filter":          "Only the messages that this expression passes.",
	"filterType":      "TAG, which is the default, or SQL92.",
	ifNoneMatch:       "* creates only: 412 if the resource exists. With ETags, 412 if it has one of them.",
	ifMatch:           "An ETag changes only that version: 412 for any other. * changes any: 404 if the resource does not exist.",
	model.TraceParent: "W3C trace context, for the messages that have none.",
}

func parameter(in, name string) *huma.Param {
	schema := &huma.Schema{Type: huma.TypeString}
	switch name {
	case "limit":
		schema = &huma.Schema{Type: huma.TypeInteger, Minimum: new(1.0), Maximum: new(float64(model.MaxPage)), Default: defaultPageSize}
	case "status":
		schema.Type = huma.TypeBoolean
	}
	return &huma.Param{Name: name, In: in, Description: parameterDocs[name], Schema: schema}
}
