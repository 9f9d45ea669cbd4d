package units

import (
	"reflect"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api/setting"
)

// SecondsList is durations with commas between them, such as 5s,1m,1h. It may be empty.
type SecondsList []int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *SecondsList) UnmarshalText(text []byte) error {
	*l = SecondsList{}
	if strings.TrimSpace(string(text)) == "" {
		return nil
	}
	for typed := range strings.SplitSeq(string(text), ",") {
		var gap Seconds
		if err := gap.UnmarshalText([]byte(typed)); err != nil {
			return err
		}
		*l = append(*l, int64(gap))
	}
	return nil
}

var types = map[setting.Kind]reflect.Type{
	setting.Text: reflect.TypeFor[string](), setting.Switch: reflect.TypeFor[bool](), setting.Number: reflect.TypeFor[int](),
	setting.Bytes: reflect.TypeFor[Bytes](), setting.Seconds: reflect.TypeFor[Seconds](), setting.SecondsList: reflect.TypeFor[SecondsList](),
}

// TypeOf returns the type that a setting of this kind is typed into, or nil if it is not one value.
func TypeOf(kind setting.Kind) reflect.Type { return types[kind] }
