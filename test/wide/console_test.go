package wide_test

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/test/target"
)

func consoleRoutes() (routes []string) {
	for _, route := range console.Routes() {
		pattern := route.Method + " " + route.Path
		if strings.HasSuffix(pattern, "/") {
			pattern += "{$}"
		}
		routes = append(routes, pattern)
	}
	return routes
}

func consoleOperations() []operation {
	const (
		queue, topic        = "/console/queues/big", "/console/topics/busy"
		subscription, group = topic + "/subscriptions/s", topic + "/groups/g"
	)
	lines := slices.Concat(
		eachKind([]string{"{published}", "{queued}", "{absent}", "order-50", "nowhere", "00009"}, "GET /console/search?q=@"),
		eachKind([]string{"queues", "topics", "subscriptions", "groups", "keys"}, "GET /console/@?q=nowhere"),
		eachKind([]string{"delivered", "waiting", "retrying", "dead", "filtered", "discarded", "unknown"}, "GET "+subscription+"/deliveries?state=@"),
		eachKind([]string{"failing", "parked", "mixed"}, "GET /console/queues/@", "GET /console/queues/@/dead-letters", "GET /console/queues/@/delete"),
		eachKind([]string{queue, topic}, "POST @/edit retention=1209600", "POST @/send body=x", "POST @/delete",
			"POST @/new-schedule name=new&cron=0+0+29+2+*&body=x", "POST @/schedules/{schedule}/edit body=y",
			"POST @/schedules/{schedule}/pause", "POST @/schedules/{schedule}/resume", "POST @/schedules/{schedule}/delete"),
		eachKind([]string{
			queue + "/cancel?receipt={queueReceipt}", topic + "/cancel?receipt={topicReceipt}",
			topic + "/commit?receipt={halfReceipt}", topic + "/roll-back?receipt={halfReceipt}",
		}, "!GET @", "POST @"),
		eachKind([]string{queue, subscription, group},
			"GET @/messages?id={absent}", "POST @/redrive all=yes", "POST @/purge", "POST @/purge-dead-letters", "POST @/purge-ticked id={published}"),
		eachKind([]string{subscription, group},
			"GET @/replay?from=2020-01-01", "POST @/replay?from=2020-01-01", "POST @/resend ids={published}", "POST @/edit filter=rare", "POST @/delete"),
		[]string{
			"GET " + topic + "?period=7d", "GET " + topic + "/messages?tag=rare", "GET " + topic + "/messages/{refused}",
			"POST /console/new/queue name=new", "POST /console/new/topic name=new", "POST /console/new/group topic=busy&name=new",
			"POST /console/new/subscription topic=busy&name=new&endpoint={receiver}/",
			"POST " + topic + "/subscriptions/s0/pause", "POST " + subscription + "/resume", "POST " + subscription + "/retry all=yes",
			"POST " + subscription + "/rotate-secret", "POST " + topic + "/portal", "!GET {link}", "POST {link}",
			"POST /console/new/key id=new", "POST /console/keys/{key}/edit role=consumer", "POST /console/keys/{key}/delete",
			"POST /console/events/test", "POST /console/jobs/stop id={job}",
			"POST " + signInPath + " " + credentials, "POST /console/sign-out",
		})
	return overHTTP("console", consoleRoutes(), lines, func(w *world, line string) func() error {
		switch {
		case strings.Contains(line, signInPath), strings.Contains(line, "{link}"):
			w.visit("GET " + signInPath)
		case w.token == "":
			w.visit("GET " + signInPath)
			w.visit("POST " + signInPath + " " + credentials)
			w.visit("GET /console/new/topic")
		}
		return w.later(w.pageRequest(line))
	})
}

const (
	signInPath  = "/console/sign-in"
	credentials = "id=" + target.KeyID + "&secret=" + target.Secret
)

var formToken = regexp.MustCompile(`name="token" value="([^"]*)"`)

func (w *world) pageRequest(line string) *http.Request {
	method, path, form := split(line)
	if method == http.MethodPost {
		form += "&token=" + url.QueryEscape(w.token)
	}
	r := w.request(method + " " + path + " " + form)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func (w *world) visit(line string) {
	page, err := w.do(w.pageRequest(line))
	require.NoError(w.b, err, line)
	if found := formToken.FindStringSubmatch(page); found != nil {
		w.token = found[1]
	}
}
