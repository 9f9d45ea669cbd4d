package units_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/cli/units"
)

func TestSeconds(t *testing.T) {
	for typed, want := range map[string]units.Seconds{
		"0": 0, "90": 90, "90.0": 90, " 90S ": 90, "5m": 300, "5 Min": 300, "1h 30m": 5400, "1.5h": 5400, "4d": 345600, "2 weeks": 1209600,
	} {
		var got units.Seconds
		require.NoError(t, got.UnmarshalText([]byte(typed)), typed)
		assert.Equal(t, want, got, typed)
	}
	for _, typed := range []string{"", "soon", "-1", "500ms", "1,5h", "3,600", "3.000", "3 600", "1M", "1 month", "99999999999w"} {
		assert.ErrorContains(t, new(units.Seconds).UnmarshalText([]byte(typed)), "not a duration", typed)
	}
}

func TestBytes(t *testing.T) {
	for typed, want := range map[string]units.Bytes{"2048": 2048, "64KiB": 65536, "64 kb": 64000, "1.5MiB": 3 << 19} {
		var got units.Bytes
		require.NoError(t, got.UnmarshalText([]byte(typed)), typed)
		assert.Equal(t, want, got, typed)
	}
	for _, typed := range []string{"", "big", "-1", "1,5MB", "65.536", "9TB"} {
		assert.ErrorContains(t, new(units.Bytes).UnmarshalText([]byte(typed)), "not a size", typed)
	}
}

func FuzzSeconds(f *testing.F) {
	f.Add("1h 30m")
	f.Add("2 weeks")
	f.Fuzz(func(t *testing.T, typed string) {
		var got, again units.Seconds
		if got.UnmarshalText([]byte(typed)) == nil {
			require.NoError(t, again.UnmarshalText([]byte(got.String())))
			require.Equal(t, got, again)
		}
	})
}

func TestSecondsList(t *testing.T) {
	var list units.SecondsList
	require.NoError(t, list.UnmarshalText([]byte("5, 1m,1h")))
	assert.Equal(t, units.SecondsList{5, 60, 3600}, list)
	require.NoError(t, list.UnmarshalText(nil))
	assert.Equal(t, units.SecondsList{}, list, "an empty list clears a setting, which nil would keep")
	assert.ErrorContains(t, list.UnmarshalText([]byte("5,soon")), `"soon" is not a duration`)
}
