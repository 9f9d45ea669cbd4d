package cli

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/cli/units"
)

// settingFlags has a flag for each setting of S, apart from those with the tag flag:"-".
type settingFlags[S any] struct {
	// Declared points to a struct that declare makes for kong.
	Declared any `embed:""`
}

// declareFlags readies the settingFlags in a tree of commands, which kong must not see before.
func declareFlags(command reflect.Value) {
	if flags, is := reflect.TypeAssert[interface{ declare() }](command.Addr()); is {
		flags.declare()
	}
	for field, value := range command.Fields() {
		if field.IsExported() && value.Kind() == reflect.Struct {
			declareFlags(value)
		}
	}
}

func (f *settingFlags[S]) declare() {
	var fields []reflect.StructField
	for _, s := range flagged(new(S)) {
		fields = append(fields, reflect.StructField{
			Name: strings.ToUpper(s.Stem[:1]) + s.Stem[1:], // kong turns it into kebab case
			Type: reflect.PointerTo(units.TypeOf(s.Kind)), Tag: flagTag(s.Declaration),
		})
	}
	f.Declared = reflect.New(reflect.StructOf(fields)).Interface()
}

func flagged(settings any) (all []setting.Setting) {
	for _, s := range setting.Of(settings) {
		if s.Flag != "-" {
			all = append(all, s)
		}
	}
	return all
}

var placeholders = map[setting.Kind]string{
	setting.Number: "N", setting.Bytes: "SIZE", setting.Seconds: "DURATION", setting.SecondsList: "DURATION,...",
}

func flagTag(d *setting.Declaration) reflect.StructTag {
	var choices []string
	for _, choice := range d.Choices {
		choices = append(choices, shortChoice(choice))
	}
	tag := fmt.Sprintf("name:%q help:%q", d.Flag, strings.ReplaceAll(d.Doc, "$", "$$"))
	if d.Kind == setting.Switch {
		return reflect.StructTag(tag + ` negatable:""`)
	}
	return reflect.StructTag(fmt.Sprintf("%s placeholder:%q", tag, cmp.Or(strings.Join(choices, "|"), placeholders[d.Kind], "TEXT")))
}

// shortChoice is how a choice may also be typed: backoff for BACKOFF_RETRY.
func shortChoice(choice string) string {
	first, _, _ := strings.Cut(strings.ToLower(choice), "_")
	return first
}

// given returns the settings whose flags were given.
func (f *settingFlags[S]) given() (settings S) {
	flags := reflect.ValueOf(f.Declared).Elem()
	for i, s := range flagged(&settings) {
		if flags.Field(i).IsNil() {
			continue
		}
		s.Set(flags.Field(i).Elem().Interface())
		for _, choice := range s.Choices {
			if strings.EqualFold(s.Value().(string), shortChoice(choice)) {
				s.Set(choice)
			}
		}
	}
	return settings
}

// Settings holds all the flags that set a resource: those that follow from S, and the kind's own.
type Settings[K kind[S, R], S, R any] struct {
	Usual settingFlags[S] `embed:""`
	Own   K               `embed:""`
}

func (f *Settings[K, S, R]) settings() (S, error) {
	settings := f.Usual.given()
	if own, has := any(f.Own).(ownFlags[S]); has {
		if err := own.addTo(&settings); err != nil {
			return settings, err
		}
	}
	return settings, nil
}

// ownFlags is a kind that declares some flags itself, because they are not one value for one setting.
type ownFlags[S any] interface{ addTo(*S) error }
