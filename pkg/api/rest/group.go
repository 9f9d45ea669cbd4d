package rest

import (
	"cmp"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func putGroup(c *call, mode broker.PutMode, in *wire.GroupSettings) (wire.Group, bool, error) {
	edit, badStart := translate.EditGroup(in)
	if err := cmp.Or(badStart, translate.CheckFilter(in.Filter, c.storedFilter)); err != nil {
		return wire.Group{}, false, err
	}
	ref := c.ref()
	group, created, err := c.broker.PutGroup(c.Context(), c.who, ref.Topic, ref.Name, mode, edit)
	if err != nil {
		return wire.Group{}, false, err
	}
	return translate.Group(group), created, nil
}

func addGroupStatus(c *call, group *model.Group, shown *wire.Group) error {
	status, err := c.statusOf(model.GroupRef(group.Topic, group.Name))
	if err != nil {
		return err
	}
	filters, err := c.broker.FilterStatus(c.Context(), c.who, group.Topic, group.Name)
	shown.Status = &wire.GroupStatus{
		Status: status, Filling: len(group.Fills) > 0, BadFilter: filters.BadFilter, BadFilterAt: filters.BadFilterAt,
		FilterConflicts: convert(filters.Rivals, func(r broker.Rival) wire.FilterConflict {
			return wire.FilterConflict{Filter: *translate.Filter(r.Filter), Since: r.Since, Last: r.Last}
		}),
	}
	return err
}

func getGroup(c *call) (*wire.Group, error) {
	ref := c.ref()
	group, err := c.broker.Group(c.Context(), c.who, ref.Topic, ref.Name)
	if err != nil {
		return nil, err
	}
	shown := translate.Group(group)
	return &shown, addGroupStatus(c, group, &shown)
}

func listGroups(c *call) (wire.Page[wire.Group], error) {
	return list(c, ofTopic(c, c.broker.Groups), translate.Group, addGroupStatus)
}

func deleteGroup(c *call) error {
	ref := c.ref()
	return c.broker.DeleteGroup(c.Context(), c.who, ref.Topic, ref.Name)
}

func putConsumer(c *call, in *wire.LiteSelection) (wire.LiteSet, error) {
	if in.LiteTopics == nil {
		return wire.LiteSet{}, invalid("liteTopics is missing; [] names none")
	}
	return showLiteSet(c.changeLiteTopics(broker.LiteChange{Action: broker.LiteReplace, Names: in.LiteTopics}))
}

func getConsumer(c *call) (wire.LiteSet, error) {
	ref := c.ref()
	return showLiteSet(c.broker.ConsumerSet(c.Context(), c.who, ref.Topic, ref.Name, c.PathValue("consumer")))
}

func deleteConsumer(c *call) error {
	_, err := c.changeLiteTopics(broker.LiteChange{Action: broker.LiteLeave})
	return err
}

func (c *call) changeLiteTopics(change broker.LiteChange) (broker.LiteSet, error) {
	ref := c.ref()
	return c.broker.ChangeLiteTopics(c.Context(), c.who, ref.Topic, ref.Name, c.PathValue("consumer"), change)
}

func showLiteSet(lite broker.LiteSet, err error) (wire.LiteSet, error) {
	return wire.LiteSet{LiteTopics: lite.Held, LostLiteTopics: lite.Lost}, err
}
