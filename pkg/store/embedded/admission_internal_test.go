package embedded

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type steadyGauge pressure

func (g steadyGauge) measure(pressure) pressure { return pressure(g) }

func TestAStoreThatIsBehindRefusesOnlyTheAccountThatFloodsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a admission
		behind := steadyGauge{refusal: errBehind, trickles: true}
		for range 2 {
			require.NoError(t, a.admit(behind, "flood", trickleBytes, false))
			require.ErrorIs(t, a.admit(behind, "flood", 1, false), errBehind)
			require.NoError(t, a.admit(behind, "quiet", 1000, false))
			time.Sleep(time.Second)
		}
		require.ErrorIs(t, a.admit(steadyGauge{refusal: errBehind}, "quiet", 1, false), errBehind, "far behind")
	})
}
