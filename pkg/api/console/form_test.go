package console_test

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

const hookPath = "/topics/t/subscriptions/s"

var secretIn = regexp.MustCompile(`<dt>Secret</dt><dd><code>([^<]+)`).FindStringSubmatch

func (b *browser) withHook(fields ...string) *browser {
	b.submit("/new/topic", "name", "t")
	b.submit("/new/subscription", append(fields, "topic", "t", "name", "s", "endpoint", "http://127.0.0.1:1/old")...)
	return b
}

func (b *browser) hook() *model.Subscription {
	sub, err := b.Broker.Subscription(b.Context(), root, "t", "s")
	require.NoError(b, err)
	return sub
}

// twoInstances returns one session, as it reaches each of two instances on one store.
func twoInstances(t *testing.T) (first, second *browser) {
	shared := sharedStore{embeddedtest.New(t)}
	onShared := func(config *broker.Config) { config.Store = shared }
	first, second = signedIn(t, onShared), visit(t, brokertest.NewHost(t, onShared))
	second.jar = first.jar
	return first, second
}

func TestAFormChangesOnlyWhatItsUserChanged(t *testing.T) {
	t.Parallel()
	b := signedIn(t).withHook()
	mine := b.open(hookPath + "/edit")
	b.follow(b.open(hookPath+"/edit").send("endpoint", "http://127.0.0.1:1/mended", "filter", "paid"))
	assert.Contains(t, b.follow(mine.send("maxRate", "5")), "Saved.")
	sub := b.hook()
	assert.Equal(t, []any{"http://127.0.0.1:1/mended", "paid", 5}, []any{sub.Endpoint, sub.Filter.Expression, sub.MaxRate})

	b.submit("/new/key", "id", "k", "role", "admin")
	mine = b.open("/keys/k/edit")
	b.submit("/keys/k/edit", "role", "consumer")
	b.follow(mine.send("prefix", "a-"))
	key, err := b.Broker.Keys.Get(t.Context(), root, "k")
	require.NoError(t, err)
	assert.Equal(t, []any{model.Consumer, "a-"}, []any{key.Role, key.Prefix})
}

func TestAFormSaysWhenSomeoneElseChangedTheSameSetting(t *testing.T) {
	t.Parallel()
	b := signedIn(t).withHook()
	mine, same := b.open(hookPath+"/edit"), b.open(hookPath+"/edit")
	b.submit(hookPath+"/edit", "maxRate", "9", "timeout", "7")
	assert.Contains(t, b.follow(same.send("maxRate", "9")), "Saved.", "the same change is no conflict")

	refused := mine.send("maxRate", "5", "format", "XML")
	assert.Equal(t, http.StatusConflict, refused.status)
	assert.Regexp(t, `(?s)Someone else changed .* nothing was done.*value="5".*Someone else set this to <code>9<`, refused.text())
	assert.Equal(t, model.SimplifiedFormat, b.hook().Format)

	b.follow(b.formIn(mine.path, refused).send())
	sub := b.hook()
	assert.Equal(t, []any{5, model.XMLFormat, 7 * time.Second}, []any{sub.MaxRate, sub.Format, sub.Timeout})

	mine = b.open(hookPath + "/edit")
	b.submit(hookPath+"/edit", "filter", "paid")
	assert.Equal(t, http.StatusConflict, mine.send("filterType", "SQL92").status, "a filter and its language are one setting")
}

func TestEditsThatRaceAllHold(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		first, second := twoInstances(t)
		first.submit("/new/queue", "name", "q")
		for _, delays := range [][2]string{{"1", "2"}, {"3", "4"}, {"5", "6"}} {
			forms, statuses := []*openForm{first.open("/queues/q/edit"), second.open("/queues/q/edit")}, make([]int, 2)
			var racers sync.WaitGroup
			for i, form := range forms {
				racers.Go(func() { statuses[i] = form.send("delay", delays[i]).status })
			}
			racers.Wait()
			assert.ElementsMatch(t, []int{http.StatusSeeOther, http.StatusConflict}, statuses)
		}
	})
}

func TestAFormDoesNotActOnWhatReplacedItsSubject(t *testing.T) {
	t.Parallel()
	b := signedIn(t).withHook()
	rotation, deletion := b.open(hookPath+"/rotate-secret"), b.open(hookPath+"/delete")
	b.submit(hookPath + "/rotate-secret")
	assert.Contains(t, rotation.send().text(), "Someone else rotated the secret")
	b.submit("/topics/t/delete")
	b.withHook()
	assert.Contains(t, deletion.send().text(), "was deleted and made again")
	b.hook()
}

func TestAFormPostedTwiceActsOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		first, second := twoInstances(t)
		first.withHook().submit("/new/queue", "name", "q")
		twice := func(path string, fields ...string) (form *openForm, answers [2]answer) {
			form = first.open(path)
			twin := second.formIn(path, answer{})
			for name := range form.values {
				twin.values.Set(name, form.values.Get(name))
			}
			var racers sync.WaitGroup
			for i, f := range []*openForm{form, twin} {
				racers.Go(func() { answers[i] = f.send(fields...) })
			}
			racers.Wait()
			return form, answers
		}

		form, _ := twice("/queues/q/send", "body", "one")
		assert.Contains(t, first.follow(form.send()), "acted on only once")
		assert.Len(t, first.backlog(model.QueueRef("q")), 1)
		first.follow(first.open("/queues/q/send").send("body", "one"))
		assert.Len(t, first.backlog(model.QueueRef("q")), 2, "a form that is filled in anew is no repeat")

		for _, path := range []string{hookPath + "/rotate-secret", "/new/key"} {
			form, answers := twice(path)
			secret := secretIn(answers[0].text())[1]
			assert.Equal(t, secret, secretIn(answers[1].text())[1], "whichever answer the browser keeps has the secret")
			time.Sleep(time.Minute)
			reloaded := form.send().text()
			assert.Contains(t, reloaded, "its secret was already shown")
			assert.NotContains(t, reloaded, secret)
		}

		_, answers := twice("/queues/q/delete")
		for _, deleted := range answers {
			assert.Equal(t, "/console/queues", deleted.header.Get("Location"))
		}
	})
}

func TestADoubleClickDoesNotWasteAPortalLink(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		admin := signedIn(t).withHook()
		link, _, err := admin.Broker.Portal(t.Context(), root, "t")
		require.NoError(t, err)
		path := strings.TrimPrefix(link, origin+console.Prefix)
		customer, stranger := visit(t, admin.Host), visit(t, admin.Host)
		form, rival := customer.open(path), stranger.open(path)
		form.send()
		assert.Contains(t, form.send().header.Get("Set-Cookie"), "kurir_session=")
		assert.False(t, customer.isSignedOut())
		assert.Equal(t, http.StatusNotFound, rival.send().status)
		time.Sleep(time.Minute)
		assert.Equal(t, http.StatusNotFound, form.send().status)
	})
}

func TestARefusedFormCanBeSentAgain(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	form := b.open("/new/group")
	assert.Equal(t, http.StatusNotFound, form.send("topic", "t", "name", "g").status)
	b.submit("/new/topic", "name", "t")
	assert.Contains(t, b.follow(form.send()), "Created the group g.")
}

func TestFormsSayHowToMendWhatTheyRefuse(t *testing.T) {
	t.Parallel()
	b := signedIn(t).withHook("filterType", "SQL92", "filter", "a > 1")
	b.submit(hookPath+"/edit", "filter", " ")
	assert.Zero(t, b.hook().Filter, "an empty filter passes all, in either language")
	assert.Regexp(t, `(?s)name="filter".*More settings`, b.read("/new/subscription"))
	assert.Contains(t, b.post("/new/subscription", "topic", "t", "name", "n", "endpoint", "jobs").text(), "pick its Endpoint type")
	assert.Contains(t, b.post("/new/queue", "name", "é").text(), "use A-Z, a-z, 0-9")
	assert.Contains(t, b.post("/topics/t/send", "priority", "0").text(), "The priority must be between 1 and 16")
	assert.NotRegexp(t, `>[^<]*(SIMPLIFIED|EXPONENTIAL|standard-webhooks)`, b.read(hookPath))

	b.submit("/new/queue", "name", "failed")
	b.submit("/new/queue", "name", "mail-out", "deadLetterQueue", "failed", "maxReceiveCount", "3")
	narrow := b.as(model.Caller{KeyID: "Narrow", Role: model.Admin, Prefix: "mail-"})
	assert.Contains(t, narrow.follow(narrow.open("/queues/mail-out/edit").send("delay", "1")), "Saved.")
	assert.Equal(t, http.StatusForbidden, narrow.post("/new/queue", "name", "mail-in", "deadLetterQueue", "failed", "maxReceiveCount", "3").status)
	assert.Contains(t, b.read("/keys?q=nARR"), "Narrow")
	assert.Contains(t, b.read("/keys?q=nobody"), "No key matches.")
}
