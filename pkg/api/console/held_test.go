package console_test

import (
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// linkTo returns where a page's first link to an action leads.
func linkTo(t *testing.T, page, action string) string {
	t.Helper()
	found := regexp.MustCompile(`href="/console([^"]+/` + action + `\?[^"]+)"`).FindStringSubmatch(page)
	require.NotNil(t, found, page)
	return html.UnescapeString(found[1])
}

func TestAHeldMessageIsListedAndCancelled(t *testing.T) {
	b := signedIn(t)
	b.submit("/new/topic", "name", "news")
	b.submit("/new/queue", "name", "jobs")
	b.submit("/new/subscription", "topic", "news", "name", "s", "endpoint", "jobs", "type", "queue")
	for _, to := range []string{"/queues/jobs", "/topics/news"} {
		assert.Contains(t, b.post(to+"/send", "deliverAt", "2999-01-01").text(), "365 days")
		assert.Contains(t, b.submit(to+"/send", "body", "<b>renew", "deliverAt", time.Now().UTC().AddDate(0, 1, 0).Format(time.DateOnly)), "Holding")
		page := b.get(to + "/held").body
		require.Contains(t, page, "&lt;b&gt;renew")
		cancel := linkTo(t, page, "cancel")
		assert.Contains(t, b.read(cancel), "never be delivered")
		assert.Contains(t, b.submit(cancel), "No message is held")
		b.get(cancel)
		assert.Contains(t, b.post(cancel, "again", "").text(), "cancelled before")
		if to == "/topics/news" {
			story := b.read(to + "/messages/" + regexp.MustCompile(`id=(\w+)`).FindStringSubmatch(cancel)[1])
			assert.Contains(t, story, "never published")
			assert.Contains(t, story, "Discarded")
		}
	}
	assert.Empty(t, b.backlog(model.QueueRef("jobs")))
}

func TestOpenTransactionsAreCommittedAndRolledBack(t *testing.T) {
	b := signedIn(t)
	b.submit("/new/topic", "name", "news")
	b.submit("/new/group", "topic", "news", "name", "team")
	_, err := b.Broker.Prepare(t.Context(), root, "news", []model.Draft{{ID: `"><b>&`}, {}}, time.Hour)
	require.NoError(t, err)
	page := b.get("/topics/news/transactions").body
	assert.NotContains(t, page+b.get(linkTo(t, page, "commit")).body, "<b>")
	b.submit(linkTo(t, page, "commit"))
	assert.Contains(t, b.post(linkTo(t, page, "roll-back")).text(), "has been committed")
	assert.Contains(t, b.submit(linkTo(t, b.get("/topics/news/transactions").body, "roll-back")), "No RocketMQ transaction")
	assert.Len(t, b.backlog(model.GroupRef("news", "team")), 1)
}

func TestAScheduleIsMadePausedAndDeleted(t *testing.T) {
	b := signedIn(t)
	b.submit("/new/queue", "name", "jobs")
	assert.Contains(t, b.post("/queues/jobs/new-schedule", "name", "s", "cron", "0 0 30 2 *").text(), "never fires")
	made := b.submit("/queues/jobs/new-schedule", "name", "s", "cron", "0 9 * * *", "timeZone", "Asia/Jakarta", "body", "<b>digest")
	assert.Equal(t, 5, strings.Count(made, "09:00 WIB"))
	assert.Contains(t, b.get("/queues/jobs/schedules/s").body, "&lt;b&gt;digest")
	assert.Contains(t, b.post("/queues/jobs/new-schedule", "name", "s", "cron", "@daily").text(), "exists")
	assert.Contains(t, b.submit("/queues/jobs/schedules/s/pause"), "None while it is paused")
	assert.Contains(t, b.read("/queues/jobs/schedules"), "Paused")
	assert.Equal(t, 5, strings.Count(b.submit("/queues/jobs/schedules/s/resume"), "09:00 WIB"))
	assert.Contains(t, b.submit("/queues/jobs/schedules/s/delete"), "No schedules")
}

func TestAnEditOfAScheduleKeepsWhatItsFormCannotShow(t *testing.T) {
	b, jobs := signedIn(t), model.QueueRef("jobs")
	b.submit("/new/queue", "name", "jobs")
	message := model.Content{
		Body: []byte{0xff, 0}, Priority: 3, OrderKey: "k", Attributes: map[string]string{"a": `{"b":1}`},
		Properties: []model.Property{{Name: "lines", Value: " one\r\ntwo"}},
	}
	stored, _, err := b.Broker.Scheduler.Put(t.Context(), root, jobs, "s", broker.Create, func(s *model.ScheduleSettings) { s.Cron, s.Message = "@daily", &message })
	require.NoError(t, err)
	b.submit("/queues/jobs/schedules/s/edit", "cron", "@weekly", "body", "")
	edited, err := b.Broker.Scheduler.Get(t.Context(), root, jobs, "s")
	require.NoError(t, err)
	assert.Equal(t, []any{"@weekly", stored.Message}, []any{edited.Cron, edited.Message})
}
