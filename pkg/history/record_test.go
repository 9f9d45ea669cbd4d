package history

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
)

func someTrails(random *rand.Rand) (trails []*trail) {
	sometimes := func(text string) string { return []string{"", text}[random.IntN(2)] }
	for range 1 + random.IntN(20) {
		entry := model.NewID(time.UnixMilli(1_800_000_000_000 + random.Int64N(maxRecordSpan)))
		message := model.Message{ID: entry.String() + sometimes("own"), Due: entry.Time().Add(time.Duration(random.IntN(2)) * time.Hour)}
		message.Tag, message.OrderKey = sometimes("tag"), sometimes("key")
		t := newTrail(entry, &message)
		if t.orderKey != "" {
			t.offset = random.Int64()
		}
		if random.IntN(2) == 0 {
			t.routing, t.deduplicationID = &routing{newest: [stemSize]byte(entry[:]), filtered: []subject{subject(random.Uint64())}}, sometimes("once")
		}
		for range random.IntN(4) {
			e := event{at: t.time() + random.Int64N(1e9) - 5000, latency: random.Int64N(1e6), copy: t.first, form: &form{
				sub: subject(random.IntN(3)), kind: kind(random.IntN(6)), number: random.IntN(1000), status: random.IntN(600),
				endpoint: "http://example.test", reason: sometimes("refused"), response: fmt.Sprint(random.IntN(3)),
			}}
			if random.IntN(3) == 0 {
				e.nextTry, e.copy = e.at+1+random.Int64N(1e6), tailOf(entry.Derive(entry))
			}
			t.events = append(t.events, e)
		}
		trails = append(trails, t)
	}
	return trails
}

func plain(body []byte, last int64) []byte {
	e := encoder{plainValue}
	e.number(last)
	return append(e, body...)
}

func TestRecordComesBackWholeOrNotAtAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		trails := someTrails(random)
		value := plain(encodeRecord(trails))
		decoded, err := decodeRecord(value, 0, lastPlace)
		require.NoError(t, err)
		require.Equal(t, trails, decoded)
		decoded, err = decodeRecord(value[:random.IntN(len(value))], 0, lastPlace)
		require.ErrorIs(t, err, errDamaged)
		require.Empty(t, decoded)
	}
}

func TestRelayOfFormat1CanReadAListWithANote(t *testing.T) {
	for size := range 20 {
		for _, list := range [][]byte{nil, {1, 2, 3, 4, 5, 6, 7, 8, 9}} {
			n := &note{routing: &routing{filtered: []subject{7}}, deduplicationID: fmt.Sprintf("%*s", size, ""), account: "a", topic: "t"}
			noted := n.appendTo(list)
			assert.Equal(t, []int{1, 1}, []int{int(noted[0]), len(noted) % 8})
			gotList, gotNote := cutNote(noted)
			assert.Equal(t, list, gotList)
			assert.Equal(t, n, gotNote)
		}
	}
}

func FuzzStoredValues(f *testing.F) {
	trails := someTrails(rand.New(rand.NewPCG(1, 2)))
	f.Add(plain(encodeRecord(trails)))
	f.Add(plain(tallyOf(trails).encode(), 0))
	f.Fuzz(func(t *testing.T, value []byte) {
		_, _ = decodeTally(value, everything)
		_, _, _ = decodeNames(value)
		cutNote(value)
		trails, err := decodeRecord(value, 0, lastPlace)
		if err != nil {
			require.Empty(t, trails)
		}
	})
}
