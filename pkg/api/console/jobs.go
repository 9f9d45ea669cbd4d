package console

import (
	"slices"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

const jobsPath = home + "jobs"

func jobsPage(c *call) (*page, error) {
	jobs, next, err := c.broker.Jobs.List(c.Context(), c.who, broker.Page{After: c.query.Get("cursor"), Limit: listPageSize})
	return &page{title: "Jobs", content: g.Group{
		heading(h.H1(g.Text("Jobs")), button(c.URL.RequestURI(), "Refresh")),
		orEmpty(len(jobs), next, c.say("No job is running. A replay or redrive of many messages shows here."), jobsTable(c, jobs)),
		pager(c, next),
	}}, err
}

// jobsOf shows the first running jobs of a resource, or of all if ref is zero.
func jobsOf(c *call, ref model.Ref) (g.Node, error) {
	jobs, _, err := c.broker.Jobs.List(c.Context(), c.who, broker.Page{})
	jobs = slices.DeleteFunc(jobs, func(job *agenda.Running) bool { return ref.Name != "" && job.Ref != ref })
	return g.If(len(jobs) > 0, h.Section(h.H2(g.Text("Running jobs")), jobsTable(c, jobs[:min(len(jobs), listPageSize)]))), err
}

func jobsTable(c *call, jobs []*agenda.Running) g.Node {
	type col = column[*agenda.Running]
	return table(jobs,
		col{"Job", "", func(job *agenda.Running) g.Node { return badge(busy, c.say(capital(job.Title))) }},
		col{"Resource", "", func(job *agenda.Running) g.Node { return resourceCell(c, job.Ref) }},
		col{"Started", "", func(job *agenda.Running) g.Node { return when(job.ID.Time()) }},
		col{"Progress", "", func(job *agenda.Running) g.Node {
			return g.Group{g.Text(plural(job.Messages, "message") + " so far"), h.Small(g.Text("last step " + relative(job.Updated)))}
		}},
		col{"", "number", func(job *agenda.Running) g.Node {
			return g.If(c.may(model.Manage, job.Ref), actionButton(c, jobsPath+"/stop", "risky", "Stop", idParameter, job.ID.String()))
		}},
	)
}

func stopJob(c *call) (*page, error) {
	next := c.originOr(jobsPath)
	err := c.broker.Jobs.Stop(c.Context(), c.who, c.PostForm.Get(idParameter))
	if model.CodeOf(err) == model.NotFound {
		return c.goTo(next, "That job had already ended.").warning(), nil
	}
	return c.goTo(next, "Stopped the job. What it had done stays done."), err
}
