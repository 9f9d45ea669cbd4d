package console

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/model"
)

// allField is posted by a button that acts on every message, so that a list with no tick does not.
const allField = "all"

func purgePath(ref model.Ref) string {
	if ref.Dead {
		return pathOf(ref) + "/purge-dead-letters"
	}
	return pathOf(ref) + "/purge"
}

// listOf returns the page that shows a backlog or its dead letters.
func listOf(ref model.Ref) string {
	if ref.Dead {
		return pathOf(ref) + "/dead-letters"
	}
	return pathOf(ref) + "/messages"
}

// purgeForm deletes the messages whose ids are in the query, or else all.
func purgeForm(dead bool) func(*call) (*form, error) {
	return func(c *call) (*form, error) {
		ref, ids := c.ref(), c.query[idParameter]
		s, err := c.broker.Inspector.Standing(c.Context(), c.who, ref)
		if err != nil {
			return nil, err
		}
		what, counts := "backlog", s.Backlog
		if dead {
			ref, what, counts = ref.DeadLetters(), "dead letters", s.Dead
		}
		f := &form{
			title: c.sayf("Purge the "+what+" of %s?", ref.Name), button: "Purge", danger: true, back: listOf(ref),
			intro: "This deletes " + about(counts) + plural(counts.Total(), "message") + ", and any that arrive before you confirm. It cannot be undone.",
			submit: func() (*page, error) {
				return c.goTo(pathOf(ref), "Purged the %s.", c.say(what)), c.broker.Backlogs.Purge(c.Context(), c.who, ref)
			},
		}
		if ids != nil {
			f.title, f.button = c.sayf("Delete %s from the "+what+" of %s?", plural(len(ids), "message"), ref.Name), "Delete"
			f.intro, f.detail = "This cannot be undone.", h.Ul(g.Map(ids, func(id string) g.Node { return h.Li(code(id)) }))
			f.submit = func() (*page, error) {
				results, err := c.broker.Backlogs.PurgeMessages(c.Context(), c.who, ref, ids)
				return c.reported(listOf(ref), "Deleted", results), err
			}
		}
		return f.about(ref, metaOf(&s)), nil
	}
}

// purgeTicked only leads to the question.
func purgeTicked(c *call) (*page, error) {
	ref, ids := c.ref(), c.PostForm[idParameter]
	ref.Dead = c.PostForm.Has("dead")
	if ids == nil {
		return c.nothingTicked(ref, "deleted")
	}
	return redirect(purgePath(ref) + "?" + url.Values{idParameter: ids}.Encode()), nil
}

func (c *call) nothingTicked(ref model.Ref, done string) (*page, error) {
	_, err := c.broker.Inspector.Count(c.Context(), c.who, ref) // it may be gone
	return c.goTo(listOf(ref), "Nothing was %s: tick the messages first.", c.say(done)).warning(), err
}

func redriveForm(c *call) (*form, error) {
	ref := c.ref()
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, ref)
	if err != nil {
		return nil, err
	}
	f := &form{
		title: c.sayf("Redrive "+about(s.Dead)+plural(s.Dead.Total(), "dead letter")+" of %s?", ref.Name), button: "Redrive", back: listOf(ref.DeadLetters()),
		intro:  "They go back to the backlog with their attempts reset, and so do any that die before you confirm.",
		detail: hidden(allField, "yes"), submit: func() (*page, error) { return redrive(c) },
	}
	return f.about(ref, metaOf(&s)), nil
}

func redrive(c *call) (*page, error) {
	ref, ids := c.ref(), c.PostForm[idParameter]
	switch {
	case ids != nil:
		results, err := c.broker.Backlogs.RedriveMessages(c.Context(), c.who, ref, ids)
		return c.reported(c.originOr(listOf(ref.DeadLetters())), "Redrove", results), err
	case c.PostForm.Has(allField):
		progress, err := c.broker.Backlogs.Redrive(c.Context(), c.who, ref)
		return c.progressed(pathOf(ref), "Redrove", progress), err
	default:
		return c.nothingTicked(ref.DeadLetters(), "redriven")
	}
}

func retry(c *call) (*page, error) {
	ref, ids := c.ref(), c.PostForm[idParameter]
	switch {
	case ids != nil:
		results, err := c.broker.Backlogs.RetryMessages(c.Context(), c.who, ref, ids)
		return c.reported(c.originOr(listOf(ref)), "Now retrying", results), err
	case c.PostForm.Has(allField):
		progress, err := c.broker.Backlogs.Retry(c.Context(), c.who, ref)
		return c.progressed(pathOf(ref), "Now retrying", progress), err
	default:
		return c.nothingTicked(ref, "retried")
	}
}

// counted reports how many messages an action reached. None is a warning.
func (c *call) counted(next, did string, messages int, more string) *page {
	p := c.goTo(next, "%s %s%s", c.say(did), plural(messages, "message"), c.say(more))
	if messages == 0 {
		return p.warning()
	}
	return p
}

func (c *call) progressed(next, did string, progress agenda.Progress) *page {
	if !progress.Done {
		return c.goTo(next, "%s %s so far. The rest goes on in the background.", c.say(did), plural(progress.Messages, "message"))
	}
	return c.counted(next, did, progress.Messages, ".")
}

// reported says what became of messages that were named by their ids.
func (c *call) reported(next, did string, results backlog.Results) *page {
	var problems []string
	for _, err := range results.Errs {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	if problems == nil {
		return c.counted(next, did, results.Messages, ".")
	}
	return c.counted(next, did, results.Messages, fmt.Sprintf(". Not %d: %s.", len(problems), strings.Join(problems, "; "))).warning()
}

func setPaused(paused bool) func(*call) (*page, error) {
	notice := "Resumed."
	if paused {
		notice = "Paused. Messages wait until you resume."
	}
	return func(c *call) (*page, error) {
		ref := c.ref()
		return c.goTo(pathOf(ref), "%s", notice), c.broker.Pause(c.Context(), c.who, ref.Topic, ref.Name, paused)
	}
}

func rotateForm(c *call) (*form, error) {
	ref, overlap := c.ref(), broker.DefaultSecretOverlap
	sub, err := c.broker.Subscription(c.Context(), c.who, ref.Topic, ref.Name)
	if err != nil {
		return nil, err
	}
	var seconds *int64
	return &form{
		title: "Rotate the signing secret of " + ref.Name + "?", button: "Rotate", danger: true, back: pathOf(ref),
		intro: "Pushes carry a signature for each secret during the overlap. Give the endpoint the new one before that ends.",
		// A second rotation drops the secret that the endpoint may still be using.
		subject: sub.ID.String() + sub.OldSecretUntil.Format(time.RFC3339Nano), replaced: "someone else rotated the secret",
		fields: []field{secondsField("overlap", "Overlap", "Up to a week. A day is 86400.", overlap, &seconds)},
		submit: func() (*page, error) {
			translate.SetSeconds(&overlap, seconds)
			secret, err := c.broker.RotateSecret(c.Context(), c.who, ref.Topic, ref.Name, "", overlap)
			return signingSecretPage(ref, secret), err
		},
	}, nil
}
