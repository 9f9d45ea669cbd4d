package translate

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// roundTrip fails for a setting without a field of its own in the model M.
func roundTrip[S, M any](t *testing.T) {
	t.Helper()
	var given S
	for i, s := range setting.Of(&given) {
		switch {
		case s.Model == byHand:
		case s.Choices != nil:
			s.Set(s.Choices[0])
		default:
			s.Set(map[setting.Kind]any{
				setting.Text: s.Name, setting.Switch: true, setting.Number: i + 1, setting.Bytes: i + 1, setting.Seconds: i + 1,
				setting.SecondsList: []int64{1, int64(i)}, setting.Pairs: map[string]string{s.Name: "x"},
				setting.Filter: wire.Filter{Type: "TAG", Expression: s.Name},
			}[s.Kind])
		}
	}
	var stored M
	edit(&stored, &given)
	edit(&stored, new(S))
	assert.Equal(t, given, show[S](&stored))

	for _, s := range setting.Of(new(show[S](new(M)))) {
		assert.Equal(t, !s.Secret && s.Model != byHand, s.Given(), "an answer has every setting but secrets: %s", s.Name)
	}
}

func TestEverySettingReachesTheModelAndComesBack(t *testing.T) {
	roundTrip[wire.QueueSettings, model.QueueSettings](t)
	roundTrip[wire.TopicSettings, model.TopicSettings](t)
	roundTrip[wire.SubscriptionSettings, model.SubscriptionSettings](t)
	roundTrip[wire.GroupSettings, model.GroupSettings](t)
	roundTrip[wire.KeySettings, model.Caller](t)
	roundTrip[wire.ScheduleSettings, model.ScheduleSettings](t)
	roundTrip[struct {
		GapSeconds []int64 `json:"gapSeconds" model:"Gaps"`
	}, struct{ Gaps []time.Duration }](t)
}

func TestEveryChoiceOfASubscriptionIsOneThatTheModelTakes(t *testing.T) {
	for i, declared := range setting.Of(&wire.SubscriptionSettings{}) {
		for _, choice := range declared.Choices {
			var given wire.SubscriptionSettings
			setting.Of(&given)[i].Set(" " + strings.ToLower(choice))
			stored := model.WebhookSubscriptionDefaults()
			EditSubscription(&given)(&stored)
			assert.NoError(t, stored.Check(), choice)
		}
	}
}
