package client

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// Sender is the part of a queue or topic that takes messages.
type Sender struct{ to place }

// Send stores 1 to 100 messages, all or none, and returns a result for each. A Body may hold any
// bytes. After a failure that leaves the outcome unknown, it tries again only if each draft has a
// DeduplicationID. Concurrent calls share requests.
func (s Sender) Send(ctx context.Context, drafts ...wire.Draft) ([]wire.Sent, error) {
	drafts, repeat := slices.Clone(drafts), repeatable
	for i := range drafts {
		draft := &drafts[i]
		if len(draft.BodyBase64) == 0 && !utf8.ValidString(draft.Body) {
			draft.Body, draft.BodyBase64 = "", []byte(draft.Body)
		}
		if draft.DeduplicationID == "" {
			repeat = onlyOnce
		}
	}
	mine, err := encodePart(drafts)
	if err != nil {
		return nil, err
	}
	to, key := s.to.at("/messages"), s.to.path
	if repeat == repeatable {
		key += " repeatable"
	}
	return to.client.sends.do(ctx, operation[wire.Sent]{key: key, request: func(ctx context.Context, parts []*part) ([]wire.Sent, error) {
		sent, err := postParts[wire.SentBatch](ctx, to, "messages", parts, repeat)
		return oneEach(sent.Messages, wanted(parts), err)
	}}, mine)
}

func encodePart[T any](items []T) (*part, error) {
	array, err := encode(items)
	if err != nil {
		return nil, err
	}
	return &part{count: len(items), encoded: array[1 : len(array)-1]}, nil
}

// postParts posts the items of all parts as the array of one field.
func postParts[Out any](ctx context.Context, to place, field string, parts []*part, repeat repetition) (Out, error) {
	size := len(field) + len(`{"":[]}`)
	for _, p := range parts {
		size += len(p.encoded) + 1
	}
	body := append(make(encoded, 0, size), `{"`+field+`":[`...)
	for i, p := range parts {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, p.encoded...)
	}
	out, _, err := call[Out](ctx, to, request{method: http.MethodPost, body: append(body, "]}"...), repeat: repeat, parts: parts})
	// A refusal stores nothing, and one caller's item may be its whole cause.
	if len(parts) > 1 && statusOf(err) >= http.StatusBadRequest && !transient(err) {
		err = errAlone
	}
	return out, err
}

// Held lists the messages that wait for their DeliverAt, the soonest first.
func (s Sender) Held(options BrowseOptions) List[wire.Message] {
	return browse[wire.Message](s.to.at("/held"), options)
}

// Cancel withdraws delayed or held messages by the receipts that Send or Held returned.
func (s Sender) Cancel(ctx context.Context, receipts ...string) ([]wire.Result, error) {
	answer, err := post[wire.Results](ctx, s.to.at("/cancel"), wire.Receipts{Receipts: receipts}, repeatable)
	return oneEach(answer.Results, len(receipts), err)
}

// Receiver is the part of a queue or group that leases messages.
type Receiver struct{ from place }

// Receive leases messages. It returns none, and no error, if none came in time. It first
// acknowledges the receipts in options.Ack, as Ack would, and returns their results too.
// Concurrent calls share requests if they do not wait, and take one message or set OnePerKey.
func (r Receiver) Receive(ctx context.Context, options wire.Receive) (wire.Received, error) {
	count := cmp.Or(options.Max, 1)
	if options.WaitSeconds != 0 || count > 1 && !options.OnePerKey || len(options.Ack) > 0 ||
		options.Filter != nil || options.LiteTopics != nil || options.Consumer != "" {
		return r.receive(ctx, options)
	}
	messages, err := r.from.client.receives.do(ctx, operation[wire.Message]{
		key: r.from.path + " " + strconv.FormatInt(options.VisibilitySeconds, 10),
		request: func(ctx context.Context, parts []*part) ([]wire.Message, error) {
			// Two callers must never hold messages of one order key at once.
			received, err := r.receive(ctx, wire.Receive{
				Max: wanted(parts), VisibilitySeconds: options.VisibilitySeconds, OnePerKey: options.OnePerKey || len(parts) > 1,
			})
			return received.Messages, err
		},
		unclaimed: r.handBack,
	}, &part{count: count})
	return wire.Received{Messages: messages}, err
}

func (r Receiver) receive(ctx context.Context, options wire.Receive) (wire.Received, error) {
	received, err := post[wire.Received](ctx, r.from.at("/receive"), &options, repeatable)
	received.AckResults, err = oneEach(received.AckResults, len(options.Ack), err)
	return received, err
}

// handBack returns messages that no caller has seen. If that fails, their leases run out.
func (r Receiver) handBack(messages []wire.Message) {
	ctx, cancel := context.WithTimeout(context.Background(), finishTimeout)
	defer cancel()
	extension := wire.Extend{Untried: true}
	for i := range messages {
		extension.Receipts = append(extension.Receipts, messages[i].Receipt)
	}
	_, _ = r.Extend(ctx, extension)
}

// Ack deletes leased messages. Each result says whether its receipt worked. If a first try's answer
// was lost, the receipts that it used up come back as stale. Concurrent calls share requests.
func (r Receiver) Ack(ctx context.Context, receipts ...string) ([]wire.Result, error) {
	mine, err := encodePart(receipts)
	if err != nil {
		return nil, err
	}
	to := r.from.at("/ack")
	return to.client.acks.do(ctx, operation[wire.Result]{key: to.path, request: func(ctx context.Context, parts []*part) ([]wire.Result, error) {
		answer, err := postParts[wire.Results](ctx, to, "receipts", parts, repeatable)
		return oneEach(answer.Results, wanted(parts), err)
	}}, mine)
}

// Extend lengthens or ends leases. Each result holds the receipt that replaces the old one.
func (r Receiver) Extend(ctx context.Context, extension wire.Extend) ([]wire.Result, error) {
	answer, err := post[wire.Results](ctx, r.from.at("/extend"), &extension, repeatable)
	return oneEach(answer.Results, len(extension.Receipts), err)
}

// oneEach checks that there is a result for each item, which a 200 from another server would lack.
func oneEach[T any](results []T, asked int, err error) ([]T, error) {
	if err == nil && len(results) != asked {
		return nil, fmt.Errorf("the answer is not kurir's: it has %d results, not %d", len(results), asked)
	}
	return results, err
}
