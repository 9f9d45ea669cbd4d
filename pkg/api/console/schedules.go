package console

import (
	"net/url"
	"slices"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const tickLayout = "Mon 2 Jan 2006 15:04 MST"

func scheduleRoutes(parent string) []route {
	path := parent + "/schedules/{schedule}"
	return slices.Concat(
		get(parent+"/schedules", model.Manage, schedulesPage), get(path, model.Manage, schedulePage),
		ask(parent+"/new-schedule", model.Manage, newScheduleForm), ask(path+"/edit", model.Manage, editScheduleForm),
		post(path+"/pause", model.Manage, setSchedulePaused(true)), post(path+"/resume", model.Manage, setSchedulePaused(false)),
		ask(path+"/delete", model.Manage, deleteScheduleForm),
	)
}

func schedulesPath(to model.Ref) string { return pathOf(to) + "/schedules" }

func schedulePath(to model.Ref, name string) string {
	return schedulesPath(to) + "/" + url.PathEscape(name)
}

// schedule returns the one in the path.
func (c *call) schedule() (*model.Schedule, error) {
	return c.broker.Scheduler.Get(c.Context(), c.who, c.ref(), c.PathValue("schedule"))
}

func schedulesPage(c *call) (*page, error) {
	return resourcePage(c, func(s *inspect.Standing) (g.Node, error) {
		none := "No schedules. A schedule sends a message at each tick of a cron expression."
		wanted := broker.Page{Prefix: strings.TrimSpace(c.query.Get("prefix")), After: c.query.Get("cursor"), Limit: messagePageSize}
		if wanted.Prefix != "" {
			none = "No schedule's name starts like this."
		}
		schedules, next, err := c.broker.Scheduler.List(c.Context(), c.who, s.Ref, wanted)
		return g.Group{
			heading(searchForm(c, "prefix", "Start of the name"), button(pathOf(s.Ref)+"/new-schedule", "New schedule")),
			orEmpty(len(schedules), next, none, schedulesTable(schedules)), pager(c, next),
		}, err
	})
}

func schedulesTable(schedules []*model.Schedule) g.Node {
	type row = *model.Schedule
	return table(schedules,
		column[row]{"Name", "id", func(s row) g.Node { return link(schedulePath(s.To, s.Name), s.Name) }},
		column[row]{"Cron expression", "", func(s row) g.Node { return code(s.Cron) }},
		column[row]{"Time zone", "", func(s row) g.Node { return g.Text(s.TimeZone) }},
		column[row]{"Next tick", "", func(s row) g.Node {
			if next := translate.Schedule(s).Status.NextAt; !next.IsZero() {
				return tickTime(next)
			}
			return pausedBadge(s)
		}},
	)
}

func pausedBadge(s *model.Schedule) g.Node { return g.If(s.Paused, badge(warn, "Paused")) }

// tickTime shows a time in the zone that it has.
func tickTime(tick time.Time) g.Node {
	return g.Group{g.Text(tick.Format(tickLayout)), muted(" (" + relative(tick) + ")")}
}

func schedulePage(c *call) (*page, error) {
	s, err := c.schedule()
	if err != nil {
		return nil, err
	}
	path, status := schedulePath(s.To, s.Name), translate.Schedule(s).Status
	pause, last := actionButton(c, path+"/pause", "", "Pause"), g.Text("none yet")
	upcoming := h.Ol(h.Class("card ticks"), g.Map(status.Upcoming, func(tick time.Time) g.Node { return h.Li(tickTime(tick)) }))
	if s.Paused {
		pause, upcoming = actionButton(c, path+"/resume", "primary", "Resume"), empty("None while it is paused.")
	}
	if !status.LastAt.IsZero() {
		last = whenAndAgo(status.LastAt)
	}
	return &page{title: s.Name, content: g.Group{
		crumbs(link(schedulesPath(s.To), "Schedules"), g.Text(" of "), link(pathOf(s.To), s.To.Name)),
		heading(h.Div(h.Class("title"), h.H1(g.Text(s.Name)), pausedBadge(s)), pause, button(path+"/edit", "Edit"), riskyButton(path+"/delete", "Delete")),
		h.Dl(h.Class("card facts"), fact("Cron expression", code(s.Cron)), textFact("Time zone", s.TimeZone), fact("Last tick", last)),
		h.H2(g.Text("Next ticks")), upcoming,
		h.H2(g.Text("Message")),
		h.Div(h.Class("card message"), h.Dl(contentFacts(s.Message)), messageContent(&model.Message{Content: *s.Message}, singleBodyBytes, nil)),
	}}, nil
}

func newScheduleForm(c *call) (*form, error) {
	to, name := c.ref(), ""
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, to)
	if err != nil {
		return nil, err
	}
	f := &form{title: "New schedule of " + to.Name, button: "Create", back: schedulesPath(to), fields: []field{nameField(&name)}}
	put := addScheduleFields(c, f, &model.ScheduleSettings{TimeZone: "UTC"}, s.Topic)
	f.submit = func() (*page, error) {
		created, err := put(name, broker.Create)
		if err == nil && !created {
			err = model.Errorf(model.AlreadyExists, "the schedule %q already exists", name)
		}
		return c.goTo(schedulePath(to, name), "Created the schedule %s.", name), err
	}
	return f.about(to, metaOf(&s)), nil
}

