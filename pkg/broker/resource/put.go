package resource

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
)

// PutMode says what a Put expects to find.
type PutMode struct {
	mustExist, mustBeNew bool
	// only, unless nil, holds the versions that may be changed, and except those that may not.
	only, except *[]string
}

var (
	// Upsert edits the settings of the resource, or the defaults if there is none.
	Upsert = PutMode{}
	// Create edits the defaults. A resource that exists with other settings is model.AlreadyExists.
	Create = PutMode{mustBeNew: true}
	// Update edits the settings of a resource that must exist.
	Update = PutMode{mustExist: true}
)

// IfVersion is Update for a resource whose model.Meta.Version is among those given. Any other, or
// none, is a model.VersionConflict.
func IfVersion(versions ...string) PutMode { return PutMode{mustExist: true, only: &versions} }

// UnlessVersion is Upsert, but a resource with one of the given versions is a model.VersionConflict.
func UnlessVersion(versions ...string) PutMode { return PutMode{except: &versions} }

// CheckVersion reports a version that the mode may not change. An empty one means that nothing is there.
func (m PutMode) CheckVersion(kind model.Kind, name, version string) error {
	switch {
	case m.only != nil && version == "":
		return model.Errorf(model.VersionConflict, "the %s %q does not exist, in that version or any other", kind, name)
	case m.only != nil && !slices.Contains(*m.only, version):
		return model.Errorf(model.VersionConflict, "the %s %q has changed since that version was read", kind, name)
	case m.except != nil && version != "" && slices.Contains(*m.except, version):
		return model.Errorf(model.VersionConflict, "the %s %q still has that version", kind, name)
	}
	return nil
}

// Put is one change of a resource R with settings S.
type Put[R, S any] struct {
	Kind        model.Kind
	Table       *catalog.Table[R]
	Scope, Name string
	Mode        PutMode
	Defaults    S
	// Edit may be nil. Like the functions below, it runs again if another writer gets in between.
	Edit func(*S)
	// Parts returns a resource's Meta and settings.
	Parts func(*R) (*model.Meta, *S)
	// Blank returns a new resource, without settings.
	Blank func() (*R, error)
	// Check validates and completes the edited resource. Old is nil for a new one.
	Check func(resource *R, old *S) error
}

// Apply makes the change, and returns once every instance sees it.
func (p Put[R, S]) Apply(ctx context.Context, d *Directory) (resource *R, created bool, err error) {
	if err := model.CheckName(p.Kind, p.Name); err != nil {
		return nil, false, err
	}
	resource, err = p.Table.Update(ctx, p.Scope, p.Name, func(resource *R) (*R, error) {
		created = resource == nil
		return p.edited(d, resource)
	})
	if err != nil {
		return nil, false, err
	}
	return resource, created, d.Catalog.Propagate(ctx)
}

func (p Put[R, S]) edited(d *Directory, resource *R) (_ *R, err error) {
	var old *S
	switch {
	case resource != nil:
		meta, settings := p.Parts(resource)
		if err := p.Mode.CheckVersion(p.Kind, p.Name, meta.Version()); err != nil {
			return nil, err
		}
		old = new(*settings)
	case p.Mode.mustExist:
		return nil, cmp.Or(p.Mode.CheckVersion(p.Kind, p.Name, ""), model.Missing(p.Kind, p.Name))
	default:
		if resource, err = p.Blank(); err != nil {
			return nil, err
		}
	}
	meta, settings := p.Parts(resource)
	if old == nil || p.Mode.mustBeNew {
		*settings = p.Defaults
	}
	if p.Edit != nil {
		p.Edit(settings)
	}
	if err := p.Check(resource, old); err != nil {
		return nil, err
	}
	if old != nil && !reflect.DeepEqual(old, settings) {
		if p.Mode.mustBeNew {
			return nil, model.Errorf(model.AlreadyExists, "the %s %q exists with other settings", p.Kind, p.Name)
		}
		meta.Touch(d.Now())
	}
	return resource, nil
}

// Find returns a resource that must exist.
func Find[R any](ctx context.Context, table *catalog.Table[R], kind model.Kind, scope, name string) (*R, error) {
	resource, err := table.Get(ctx, scope, name)
	if resource == nil && err == nil {
		err = model.Missing(kind, name)
	}
	return resource, err
}

// Change edits a resource that must exist, and returns it once every instance sees the change.
func Change[R any](ctx context.Context, d *Directory, table *catalog.Table[R], scope string, ref model.Ref, edit func(*R) error) (*R, error) {
	resource, err := table.Update(ctx, scope, ref.Name, func(resource *R) (*R, error) {
		if resource == nil {
			return nil, model.Missing(ref.Kind, ref.Name)
		}
		return resource, edit(resource)
	})
	if err != nil {
		return nil, err
	}
	return resource, d.Catalog.Propagate(ctx)
}

// Remove deletes a resource, waits until no instance uses it, and then calls free.
func Remove[R any](
	ctx context.Context, d *Directory, table *catalog.Table[R], kind model.Kind, scope, name string,
	free func(context.Context, *R) error,
) error {
	ctx = context.WithoutCancel(ctx) // a repeat finds nothing to delete, so it could not free the rest
	resource, err := table.Delete(ctx, scope, name)
	if err = cmp.Or(err, d.Catalog.Propagate(ctx)); err != nil {
		return err
	}
	if resource == nil {
		return model.Missing(kind, name)
	}
	if err := free(ctx, resource); err != nil {
		d.Log.WarnContext(ctx, "what a deleted resource held stays until it expires", "kind", kind, "name", name, "error", err)
	}
	if topic, is := any(resource).(*model.Topic); is {
		d.Catalog.ForgetTopic(topic.ID)
	}
	return nil
}

// CheckLimit refuses one more subscription or group for a topic that has its limit of them, and
// otherwise returns those that it has.
func CheckLimit[R any](ctx context.Context, table *catalog.Table[R], kind model.Kind, topic *model.Topic, limit int) ([]*R, error) {
	existing, _, err := table.List(ctx, topic.ID.String(), catalog.Page{Limit: limit})
	if len(existing) == limit {
		return nil, model.Errorf(model.LimitExceeded, "the topic %q already has %d %ss, which is the limit", topic.Name, limit, kind)
	}
	return existing, err
}
