package rest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const (
	maxRequestBytes = 1 << 20
	// maxSendBytes holds the largest body even if JSON escapes its every byte.
	maxSendBytes = 32 << 20
	maxDepth     = 32
	// maxTokens is well above a full batch, and keeps a flood of tiny values from becoming large structs.
	maxTokens = 100_000

	defaultPageSize = 100
)

var decoding = json.JoinOptions(
	json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true), jsonv1.ParseBytesWithLooseRFC4648(true))

func invalid(format string, args ...any) error {
	return model.Errorf(model.InvalidArgument, format, args...)
}

// decode reads the body as JSON, whatever its Content-Type says. An empty one leaves into as it is.
func (c *call) decode(into any, limit int64) error {
	if c.ContentLength == 0 {
		return nil
	}
	var body bytes.Buffer
	if c.ContentLength <= limit {
		body.Grow(int(min(c.ContentLength, api.BodyBuffer)) + bytes.MinRead)
		if _, err := body.ReadFrom(io.LimitReader(c.Body, limit+1)); err != nil {
			return invalid("the request's body could not be read: %v", err)
		}
	}
	if max(c.ContentLength, int64(body.Len())) > limit {
		return model.Errorf(model.TooLarge, "the request's body is over this path's limit of %d bytes", limit)
	}
	// The key may have been revoked while the body was on its way.
	if err := c.broker.Keys.Confirm(c.Context(), c.who); err != nil {
		return err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body.Bytes())
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return explainJSON(err)
	}
	hasNull, err := checkShape(text, c.Method == http.MethodPut)
	if err == nil && hasNull {
		err = checkNullBodies(text, into)
	}
	if err == nil {
		err = json.Unmarshal(text, into, decoding)
	}
	return explainJSON(err)
}

// attributeDepth is that of a schedule's attributes. What lies deeper is the sender's own JSON.
const attributeDepth = 3

// checkShape enforces the limits on a document before anything is built from it.
func checkShape(text []byte, settings bool) (hasNull bool, err error) {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	for range maxTokens {
		token, err := tokens.ReadToken()
		switch {
		case err != nil:
			return false, err
		case tokens.StackDepth() == 0 && token.Kind() == '}':
			return hasNull, nil
		case tokens.StackDepth() == 0:
			return false, invalid("the body must be a JSON object")
		case tokens.StackDepth() > maxDepth:
			return false, invalid("the JSON is nested deeper than the limit of %d levels", maxDepth)
		case token.Kind() != 'n':
		case tokens.StackDepth() > attributeDepth && settings:
		case settings:
			return false, invalid(`%.256q is null: leave it out to keep its value, or clear it with "", 0 or {}`, fieldName(tokens.StackPointer()))
		case tokens.StackDepth() == 1 && strings.EqualFold(fieldName(tokens.StackPointer()), "messageIds"):
			// A script whose search gave null must not act on everything.
			return false, invalid("messageIds is null: name some, or leave it out")
		case tokens.StackDepth() == 2 && inArray(tokens):
			return false, invalid("%.256q is null", fieldName(tokens.StackPointer()))
		default:
			hasNull = true
		}
	}
	return false, model.Errorf(model.TooLarge, "the JSON has more than the limit of %d values", maxTokens)
}

// checkNullBodies refuses a draft whose only body is null, which is a sender's missing value rather
// than an empty message. A decoded draft cannot tell the two apart, so this reads the text for itself.
func checkNullBodies(text []byte, like any) error {
	var refusal error
	inspect := json.UnmarshalFromFunc(func(from *jsontext.Decoder, _ *wire.Draft) error {
		var draft struct{ Body, BodyBase64 jsontext.Value }
		err := json.UnmarshalDecode(from, &draft, json.RejectUnknownMembers(false))
		kinds := []jsontext.Kind{draft.Body.Kind(), draft.BodyBase64.Kind()}
		if refusal == nil && slices.Contains(kinds, 'n') && !slices.Contains(kinds, '"') {
			refusal = invalid(`the body of %.256q is null: give text, or "" for an empty message`, fieldName(from.StackPointer()))
		}
		return err
	})
	// Any other fault is reported when the text is decoded for use.
	_ = json.Unmarshal(text, reflect.New(reflect.TypeOf(like).Elem()).Interface(), decoding, json.WithUnmarshalers(inspect))
	return refusal
}

func inArray(tokens *jsontext.Decoder) bool {
	kind, _ := tokens.StackIndex(tokens.StackDepth())
	return kind == '['
}

// explainJSON words a decoder's error for someone who has never seen our Go types.
func explainJSON(err error) error {
	if model.CodeOf(err) != model.Internal {
		return err
	}
	if syntax, is := errors.AsType[*jsontext.SyntacticError](err); is {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return invalid("%.256q is given twice", fieldName(syntax.JSONPointer))
		}
		return invalid("the body is not valid JSON at byte %d: %v", syntax.ByteOffset+1, syntax.Err)
	}
	wrong, is := errors.AsType[*json.SemanticError](err)
	switch {
	case !is:
		return invalid("the body is not valid JSON: %v", err)
	case errors.Is(err, json.ErrUnknownName):
		return invalid("unknown field %.256q; the fields here are: %s", fieldName(wrong.JSONPointer), listed(fieldsOf(wrong.GoType)))
	default:
		return invalid("%.256q must be %s", fieldName(wrong.JSONPointer), expected(wrong.GoType))
	}
}

func fieldName(pointer jsontext.Pointer) string {
	return strings.Join(slices.Collect(pointer.Tokens()), ".")
}

func fieldsOf(t reflect.Type) (names []string) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}

func listed(names []string) string { return cmp.Or(strings.Join(names, ", "), "none") }

func expected(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[time.Time]():
		return "an RFC 3339 time, such as 2027-01-31T08:00:00Z"
	case reflect.TypeFor[[]byte]():
		return "a string in padded standard base64"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number, without quotes, that fits in 64 bits"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}

func parseQuery(raw string, known []string) (url.Values, error) {
	if raw == "" {
		return nil, nil
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, invalid("the query is malformed: %v", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) {
			return nil, invalid("unknown query parameter %.64q; the parameters here are: %s", name, listed(known))
		}
		if len(values) > 1 {
			return nil, invalid("the query parameter %q is given twice", name)
		}
	}
	return query, nil
}

func (c *call) limit() (int, error) {
	text := c.query.Get("limit")
	if text == "" {
		return defaultPageSize, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil {
		return 0, invalid("limit must be a whole number, not %.64q", text)
	}
	return limit, model.InRange("limit", limit, 1, model.MaxPage)
}

func (c *call) messagePage() (inspect.MessagePage, error) {
	limit, err := c.limit()
	return inspect.MessagePage{Cursor: c.query.Get("cursor"), Limit: limit, MessageID: c.query.Get("messageId")}, err
}

func (c *call) wantsStatus() (bool, error) {
	if !c.query.Has("status") {
		return false, nil
	}
	wanted, err := strconv.ParseBool(cmp.Or(c.query.Get("status"), "true"))
	if err != nil {
		return false, invalid("status must be true or false, not %.64q", c.query.Get("status"))
	}
	return wanted, nil
}

// ref names the resource that the path is under.
func (c *call) ref() model.Ref {
	topic := c.PathValue("topic")
	if topic == "" {
		return model.QueueRef(c.PathValue("queue"))
	}
	if name := c.PathValue("group"); name != "" {
		return model.GroupRef(topic, name)
	}
	if name := c.PathValue("subscription"); name != "" {
		return model.SubscriptionRef(topic, name)
	}
	return model.TopicRef(topic)
}
