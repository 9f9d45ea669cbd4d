package rest

import (
	"cmp"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/api/translate/status"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func putGroup(c *call, mode broker.PutMode, in *wire.GroupSettings) (wire.Group, bool, error) {
	edit, badStart := translate.EditGroup(in)
	if err := cmp.Or(badStart, translate.CheckFilter(in.Filter, c.storedFilter)); err != nil {
		return wire.Group{}, false, err
	}
	ref := c.ref()
	group, created, err := c.broker.Groups.Put(c.Context(), c.who, ref.Topic, ref.Name, mode, edit)
	if err != nil {
		return wire.Group{}, false, err
	}
	return translate.Group(group), created, nil
}

func getGroup(c *call) (*wire.Group, error) { return getResource(c, status.Group) }

func listGroups(c *call) (wire.Page[wire.Group], error) {
	return listResources(c, ofTopic(c, c.broker.Groups.List), translate.Group, status.Group)
}

func deleteGroup(c *call) error {
	ref := c.ref()
	return c.broker.Groups.Delete(c.Context(), c.who, ref.Topic, ref.Name)
}

func putConsumer(c *call, in *wire.LiteSelection) (wire.LiteSet, error) {
	if in.LiteTopics == nil {
		return wire.LiteSet{}, invalid("liteTopics is missing; [] names none")
	}
	return showLiteSet(c.changeLiteTopics(group.LiteChange{Action: group.LiteReplace, Names: in.LiteTopics}))
}

func getConsumer(c *call) (wire.LiteSet, error) {
	ref := c.ref()
	return showLiteSet(c.broker.Groups.ConsumerSet(c.Context(), c.who, ref.Topic, ref.Name, c.PathValue("consumer")))
}

func deleteConsumer(c *call) error {
	_, err := c.changeLiteTopics(group.LiteChange{Action: group.LiteLeave})
	return err
}

func (c *call) changeLiteTopics(change group.LiteChange) (group.LiteSet, error) {
	ref := c.ref()
	return c.broker.Groups.ChangeLiteTopics(c.Context(), c.who, ref.Topic, ref.Name, c.PathValue("consumer"), change)
}

func showLiteSet(lite group.LiteSet, err error) (wire.LiteSet, error) {
	return wire.LiteSet{LiteTopics: lite.Held, LostLiteTopics: lite.Lost}, err
}
