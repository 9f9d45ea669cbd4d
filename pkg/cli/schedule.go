package cli

import (
	"context"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type scheduleCommands struct {
	Create createCommand[scheduleKind, wire.ScheduleSettings, wire.Schedule] `cmd:"" help:"Create a schedule, and show its next ticks."`
	Existing[scheduleKind, wire.ScheduleSettings, wire.Schedule]
}

type scheduleKind struct {
	Body      *string           `help:"What each tick sends. It replaces the whole message, with the flags below."`
	Tag       string            `help:"What TAG filters read."`
	Property  map[string]string `short:"p" mapsep:"none" placeholder:"NAME=VALUE" help:"What SQL92 filters read."`
	Priority  int               `placeholder:"8" help:"1 (first) to 16."`
	OrderKey  string            `placeholder:"KEY" help:"Messages with the same key leave in order."`
	LiteTopic string            `placeholder:"NAME" help:"Needed on a topic of type lite."`
}

func (f scheduleKind) addTo(settings *wire.ScheduleSettings) error {
	switch {
	case f.Body != nil && !utf8.ValidString(*f.Body):
		return usage("--body must be UTF-8 text")
	case f.Body != nil:
		settings.Message = &wire.Draft{Body: *f.Body, Tag: f.Tag, Properties: f.Property, Priority: f.Priority, OrderKey: f.OrderKey, LiteTopic: f.LiteTopic}
	case f.Tag != "" || f.Property != nil || f.Priority != 0 || f.OrderKey != "" || f.LiteTopic != "":
		return usage("the message is replaced as a whole: give --body too")
	}
	return nil
}

func (scheduleKind) resource(api *client.Client, path string) (client.Resource[wire.ScheduleSettings, wire.Schedule], error) {
	to, name, err := destination(api, path)
	if err != nil || name == "" {
		return client.Resource[wire.ScheduleSettings, wire.Schedule]{}, usage("name a schedule as queue/QUEUE/NAME or topic/TOPIC/NAME, not %.256q", path)
	}
	return to.Schedule(name), nil
}

func (scheduleKind) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Schedule, error] {
	return func(yield func(wire.Schedule, error) bool) {
		paths, err := []string{options.Prefix}, error(nil)
		if options.Prefix == "" {
			paths, err = destinations(ctx, api)
		}
		for _, path := range paths {
			var to client.Sender
			var prefix string
			if to, prefix, err = destination(api, path); err != nil {
				break
			}
			for schedule, err := range to.Schedules(client.ListOptions{Prefix: prefix}).All(ctx) {
				deletedMeanwhile := options.Prefix == "" && client.IsNotFound(err)
				if !deletedMeanwhile && !yield(schedule, err) {
					return
				}
			}
		}
		if err != nil {
			yield(wire.Schedule{}, err)
		}
	}
}

// destinations returns the path of every queue and topic.
func destinations(ctx context.Context, api *client.Client) (paths []string, err error) {
	queues, err := api.Queues(client.ListOptions{}).Collect(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := api.Topics(client.ListOptions{}).Collect(ctx)
	if err != nil {
		return nil, err
	}
	for _, queue := range queues {
		paths = append(paths, "queue/"+queue.Name)
	}
	for _, topic := range topics {
		paths = append(paths, "topic/"+topic.Name)
	}
	return paths, nil
}

func (scheduleKind) layout() layout[wire.Schedule] {
	return layout[wire.Schedule]{[]any{"SCHEDULE", "CRON", "ZONE", "LAST", "NEXT"}, func(s *wire.Schedule) []any {
		path, next := []string{"queue", s.Queue, s.Name}, any(s.Status.NextAt)
		if s.Topic != "" {
			path = []string{"topic", s.Topic, s.Name}
		}
		if *s.Paused {
			next = "paused"
		}
		return []any{strings.Join(path, "/"), s.Cron, s.TimeZone, s.Status.LastAt, next}
	}}
}

func (scheduleKind) loss() string { return "delete the schedule %s" }
