// Package setting reads the settings types of package wire, so that each setting is declared once
// for the JSON API, the command line, topology files and the console.
//
// A setting is a field of such a type. Its Go type and the end of its name give its Kind, and its
// tags say the rest:
//
//	json      the name in the JSON API and in topology files
//	doc       the text of the OpenAPI document, of the flag's help and of the console's hint
//	enum      the words that it may be
//	label     its name in the console; without one it is not shown there
//	form      "main" puts it above "More settings", and "required" also makes it needed
//	zero      what the console's summary shows for the zero value, by default "none"
//	flag      the flag, by default Stem in kebab case; "-" if a command declares its own
//	model     the field in package model, by default of the same name without "Seconds"; "-" if
//	          package translate converts it by hand
//	secret    "true" for a secret, which is shown only when it has just been generated
//
// Its default and its range are with that field in package model.
package setting

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// Kind says how a setting is typed and shown.
type Kind int

// The kinds, with the type that Setting.Value returns.
const (
	Text        Kind = iota // string
	Switch                  // bool
	Number                  // int
	Bytes                   // int, with a name that ends in Bytes
	Seconds                 // int64, with a name that ends in Seconds; a time.Duration in the model
	SecondsList             // []int64, with such a name; a []time.Duration in the model
	Pairs                   // map[string]string
	Filter                  // wire.Filter
	Draft                   // wire.Draft
)

// Declaration is what a field's type and tags say.
type Declaration struct {
	Kind Kind
	// Name is the JSON name. Stem is the same, but without "Seconds" for the kind Seconds.
	Name, Stem string
	// Flag is empty for the default.
	Flag                    string
	Label, Doc, Zero, Model string
	Choices                 []string
	Main, Required, Secret  bool
}

// Setting is a field of one value of a settings type.
type Setting struct {
	*Declaration
	field reflect.Value
}

var declarations sync.Map // of reflect.Type to []Declaration

// Of returns the settings of the struct that settings points to, in their order.
func Of(settings any) []Setting {
	value := reflect.ValueOf(settings).Elem()
	cached, found := declarations.Load(value.Type())
	if !found {
		var all []Declaration
		for field := range value.Type().Fields() {
			all = append(all, declare(field))
		}
		cached, _ = declarations.LoadOrStore(value.Type(), all)
	}
	declared := cached.([]Declaration)
	all := make([]Setting, len(declared))
	for i := range all {
		all[i] = Setting{&declared[i], value.Field(i)}
	}
	return all
}

func declare(field reflect.StructField) Declaration {
	tag := field.Tag.Get
	name, _, _ := strings.Cut(tag("json"), ",")
	d := Declaration{
		Kind: kindOf(field), Name: name, Stem: name, Flag: tag("flag"), Label: tag("label"), Doc: tag("doc"),
		Zero: cmp.Or(tag("zero"), "none"), Main: tag("form") != "", Required: tag("form") == "required", Secret: tag("secret") == "true",
	}
	inModel := field.Name
	if d.Kind == Seconds {
		d.Stem, inModel = strings.TrimSuffix(name, "Seconds"), strings.TrimSuffix(inModel, "Seconds")
	}
	d.Model = cmp.Or(tag("model"), inModel)
	if words := tag("enum"); words != "" {
		d.Choices = strings.Split(words, ",")
	}
	return d
}

func kindOf(field reflect.StructField) Kind {
	timed := strings.HasSuffix(field.Name, "Seconds")
	switch reflect.Zero(field.Type).Interface().(type) {
	case *string, string:
		return Text
	case *bool:
		return Switch
	case *int:
		if strings.HasSuffix(field.Name, "Bytes") {
			return Bytes
		}
		return Number
	case *int64:
		if timed {
			return Seconds
		}
	case []int64:
		if timed {
			return SecondsList
		}
	case map[string]string:
		return Pairs
	case *wire.Filter:
		return Filter
	case *wire.Draft:
		return Draft
	}
	panic(fmt.Sprintf("the setting %s, of type %v, is of no known kind", field.Name, field.Type))
}

// Choice returns the choice that typed spells, in any letter case. If there is none, it returns typed.
func (d *Declaration) Choice(typed string) (choice string, found bool) {
	i := slices.IndexFunc(d.Choices, func(word string) bool { return strings.EqualFold(word, strings.TrimSpace(typed)) })
	if i < 0 {
		return typed, false
	}
	return d.Choices[i], true
}

// Given reports whether the setting has a value. In a PUT, one without keeps what is stored.
func (s Setting) Given() bool { return !s.field.IsZero() }

// Value returns the value of a setting that is given.
func (s Setting) Value() any { return reflect.Indirect(s.field).Interface() }

// Set gives the setting a value, of its kind's type or one that converts to it. Nil takes it away.
func (s Setting) Set(value any) {
	s.field.SetZero()
	if value == nil {
		return
	}
	target := s.field
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	target.Set(reflect.ValueOf(value).Convert(target.Type()))
}
