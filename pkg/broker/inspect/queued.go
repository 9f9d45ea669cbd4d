package inspect

import (
	"context"
	"slices"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// FindQueued returns the queues, or their dead letters, that hold the message with this id. It makes
// two reads for each queue, so it misses a message with an order key, and unless whole is set there
// were more queues than it asked.
func (in *Inspector) FindQueued(ctx context.Context, who model.Caller, id string) (places []model.Ref, whole bool, err error) {
	_, notAnID := model.ParseID(id)
	if notAnID != nil || who.May(model.Consume, who.Prefix) != nil {
		return nil, true, nil //nolint:nilerr // other text finds nothing
	}
	var page catalog.Page
	if in.dir.Catalog.Shared() {
		page.Limit = sharedBudget.counted
	}
	queues, next, err := in.dir.Queues(ctx, who, page)
	if err != nil {
		return nil, false, err
	}
	places = make([]model.Ref, 2*len(queues))
	err = parallel.Each(len(places), func(i int) error {
		src := in.dir.OfQueue(queues[i/2])
		src.Ref.Dead = i%2 == 1
		v, err := in.dir.ViewOf(ctx, who, model.Consume, src)
		if err != nil {
			return err
		}
		search := resource.Search{IDs: []string{id}}
		err = search.AtEntries(ctx, &v)
		if e, _ := search.Found(id); e != nil {
			places[i] = src.Ref
		}
		return err
	})
	return slices.DeleteFunc(places, func(ref model.Ref) bool { return ref.Name == "" }), next == "", err
}
