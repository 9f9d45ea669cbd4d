package jsonapi_test

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

var groupRules = scenarios{
	"GroupStartsWhereItAsks": func(s *scene) {
		topic := s.topic("")
		s.send(topic.Sender, tagged("old")...)
		between := mark().Format(time.RFC3339Nano)
		s.send(topic.Sender, tagged("recent")...)
		starts := map[string][]string{wire.Latest: {"new"}, between: {"recent", "new"}, wire.Earliest: {"old", "recent", "new"}}
		groups := map[string]client.Group{}
		for start, want := range starts {
			groups[start] = s.group(topic, want[0], wire.GroupSettings{Start: &start})
		}
		s.send(topic.Sender, tagged("new")...)
		for start, want := range starts {
			s.drain(groups[start].Receiver, wire.Receive{}, want...)
		}
	},

	"LateGroupKeepsTheOrder": func(s *scene) {
		topic := s.topic("")
		s.send(topic.Sender, keyed("k", "1", "2", "3")...)
		group := s.group(topic, "g", wire.GroupSettings{Start: new(wire.Earliest)})
		s.send(topic.Sender, keyed("k", "4")...)
		assert.Equal(s, []string{"1", "2", "3", "4"}, bodies(s.consume(group.Receiver, wire.Receive{}, 4)))
		assert.False(s, must(group.Get(s.Context()))(s).Status.Filling)
	},

	"ReplayDeliversATimeRangeAgain": func(s *scene) {
		topic := s.topic("")
		group := s.group(topic, "g", wire.GroupSettings{Filter: tags("before || within || after")})
		s.send(topic.Sender, tagged("before")...)
		from := mark()
		sent := s.send(topic.Sender, tagged("within", "filtered")...)
		to := mark()
		s.send(topic.Sender, tagged("after")...)
		s.drain(group.Receiver, wire.Receive{}, "before", "within", "after")

		assert.Equal(s, 1, must(group.Replay(s.Context(), wire.Replay{From: from, To: to}))(s).Messages)
		assert.Equal(s, sent[0].ID, s.consume(group.Receiver, wire.Receive{}, 1)[0].ID)
		s.drain(group.Receiver, wire.Receive{})
	},

	"GroupDeadLettersAfterMaxAttempts": func(s *scene) {
		topic := s.topic("")
		group := s.group(topic, "g", wire.GroupSettings{MaxAttempts: new(2)})
		id := s.send(topic.Sender, tagged("poison")...)[0].ID
		exhaust := func() wire.Message {
			for attempt := 1; attempt <= 2; attempt++ {
				message := s.hold(group.Receiver, wire.Receive{}, 1)[0]
				assert.Equal(s, attempt, message.Attempt)
				s.release(group.Receiver, message)
			}
			return s.deadLetter(group.Backlog)
		}
		dead := exhaust()
		assert.Equal(s, []any{id, "g", 2}, []any{dead.ID, dead.DeadLetter.Source, dead.DeadLetter.Attempts})
		assert.EqualValues(s, 1, must(group.Get(s.Context()))(s).Status.DeadLetters.Total)

		assert.Equal(s, 1, must(group.Redrive(s.Context(), wire.Redrive{MessageIDs: []string{id}}))(s).Messages)
		assert.Equal(s, id, exhaust().ID)
		s.send(topic.Sender, tagged("healthy")...)
		require.NoError(s, group.Purge(s.Context(), wire.Purge{DeadLetters: true}))
		assert.Zero(s, must(group.Get(s.Context()))(s).Status.DeadLetters.Total)
		s.drain(group.Receiver, wire.Receive{}, "healthy")
	},
}
