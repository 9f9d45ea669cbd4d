package dynamo_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

func TestOpenIsOneRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	assert.Equal(t, 1, r.cost(func() { r.another() }).Requests)
}

func TestOpenNamesAMissingTable(t *testing.T) {
	t.Parallel()
	missing := config(dynamotest.New(t))
	missing.CreateTables = false
	_, err := dynamo.Open(t.Context(), missing)
	assert.ErrorContains(t, err, missing.TablePrefix+"-data does not exist")
}

func TestOpenRefusesAnotherFormat(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for format, want := range map[string]string{"3": "upgrade kurir", "0": "damaged"} {
		_, err := r.db.Client.PutItem(t.Context(), &dynamodb.PutItemInput{
			TableName: aws.String(r.db.Prefix + "-data"),
			Item: map[string]types.AttributeValue{
				"p": &types.AttributeValueMemberB{Value: []byte("f")},
				"s": &types.AttributeValueMemberB{Value: []byte{0}},
				"n": &types.AttributeValueMemberN{Value: format},
			},
		})
		require.NoError(t, err)
		_, err = dynamo.Open(t.Context(), config(r.db))
		require.ErrorContains(t, err, want)
		assert.Equal(t, format, r.db.Items(r.db.Prefix + "-data")[0]["n"].String())
	}
}

// selected returns the images of the table's changes that a pattern on one attribute selects.
func selected(t *testing.T, changes []dynamotest.Change, table, pattern string) (images []dynamo.Image) {
	t.Helper()
	var filter map[string]map[string]map[string]map[string][]any
	require.NoError(t, json.Unmarshal([]byte(pattern), &filter))
	require.Len(t, filter["dynamodb"]["NewImage"], 1)
	for name, rule := range filter["dynamodb"]["NewImage"] {
		for _, change := range changes {
			got := change.New[name]
			if change.Table == table && (rule["B"] != nil && got.B != nil || rule["S"] != nil && got.S != nil && rule["S"][0] == *got.S) {
				images = append(images, imageOf(t, change.New))
			}
		}
	}
	return images
}

func imageOf(t *testing.T, it dynamotest.Item) (image dynamo.Image) {
	t.Helper()
	text, err := json.Marshal(it)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &image))
	return image
}

func TestTheRelayGetsEachEntryThatHasRelay(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add(r.logItem("key", 1))
	for _, it := range []store.Item{r.logItem("", 0), r.logItem("key", 300), r.logItem("", 1<<20)} {
		changes := r.db.Record()
		it.Log.Relay, it.RepeatUntil = []byte("relay"), r.now.Add(time.Minute)
		it = r.add(it, r.logItem("", 10))[0]
		r.add(it)

		images := selected(t, changes(), r.db.Prefix+"-logs", dynamo.RelayFilter)
		require.Len(t, images, 1)
		log, entry, err := r.LogEntry(t.Context(), images[0])
		require.NoError(t, err)
		assert.Equal(t, r.lane, log)
		assert.Equal(t, store.Ref{ID: it.ID, Key: it.Key, Offset: it.Offset}, entry.Ref)
		assert.Equal(t, string(it.Payload), string(entry.Payload))
		assert.Equal(t, it.Log.Relay, entry.Relay)
	}
}

func TestLogEntryNamesWhatCannotBeRelayed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add(r.item("", 10), r.logItem("", 20_000))
	for _, image := range []dynamo.Image{nil, imageOf(t, r.db.Items(r.db.Prefix + "-lanes")[0])} {
		_, _, err := r.LogEntry(t.Context(), image)
		require.ErrorIs(t, err, dynamo.ErrNotLogEntry)
	}
	image := imageOf(t, r.db.Items(r.db.Prefix + "-logs")[0])
	r.db.RemoveExpired(r.now.Add(2 * model.Day))
	_, _, err := r.LogEntry(t.Context(), image)
	assert.ErrorIs(t, err, dynamo.ErrPayloadGone)
}

func TestArmedFilterSelectsAppendsAndSwapsAtTokenZero(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	armings := func(do func()) int {
		changes := r.db.Record()
		do()
		images := selected(t, changes(), r.db.Prefix+"-lanes", dynamo.ArmedFilter(r.lane))
		for _, image := range images {
			assert.True(t, image.Armed(r.lane))
		}
		return len(images)
	}
	it, elsewhere := r.item("", 0), r.item("", 0)
	elsewhere.Targets[0].Lane = model.NewID(r.now)
	ref, armed := store.Ref{ID: it.ID}, it.Targets[0].State
	var held store.Entry

	assert.Equal(t, 1, armings(func() { r.add(it, elsewhere) }))
	assert.Equal(t, 1, armings(func() { r.swap(store.Change{Ref: ref, State: armed}) }))
	assert.Zero(t, armings(func() { held = r.claimOne() }))
	assert.Zero(t, armings(func() { r.swap(store.Change{Ref: ref, Token: held.Token, State: armed}) }))
	assert.Zero(t, armings(func() { r.delete(r.claimOne()) }))
	it.RepeatUntil = r.now
	assert.Equal(t, 1, armings(func() { r.add(it) }), "over a tombstone")
}

func TestWaitIsWokenByALocalWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	assert.Empty(t, r.claim(r.claimOf(1)))
	r.add(r.item("", 10))
	used := r.cost(func() {
		woken, err := r.Wait(t.Context(), r.now, r.selection(), 0, time.Hour)
		require.NoError(t, err)
		assert.True(t, woken)
	})
	assert.Zero(t, used.Requests)
}

func TestAShortWaitFindsAnotherInstancesWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, want := range []bool{false, true} {
		woken, err := r.Wait(t.Context(), r.now, r.selection(), time.Millisecond, time.Hour)
		require.NoError(t, err)
		assert.Equal(t, want, woken)
		r.another().add(r.item("", 10))
	}
}

func TestCountLogStopsAtItsCap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, step := range []struct {
		add    int
		capped bool
	}{{dynamo.MaxLogCount, false}, {1, true}} {
		r.fill(step.add, func(int) store.Item { return r.logItem("", 0) })
		counts, err := r.CountLog(t.Context(), r.now, r.lane)
		require.NoError(t, err)
		assert.Equal(t, model.Counts{Active: dynamo.MaxLogCount, Capped: step.capped, Oldest: r.now}, counts)
	}
}

func TestAHeadHoldsAFullRunOfTheLargestNotes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	items := r.fill(model.MaxBatch, func(int) store.Item { return r.item("key", 0) })
	held := r.claim(r.claimOf(model.MaxBatch))
	require.Len(t, held, 64)
	changes := make([]store.Change, len(items))
	for i, it := range items {
		changes[i] = store.Change{Ref: store.Ref{ID: it.ID, Key: it.Key, Offset: it.Offset}, State: it.Targets[0].State}
		if i < len(held) {
			changes[i].Token, changes[i].State.Received = held[i].Token, r.now
		}
		changes[i].State.Note = make([]byte, 4<<10)
	}
	assert.NotContains(t, r.swap(changes...), false)
	assert.Equal(t, idsOf(items), r.drain())
}