func editScheduleForm(c *call) (*form, error) {
	s, err := c.schedule()
	if err != nil {
		return nil, err
	}
	var topic *model.Topic
	if s.To.Kind == model.TopicKind {
		if topic, err = c.broker.Topic(c.Context(), c.who, s.To.Name); err != nil {
			return nil, err
		}
	}
	f := &form{title: "Edit the schedule " + s.Name, button: "Save", back: schedulePath(s.To, s.Name), edits: true}
	put := addScheduleFields(c, f, &s.ScheduleSettings, topic)
	f.submit = func() (*page, error) {
		_, err := put(s.Name, resource.IfVersion(s.Version()))
		return c.goTo(f.back, "Saved."), err
	}
	return aboutSchedule(f, s), nil
}

func aboutSchedule(f *form, s *model.Schedule) *form {
	return f.about(model.Ref{Kind: model.ScheduleKind, Name: s.Name}, &s.Meta)
}

// addScheduleFields gives a form the fields of a schedule, and returns what stores them. The parts of
// the message that have no field stay as they are. Topic is nil for a queue.
func addScheduleFields(c *call, f *form, stored *model.ScheduleSettings, topic *model.Topic) (put func(string, broker.PutMode) (created bool, err error)) {
	now := translate.ScheduleSettings(stored)
	in, draft := wire.ScheduleSettings{Message: now.Message}, now.Message
	addSettings(f, now, &in, "paused")
	body := field{name: "body", label: "Body", rows: 6, value: draft.Body, read: func(typed string) error {
		draft.Body, draft.BodyBase64 = typed, nil
		return nil
	}}
	if len(draft.BodyBase64) > 0 {
		body.hint = "The body is not text, and stays unless you type another."
	}
	f.fields = append(f.fields, body, field{name: "tag", label: "Tag", value: draft.Tag, read: into(&draft.Tag)})
	f.more = append(f.more, propertiesField(draft))
	addKeyField(f, draft, topic)
	return func(name string, mode broker.PutMode) (bool, error) {
		edit, err := translate.EditSchedule(&in)
		if err != nil {
			return false, err
		}
		_, created, err := c.broker.Scheduler.Put(c.Context(), c.who, c.ref(), name, mode, edit)
		return created, err
	}
}

func setSchedulePaused(paused bool) func(*call) (*page, error) {
	notice := "Resumed."
	if paused {
		notice = "Paused. Nothing is sent for the ticks that pass until you resume."
	}
	return func(c *call) (*page, error) {
		to, name := c.ref(), c.PathValue("schedule")
		_, _, err := c.broker.Scheduler.Put(c.Context(), c.who, to, name, broker.Update, func(s *model.ScheduleSettings) { s.Paused = paused })
		return c.goTo(schedulePath(to, name), "%s", notice), err
	}
}

func deleteScheduleForm(c *call) (*form, error) {
	s, err := c.schedule()
	if err != nil {
		return nil, err
	}
	return aboutSchedule(&form{
		title: "Delete the schedule " + s.Name + "?", intro: "What it has sent stays.", button: "Delete", danger: true, back: schedulePath(s.To, s.Name),
		submit: func() (*page, error) {
			return c.goTo(schedulesPath(s.To), "Deleted the schedule %s.", s.Name), c.broker.Scheduler.Delete(c.Context(), c.who, s.To, s.Name)
		},
	}, s), nil
}
