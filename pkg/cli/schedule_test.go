package cli_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestHeldMessagesAreListedAndCancelled(t *testing.T) {
	s := serve(t)
	s.ok("queue create jobs")
	id := strings.TrimSpace(s.ok("send jobs renew --deliver-at 30d"))
	assert.Contains(t, s.ok("held list queue/jobs"), id)
	s.fails(2, "queue/NAME", "held list jobs")
	s.fails(2, "neither a time", "send jobs x --deliver-at soon")
	s.ok("held cancel queue/jobs", id)
	assert.Empty(t, s.ok("held list queue/jobs"))
	assert.Contains(t, s.feed("", "held cancel queue/jobs", id).err, "does not wait there")
}

func TestATimeMayBeTypedWithItsZoneInAnyUsualWay(t *testing.T) {
	s := serve(t)
	s.ok("queue create jobs")
	day := time.Now().AddDate(0, 1, 0).Format(time.DateOnly)
	clocks := []string{"T08:00:00+01:00", " 08:00 +01:00", "  08:00:00 +0100", "t07:00z", " 07:00 utc", " 02:00-0500"}
	for _, clock := range clocks {
		s.ok("send jobs x --deliver-at", day+clock)
	}
	assert.Equal(t, len(clocks), strings.Count(s.ok("held list queue/jobs --json"), `"visibleAt":"`+day+`T07:00:00Z"`))
	s.fails(2, "neither a time", "send jobs x --deliver-at", day+" 08:00 CET")
	s.fails(0, "2020-01-01T08:00:00Z has passed", "send jobs x --deliver-at 2020-01-01T08:00Z")
}

func TestSchedulesAreManaged(t *testing.T) {
	s := serve(t)
	s.ok("topic create news")
	made := s.ok("schedule create topic/news/daily --body digest --tag t --time-zone Asia/Jakarta --cron", "0 9 * * *")
	assert.Equal(t, 6, strings.Count(made, "T09:00:00+07:00"), made)
	assert.Contains(t, s.feed("", "schedule update topic/news/daily --cron", "0 0 30 2 *").err, "never fires")
	s.fails(2, "--body too", "schedule update topic/news/daily --tag u")
	s.fails(2, "queue/QUEUE/NAME", "schedule show news/daily")
	s.ok("schedule update topic/news/daily --paused")
	assert.Regexp(t, `topic/news/daily +0 9 \* \* \* +Asia/Jakarta +- +paused`, s.ok("schedule list"))
	s.ok("schedule delete topic/news/daily --yes")
	assert.Empty(t, s.ok("schedule list topic/news"))
}

func TestSchedulesComeBackFromAnExport(t *testing.T) {
	s := serve(t)
	s.ok("apply -f", s.file(`
queues:
  same:
    schedules:
      nightly: {cron: "0  2 * * *", message: "007"}
topics:
  same:
    schedules:
      nightly:
        cron: "@daily"
        timeZone: Europe/Rome
        paused: true
        message: {bodyBase64: /w==, Tag: t, priority: 2, properties: {n: 1}, attributes: {DirectMail: {Subject: hi}}}
`))
	assert.Contains(t, s.ok("schedule show queue/same/nightly --json"), `"message":{"body":"007"}`)
	assert.Contains(t, s.ok("schedule show topic/same/nightly --json"), `"attributes":{"DirectMail":{"Subject":"hi"}}`)
	exported := s.ok("export")
	assert.Empty(t, s.ok("apply --json -f", s.file(exported)), exported)

	assert.Contains(t, s.ok("apply -f", s.file(strings.Replace(exported, "007", "008", 1))), "~ schedule queue/same/nightly")
	refused := s.feed("", "apply -f", s.file("queues:\n  q:\n    schedules:\n      s:\n        cron: 0 0 31 4 *\n        message: x\n"))
	assert.Contains(t, refused.err, ":5: schedule queue/q/s: the cron expression")
	s.ok("apply --prune --yes -f", s.file("queues: {same: }\ntopics: {same: }"))
	assert.Empty(t, s.ok("schedule list"))
}

func TestAScheduledMessageIsReadAsTypedAndExportedAsItIs(t *testing.T) {
	s := serve(t)
	s.ok("apply -f", s.file(`
x-shared: &shared {Code: 007}
queues:
  q:
    schedules:
      s:
        cron: "@daily"
        message:
          attributes:
            DirectSMS: {<<: *shared, Receiver: +62812345, Day: 2027-01-01, Total: 1.5, List: [0812, true, "1", {1: 0x10}]}
`))
	assert.Contains(t, s.ok("schedule show queue/q/s --json"),
		`{"Code":"007","Day":"2027-01-01","List":["0812",true,"1",{"1":"0x10"}],"Receiver":"+62812345","Total":1.5}`)
	assert.Empty(t, s.ok("apply --json -f", s.file(s.ok("export"))))
	s.fails(1, "DirectSMS", "apply -f", s.file("queues: {q: {schedules: {s: {cron: '@daily', message: {attributes: {DirectSMS: &a {b: [*a]}}}}}}}"))
}

func TestAnExportQuotesYAMLsMergeKey(t *testing.T) {
	s := serve(t)
	s.ok("queue create q")
	s.ok("schedule create queue/q/s --cron @daily --body << --property <<=a")
	assert.Empty(t, s.ok("apply --json -f", s.file(s.ok("export"))))
}
