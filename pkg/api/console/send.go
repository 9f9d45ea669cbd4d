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
			pairsField("properties", "Properties", "name=value, one a line.", propertySeparator, &in.Properties),
			secondsField("delay", "Delay", "", delay, &in.DelaySeconds),
			numberField("priority", "Priority", "1 (first) to 16.", *priority, &priority),
			{name: "deduplicationId", label: "Deduplication id", hint: "A repeat within 5 minutes stores nothing new.", read: into(&in.DeduplicationID)},
		},
	}
	if s.Topic != nil && s.Topic.Type == model.LiteTopic {
		f.fields = append(f.fields, field{name: "liteTopic", label: "Lite topic", required: true, read: into(&in.LiteTopic)})
	} else {
		f.more = append(f.more, field{name: "orderKey", label: "Order key", hint: "Messages with the same key leave in order.", read: into(&in.OrderKey)})
	}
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
		next := pathOf(ref)
		if s.Topic != nil && !s.Topic.NoHistory {
			next = messagePath(ref.Name, sent[0].ID)
		}
		return c.goTo(next, "Stored message %s.", sent[0].ID), nil
	}
	return f, nil
}
