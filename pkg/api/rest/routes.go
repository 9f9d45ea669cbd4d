package rest

import (
	"net/http"
	"reflect"
	"slices"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Route describes one operation that needs a key.
type Route struct {
	Method string
	// Path is a pattern, such as /v1/queues/{queue}/receive.
	Path string
	// ID is the operation's id in the OpenAPI document.
	ID      string
	Summary string
}

// Routes lists the operations.
func Routes() []Route {
	var list []Route
	for _, r := range routes() {
		list = append(list, r.Route)
	}
	return list
}

// none stands for the body of a request or an answer that has none.
type none struct{}

type route struct {
	Route
	query, headers []string
	// creates says that a success may be 201.
	creates bool
	// mayBeEmpty says that the handler may return a nil pointer, which is answered with 204.
	mayBeEmpty bool
	limit      int64
	in, out    reflect.Type
	handle     func(*call) (any, error)
}

func newRoute[In, Out any](method, path, id, summary string, handle func(*call, *In) (Out, error)) *route {
	r := &route{
		Route: Route{Method: method, Path: Prefix + path, ID: id, Summary: summary},
		limit: maxRequestBytes, in: reflect.TypeFor[In](), out: reflect.TypeFor[Out](),
	}
	r.handle = func(c *call) (any, error) {
		var in In
		if err := c.decode(&in, r.limit); err != nil {
			return nil, err
		}
		out, err := handle(c, &in)
		if r.mayBeEmpty && reflect.ValueOf(out).IsNil() {
			return none{}, err
		}
		return out, err
	}
	return r
}

func get[Out any](path, id, summary string, handle func(*call) (Out, error), query ...string) *route {
	r := newRoute(http.MethodGet, path, id, summary, func(c *call, _ *none) (Out, error) { return handle(c) })
	r.query = query
	return r
}

func post[In, Out any](path, id, summary string, handle func(*call, *In) (Out, error)) *route {
	return newRoute(http.MethodPost, path, id, summary, handle)
}

func remove(path, id, summary string, handle func(*call) error) *route {
	return newRoute(http.MethodDelete, path, id, summary, func(c *call, _ *none) (none, error) { return none{}, handle(c) })
}

func put[In, Out any](path, id, summary string, apply func(*call, broker.PutMode, *In) (Out, bool, error)) *route {
	r := newRoute(http.MethodPut, path, id, summary, func(c *call, in *In) (out Out, err error) {
		mode, err := c.putMode()
		if err != nil {
			return out, err
		}
		out, created, err := apply(c, mode, in)
		if mode == broker.Create && (err == nil && !created || model.CodeOf(err) == model.AlreadyExists) {
			c.status = http.StatusPreconditionFailed
			return out, model.Errorf(model.AlreadyExists, "%s already exists", c.URL.Path[len(Prefix)+1:])
		}
		if created {
			c.status = http.StatusCreated
		}
		return out, err
	})
	r.creates, r.headers = true, []string{ifNoneMatch, ifMatch}
	return r
}

const (
	queuePath        = "/queues/{queue}"
	topicPath        = "/topics/{topic}"
	subscriptionPath = topicPath + "/subscriptions/{subscription}"
	groupPath        = topicPath + "/groups/{group}"
	consumerPath     = groupPath + "/consumers/{consumer}"
	keyPath          = "/keys/{key}"
	templatePath     = "/sms-templates/{code}"
)

var (
	listQuery     = []string{"prefix", "cursor", "limit"}
	resourceQuery = []string{"prefix", "cursor", "limit", "status"}
	messageQuery  = []string{"messageId", "cursor", "limit"}
)

func routes() []*route {
	return slices.Concat(queueRoutes(), topicRoutes(), transactionRoutes(), subscriptionRoutes(), historyRoutes(), groupRoutes(), jobRoutes(), accountRoutes(), eventRoutes())
}

func queueRoutes() []*route {
	return slices.Concat([]*route{
		get("/queues", "listQueues", "List queues", listQueues, resourceQuery...),
		put(queuePath, "putQueue", "Create or change a queue", putQueue),
		get(queuePath, "getQueue", "Show a queue, with its counts", getQueue),
		remove(queuePath, "deleteQueue", "Delete a queue and its messages", deleteQueue),
	}, sendRoutes(queuePath, "Queue"), receiveRoutes(queuePath, "Queue"), backlogRoutes(queuePath, "Queue"))
}

func topicRoutes() []*route {
	return append([]*route{
		get("/topics", "listTopics", "List topics", listTopics, resourceQuery...),
		put(topicPath, "putTopic", "Create or change a topic", putTopic),
		get(topicPath, "getTopic", "Show a topic, with its counts", getTopic),
		remove(topicPath, "deleteTopic", "Delete a topic with its subscriptions and groups", deleteTopic),
		post(topicPath+"/portal", "createPortal", "Make a link that signs a customer in to the console, once", createPortal),
	}, sendRoutes(topicPath, "Topic")...)
}

func subscriptionRoutes() []*route {
	const path = subscriptionPath
	return append([]*route{
		get(topicPath+"/subscriptions", "listSubscriptions", "List a topic's subscriptions", listSubscriptions, resourceQuery...),
		put(path, "putSubscription", "Create or change a subscription", putSubscription),
		get(path, "getSubscription", "Show a subscription, with its counts, breaker and last error", getSubscription),
		remove(path, "deleteSubscription", "Delete a subscription and its messages", deleteSubscription),
		get(path+"/attempts", "listAttempts", "List failed pushes, newest first", listAttempts, messageQuery...),
		post(path+"/pause", "pauseSubscription", "Stop pushing; messages wait", setPaused(true)),
		post(path+"/resume", "resumeSubscription", "Push again", setPaused(false)),
		post(path+"/rotate-secret", "rotateSecret", "Replace the signing secret", rotateSecret),
		post(path+"/retry", "retrySubscription", "Make waiting retries due now", retry),
		post(path+"/replay", "replaySubscription", "Push logged messages again", replay),
	}, backlogRoutes(path, "Subscription")...)
}

func groupRoutes() []*route {
	return slices.Concat([]*route{
		get(topicPath+"/groups", "listGroups", "List a topic's groups", listGroups, resourceQuery...),
		put(groupPath, "putGroup", "Create or change a group", putGroup),
		get(groupPath, "getGroup", "Show a group, with its counts and filter conflicts", getGroup),
		remove(groupPath, "deleteGroup", "Delete a group's progress on a topic", deleteGroup),
		post(groupPath+"/replay", "replayGroup", "Deliver logged messages again", replay),
		newRoute(http.MethodPut, consumerPath, "putConsumer", "Replace a consumer's Lite topics", putConsumer),
		get(consumerPath, "getConsumer", "Show a consumer's Lite topics", getConsumer),
		remove(consumerPath, "deleteConsumer", "Forget a consumer, freeing its Lite topics", deleteConsumer),
	}, receiveRoutes(groupPath, "Group"), backlogRoutes(groupPath, "Group"))
}

func jobRoutes() []*route {
	return []*route{
		get("/jobs", "listJobs", "List the jobs that are running, oldest first", listJobs, "cursor", "limit"),
		remove("/jobs/{job}", "stopJob", "Stop a job; what it has done stays done", stopJob),
	}
}

func accountRoutes() []*route {
	create := post("/keys", "createKey", "Create an access key with a generated id", createKey)
	create.creates = true
	return []*route{
		get("/whoami", "whoami", "Show who the key acts as", whoami),
		get("/keys", "listKeys", "List access keys", listKeys, listQuery...),
		create,
		put(keyPath, "putKey", "Create or change an access key", putKey),
		get(keyPath, "getKey", "Show an access key", getKey),
		remove(keyPath, "deleteKey", "Revoke an access key", deleteKey),
		get("/signing", "getSigning", "Show the certificate prefix that receivers must trust", getSigning),
		post("/signing/rotate", "rotateSigningKey", "Replace the account's RSA key", rotateSigningKey),
		get("/sms-templates", "listTemplates", "List SMS templates", listTemplates, listQuery...),
		put(templatePath, "putTemplate", "Create or change an SMS template", putTemplate),
		get(templatePath, "getTemplate", "Show an SMS template", getTemplate),
		remove(templatePath, "deleteTemplate", "Delete an SMS template", deleteTemplate),
	}
}

func sendRoutes(path, kind string) []*route {
	sending := post(path+"/messages", "sendTo"+kind, "Store messages, all or none", send)
	sending.limit, sending.headers = maxSendBytes, []string{model.TraceParent}
	cancelling := post(path+"/cancel", "cancelIn"+kind, "Withdraw delayed or held messages", cancel)
	return slices.Concat([]*route{sending, cancelling}, heldRoutes(path, kind), scheduleRoutes(path, kind))
}

func receiveRoutes(path, kind string) []*route {
	return []*route{
		post(path+"/receive", "receiveFrom"+kind, "Lease messages", receive),
		post(path+"/ack", "ackIn"+kind, "Delete leased messages", ack),
		post(path+"/extend", "extendIn"+kind, "Lengthen or end leases", extend),
	}
}

func backlogRoutes(path, kind string) []*route {
	purging := post(path+"/purge", "purge"+kind, "Delete the backlog, the dead letters, or some of either by their ids", purge)
	purging.mayBeEmpty = true
	return []*route{
		get(path+"/messages", "list"+kind+"Messages", "List the backlog without leasing it", browse(false), messageQuery...),
		get(path+"/dead-letters", "list"+kind+"DeadLetters", "List the dead letters", browse(true), messageQuery...),
		post(path+"/redrive", "redrive"+kind, "Move dead letters back to the backlog", redrive),
		purging,
	}
}
