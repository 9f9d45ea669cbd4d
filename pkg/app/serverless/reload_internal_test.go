package serverless

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWarmInstanceTakesUpAReplacedRootKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored string
		var outage error
		var reads, builds int
		function := &reloader[any, string]{
			read: func(context.Context) ([]secret, error) {
				reads++
				return []secret{{"arn", stored}}, outage
			},
			build: func(_ context.Context, secrets []secret) (Handler[any, string], error) {
				builds++
				settings, err := settingsWith(secrets)
				return func(context.Context, any) (string, error) { return string(settings.AccessKeySecret), nil }, err
			},
		}
		t.Setenv("KURIR_ACCESS_KEY_SECRET", "")
		keyAfter := func(wait time.Duration) string {
			time.Sleep(wait)
			key, err := function.handle(t.Context(), nil)
			require.NoError(t, err)
			return key
		}

		stored = `{"KURIR_ACCESS_KEY_SECRET": "first"}`
		require.NoError(t, function.load(t.Context()))
		assert.Equal(t, "first", keyAfter(5*time.Minute))
		assert.Equal(t, "first", keyAfter(time.Minute))
		assert.Equal(t, []int{2, 1}, []int{reads, builds})

		stored = `{"KURIR_ACCESS_KEY_SECRET": "second"}`
		assert.Equal(t, "second", keyAfter(4*time.Minute))

		stored, outage = `{"KURIR_ACCESS_KEY_SECRET": "third"}`, errors.New("down")
		assert.Equal(t, "second", keyAfter(5*time.Minute), "an outage of Secrets Manager is not one of kurir")
		outage = nil
		assert.Equal(t, "third", keyAfter(30*time.Second))

		stored = `KURIR_ACCESS_KEY_SECRET=fourth`
		time.Sleep(5 * time.Minute)
		for range 2 {
			_, err := function.handle(t.Context(), nil)
			require.ErrorContains(t, err, "must be a JSON object")
		}
		stored = `{"KURIR_ACCESS_KEY_SECRET": "fourth"}`
		assert.Equal(t, "fourth", keyAfter(0))
	})
}
