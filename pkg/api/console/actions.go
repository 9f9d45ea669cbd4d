package console

import (
	"fmt"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/model"
)

func deleteForm(c *call) (*form, error) {
	ref := c.ref()
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, ref)
	lost := fmt.Sprintf("Its backlog (%s) and the dead letters that it keeps are deleted with it.", total(s.Backlog))
	if ref.Kind == model.TopicKind {
		lost = "Its messages, and all its subscriptions and groups with their backlogs and dead letters, are deleted with it."
	}
	return &form{
		title: "Delete the " + named(ref) + "?", intro: lost + " This cannot be undone.", button: "Delete", danger: true, back: pathOf(ref),
		submit: func() (*page, error) { return goTo(listPath(ref.Kind), "Deleted the %s.", named(ref)), c.delete(ref) },
	}, err
}

func (c *call) delete(ref model.Ref) error {
	switch ref.Kind {
	case model.QueueKind:
		return c.broker.DeleteQueue(c.Context(), c.who, ref.Name)
	case model.TopicKind:
		return c.broker.DeleteTopic(c.Context(), c.who, ref.Name)
	case model.GroupKind:
		return c.broker.Groups.Delete(c.Context(), c.who, ref.Topic, ref.Name)
	default:
		return c.broker.DeleteSubscription(c.Context(), c.who, ref.Topic, ref.Name)
	}
}

func purgeForm(dead bool) func(*call) (*form, error) {
	what := "backlog"
	if dead {
		what = "dead letters"
	}
	return func(c *call) (*form, error) {
		ref := c.ref()
		ref.Dead = dead
		counts, err := c.broker.Inspector.Count(c.Context(), c.who, ref)
		return &form{
			title: "Purge the " + what + " of " + ref.Name + "?", button: "Purge", danger: true, back: pathOf(ref),
			intro: "This deletes " + about(counts) + plural(counts.Total(), "message") + ", and any that arrive before you confirm. It cannot be undone.",
			submit: func() (*page, error) {
				return goTo(pathOf(ref), "Purged the %s.", what), c.broker.Backlogs.Purge(c.Context(), c.who, ref)
			},
		}, err
	}
}

func redrive(c *call) (*page, error) {
	chosen := c.PostForm["id"]
	if len(chosen) == 0 && !c.PostForm.Has("all") {
		return goTo(pathOf(c.ref())+"/dead-letters", "Nothing was redriven: tick the messages first."), nil
	}
	if len(chosen) > 0 {
		results, err := c.broker.Backlogs.RedriveMessages(c.Context(), c.who, c.ref(), chosen)
		return progressed(c.ref(), "Redrove", agenda.Progress{Messages: results.Messages, Done: true}), err
	}
	progress, err := c.broker.Backlogs.Redrive(c.Context(), c.who, c.ref())
	return progressed(c.ref(), "Redrove", progress), err
}

func progressed(ref model.Ref, verb string, progress agenda.Progress) *page {
	if !progress.Done {
		return goTo(pathOf(ref), "%s %s so far. The rest goes on in the background.", verb, plural(progress.Messages, "message"))
	}
	return goTo(pathOf(ref), "%s %s.", verb, plural(progress.Messages, "message"))
}

func setPaused(paused bool) func(*call) (*page, error) {
	notice := "Resumed."
	if paused {
		notice = "Paused. Messages wait until you resume."
	}
	return func(c *call) (*page, error) {
		ref := c.ref()
		return goTo(pathOf(ref), "%s", notice), c.broker.Pause(c.Context(), c.who, ref.Topic, ref.Name, paused)
	}
}

// timeField takes what a browser's date and time picker sends, as UTC.
func timeField(name, label, hint string, setting *time.Time) field {
	return field{name: name, label: label + " (UTC)", hint: hint, input: "datetime-local", read: func(typed string) (err error) {
		if *setting, err = time.Parse("2006-01-02T15:04", typed); err != nil {
			return invalid("%.64q is not a time such as 2027-01-31T08:00", typed)
		}
		return nil
	}}
}

func replayForm(c *call) (*form, error) {
	ref := c.ref()
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, ref)
	if err != nil {
		return nil, err
	}
	var replay backlog.Range
	offset := new(int64(0))
	fields := []field{
		timeField("from", "From", "It is now "+time.Now().UTC().Format("2006-01-02 15:04")+" UTC.", &replay.From),
		timeField("to", "Until", "Empty means now.", &replay.To),
	}
	if s.Topic.Type == model.LiteTopic {
		fields = append(fields,
			field{name: "liteTopic", label: "Lite topic", hint: "Replays only this one. The times may then be empty.", read: into(&replay.LiteTopic)},
			numberField("offset", "From offset", "", 0, &offset))
	}
	return &form{
		title: "Replay to " + ref.Name, button: "Replay", back: pathOf(ref), fields: fields,
		intro: "Delivers again what was published to " + ref.Topic + " and passes the filter, even if it was delivered before. " +
			"The topic keeps messages for " + exactly(s.Topic.Retention) + ".",
		submit: func() (*page, error) {
			replay.FromOffset = *offset
			progress, err := c.broker.Backlogs.Replay(c.Context(), c.who, ref, replay)
			return progressed(ref, "Replayed", progress), err
		},
	}, nil
}

func rotateForm(c *call) (*form, error) {
	ref, overlap := c.ref(), broker.DefaultSecretOverlap
	var seconds *int64
	_, err := c.broker.Subscription(c.Context(), c.who, ref.Topic, ref.Name)
	return &form{
		title: "Rotate the signing secret of " + ref.Name + "?", button: "Rotate", danger: true, back: pathOf(ref),
		intro:  "Pushes carry a signature for each secret during the overlap. Give the endpoint the new one before that ends.",
		fields: []field{secondsField("overlap", "Overlap", "Up to a week. A day is 86400.", overlap, &seconds)},
		submit: func() (*page, error) {
			translate.SetSeconds(&overlap, seconds)
			secret, err := c.broker.RotateSecret(c.Context(), c.who, ref.Topic, ref.Name, "", overlap)
			return signingSecretPage(ref, secret), err
		},
	}, err
}
