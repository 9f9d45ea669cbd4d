package console

import (
	"encoding/base64"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func sendVerb(ref model.Ref) string {
	if ref.Kind == model.TopicKind {
		return "Publish"
	}
	return "Send"
}

func sendForm(c *call) (*form, error) {
	ref := c.ref()
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, ref)
	if err != nil {
		return nil, err
	}
	var in wire.Draft
	var encoding *string
	priority, store, delay := new(model.DefaultPriority), c.broker.Publish, time.Duration(0)
	if s.Queue != nil {
		store, delay = c.broker.Send, s.Queue.Delay
	}
	f := &form{
		title: sendVerb(ref) + " to " + ref.Name, button: sendVerb(ref), back: pathOf(ref),
		fields: []field{
			{name: "body", label: "Body", rows: 8, read: into(&in.Body)},
			{name: "tag", label: "Tag", read: into(&in.Tag)},
		},
		more: []field{
			textField("encoding", "The body is", "Use base64 for bytes that are not text.", "text", &encoding, "text", "base64"),
			propertiesField(&in),
			secondsField("delay", "Delay", "", delay, &in.DelaySeconds),
			timeField("deliverAt", "Deliver at", "Holds the message until then, up to a year ahead. UTC, such as 2027-01-31 08:00.", &in.DeliverAt),
			numberField("priority", "Priority", "1 (first) to 16.", *priority, &priority),
			{name: "deduplicationId", label: "Deduplication id", hint: "A repeat within 5 minutes stores nothing new.", read: into(&in.DeduplicationID)},
		},
	}
	addKeyField(f, &in, s.Topic)
	f.about(ref, metaOf(&s))
	f.submit = func() (_ *page, err error) {
		// A draft takes 0 for a priority that was not given.
		if err := model.InRange("the priority", *priority, model.HighestPriority, model.LowestPriority); err != nil {
			return nil, err
		}
		in.Priority = *priority
		if encoding != nil {
			if in.BodyBase64, err = base64.StdEncoding.DecodeString(strings.TrimSpace(in.Body)); err != nil {
				return nil, invalid("the body is not base64: %v", err)
			}
			in.Body = ""
		}
		draft, err := translate.ReadDraft(&in, "")
		if err != nil {
			return nil, err
		}
		sent, err := store(c.Context(), c.who, ref.Name, []model.Draft{draft}, broker.AllOrNone)
		if err != nil {
			return nil, err
		}
		if sent[0].Duplicate {
			return c.goTo(pathOf(ref), "Nothing new was stored: the deduplication id belongs to message %s.", sent[0].ID).warning(), nil
		}
		if sent[0].Held && c.may(model.Consume, ref) {
			return c.goTo(withParameter(pathOf(ref)+heldList.path, idParameter, sent[0].ID), "Holding message %s.", sent[0].ID), nil
		}
		next := pathOf(ref)
		if s.Topic != nil && !s.Topic.NoHistory {
			next = messagePath(ref.Name, sent[0].ID)
		}
		return c.goTo(next, "Stored message %s.", sent[0].ID), nil
	}
	return f, nil
}

func propertiesField(draft *wire.Draft) field {
	f := pairsField("properties", "Properties", "name=value, one a line.", propertySeparator, &draft.Properties)
	f.value = pairs(draft.Properties, propertySeparator)
	return f
}

// addKeyField asks for the Lite topic where a message needs one, and otherwise offers an order key.
func addKeyField(f *form, draft *wire.Draft, topic *model.Topic) {
	if topic != nil && topic.Type == model.LiteTopic {
		f.fields = append(f.fields, field{name: "liteTopic", label: "Lite topic", value: draft.LiteTopic, required: true, read: into(&draft.LiteTopic)})
		return
	}
	f.more = append(f.more, field{
		name: "orderKey", label: "Order key", hint: "Messages with the same key leave in order.", value: draft.OrderKey, read: into(&draft.OrderKey),
	})
}
