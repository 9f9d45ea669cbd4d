package console

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	maxSignInBytes = 16 << 10
	maxFormBytes   = 1 << 20
	// A form takes up to three bytes for one, and base64 four for three.
	maxSendBytes = 4*model.MaxBodyLimit + maxFormBytes
)

// Route describes one page or action.
type Route struct {
	Method string
	// Path is a pattern, such as /console/queues/{queue}/purge.
	Path string
	// Open routes need no session.
	Open bool
	// Needs is what the key must be allowed on the queue or topic in the path or, where the path
	// names none, on some. It is empty for a route that is Open or AccountWide.
	Needs model.Action
	// AccountWide routes need an admin key without a name prefix.
	AccountWide bool
}

// Routes lists the pages and actions.
func Routes() []Route {
	var list []Route
	for _, r := range routes() {
		list = append(list, r.Route)
	}
	return list
}

type route struct {
	Route
	// asks says that a GET of the same path shows the form.
	asks     bool
	maxBytes int64
	handle   func(*call) (*page, error)
}

// allows spares the user a form that the broker would refuse.
func (r *route) allows(c *call) error {
	switch {
	case r.AccountWide:
		return c.who.MayManageAccount()
	case r.Needs != "" && c.who.Role == model.Subscriber:
		return r.allowsSubscriber(c)
	case r.Needs != "":
		return c.who.May(r.Needs, cmp.Or(c.ref().Guarded(), c.who.Prefix))
	default:
		return nil
	}
}

func get(path string, needs model.Action, handle func(*call) (*page, error)) []route {
	return []route{{Route: Route{Method: http.MethodGet, Path: Prefix + path, Needs: needs}, handle: handle}}
}

func post(path string, needs model.Action, handle func(*call) (*page, error)) []route {
	return []route{{Route: Route{Method: http.MethodPost, Path: Prefix + path, Needs: needs}, handle: handle}}
}

// ask returns the routes that show a form and take it.
func ask(path string, needs model.Action, build func(*call) (*form, error)) []route {
	handle := func(c *call) (*page, error) { return serveForm(c, build) }
	return with(func(r *route) { r.asks = true }, get(path, needs, handle), post(path, needs, handle))
}

func with(edit func(*route), groups ...[]route) []route {
	all := slices.Concat(groups...)
	for i := range all {
		edit(&all[i])
	}
	return all
}

func accountWide(r *route) { r.AccountWide = true }

func routes() []route {
	const (
		queue        = "/queues/{queue}"
		topic        = "/topics/{topic}"
		subscription = topic + "/subscriptions/{subscription}"
		group        = topic + "/groups/{group}"
	)
	return slices.Concat(
		with(func(r *route) { r.Open, r.maxBytes = true, maxSignInBytes }, ask("/sign-in", "", signInForm), ask("/portal", "", portalForm)),
		post("/sign-out", model.Inspect, signOut),
		get("/", model.Inspect, overview), get("/search", model.Inspect, searchPage),
		get("/events", model.Inspect, eventsPage), with(accountWide, post("/events/test", "", testEvent)),
		get("/jobs", model.Inspect, jobsPage), post("/jobs/stop", model.Manage, stopJob),

		resourceRoutes(model.QueueKind, queue, queueForm), backlogRoutes(queue),
		resourceRoutes(model.TopicKind, topic, topicForm),
		resourceRoutes(model.SubscriptionKind, subscription, subscriptionForm), backlogRoutes(subscription),
		resourceRoutes(model.GroupKind, group, groupForm), backlogRoutes(group),

		with(func(r *route) { r.maxBytes = maxSendBytes },
			ask(queue+"/send", model.Produce, sendForm), ask(topic+"/send", model.Produce, sendForm)),
		replayRoutes(subscription), replayRoutes(group),
		heldList.routes(queue), heldList.routes(topic), halfList.routes(topic), scheduleRoutes(queue), scheduleRoutes(topic),
		post(subscription+"/retry", model.Manage, retry),
		get(topic+"/messages", model.Inspect, publishedPage), get(topic+"/messages/{message}", model.Inspect, storyPage),
		ask(topic+"/portal", model.Manage, inviteForm),
		get(subscription+"/deliveries", model.Inspect, deliveriesPage),
		get(subscription+"/attempts", model.Inspect, attemptsPage),
		post(subscription+"/pause", model.Manage, setPaused(true)),
		post(subscription+"/resume", model.Manage, setPaused(false)),
		ask(subscription+"/rotate-secret", model.Manage, rotateForm),

		with(accountWide,
			get("/keys", "", keysPage), ask("/new/key", "", keyForm),
			ask("/keys/{key}/edit", "", keyForm), ask("/keys/{key}/delete", "", revokeForm)),
	)
}

func resourceRoutes(kind model.Kind, path string, settings func(*call) (*form, error)) []route {
	return slices.Concat(
		get("/"+string(kind)+"s", model.Inspect, listPage(kind)),
		get(path, model.Inspect, statusPage),
		ask("/new/"+string(kind), model.Manage, settings),
		ask(path+"/edit", model.Manage, settings),
		ask(path+"/delete", model.Manage, deleteForm),
	)
}

func backlogRoutes(path string) []route {
	return slices.Concat(
		get(path+"/messages", model.Consume, messagesPage(false)),
		get(path+"/dead-letters", model.Consume, messagesPage(true)),
		ask(path+"/redrive", model.Manage, redriveForm),
		post(path+"/purge-ticked", model.Manage, purgeTicked),
		ask(path+"/purge", model.Manage, purgeForm(false)),
		ask(path+"/purge-dead-letters", model.Manage, purgeForm(true)),
	)
}

func replayRoutes(path string) []route {
	return slices.Concat(
		get(path+"/replay-range", model.Manage, replayRangePage),
		ask(path+"/replay", model.Manage, replayForm),
		ask(path+"/resend", model.Manage, resendForm),
	)
}

// ref returns the resource in the path. Its name is empty if there is none.
func (c *call) ref() model.Ref {
	topic := c.PathValue("topic")
	if name := c.PathValue("subscription"); name != "" {
		return model.SubscriptionRef(topic, name)
	}
	if name := c.PathValue("group"); name != "" {
		return model.GroupRef(topic, name)
	}
	if topic != "" {
		return model.TopicRef(topic)
	}
	return model.QueueRef(c.PathValue("queue"))
}

func (c *call) may(action model.Action, ref model.Ref) bool {
	return c.who.MayOn(action, ref) == nil
}

func listPath(kind model.Kind) string { return home + string(kind) + "s" }

func newPath(kind model.Kind) string { return home + "new/" + string(kind) }

func pathOf(ref model.Ref) string { return ref.ConsolePage() }

func withParameter(path, name, value string) string {
	return path + "?" + url.Values{name: {value}}.Encode()
}

// changed returns the address of this page with one parameter replaced and no other offset.
func (c *call) changed(name, value string) string {
	query := maps.Clone(c.query)
	query.Del("skip")
	if query.Set(name, value); value == "" {
		query.Del(name)
	}
	return (&url.URL{Path: c.URL.Path, RawQuery: query.Encode()}).String()
}
