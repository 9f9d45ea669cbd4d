package translate

import (
	"reflect"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// byHand is the model tag of a setting that this package converts with code of its own.
const byHand = "-"

// edit copies the settings that are given to the model's fields. Both arguments point to structs.
func edit(stored, given any) {
	fields := reflect.ValueOf(stored).Elem()
	for _, s := range setting.Of(given) {
		if s.Given() && s.Model != byHand {
			field := fields.FieldByName(s.Model)
			field.Set(reflect.ValueOf(toModel(s)).Convert(field.Type()))
		}
	}
}

func toModel(s setting.Setting) any {
	switch value := s.Value().(type) {
	case int64:
		return model.Seconds(value)
	case []int64:
		var gaps []time.Duration
		for _, n := range value {
			gaps = append(gaps, model.Seconds(n))
		}
		return gaps
	case wire.Filter:
		return *ReadFilter(&value)
	case string:
		if s.Choices != nil {
			// The model refuses any other word.
			value, _ = s.Choice(strings.TrimSpace(value))
		}
		return value
	default:
		return value
	}
}

// show returns the settings S with the values of the struct that stored points to.
func show[S any](stored any) (shown S) {
	fields := reflect.ValueOf(stored).Elem()
	for _, s := range setting.Of(&shown) {
		if s.Model == byHand {
			continue
		}
		if field := fields.FieldByName(s.Model); !s.Secret || !field.IsZero() {
			s.Set(fromModel(field.Interface()))
		}
	}
	return shown
}

// fromModel never returns a nil list or map, which would stand for a setting that is not given.
func fromModel(value any) any {
	switch value := value.(type) {
	case time.Duration:
		return int64(value / time.Second)
	case []time.Duration:
		seconds := make([]int64, len(value))
		for i, gap := range value {
			seconds[i] = int64(gap / time.Second)
		}
		return seconds
	case model.Filter:
		return *Filter(value)
	case map[string]string:
		if value == nil {
			return map[string]string{}
		}
	}
	return value
}
