package dynamo

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

func FuzzRow(f *testing.F) {
	f.Add(firstShape.row())
	f.Add(row{priority: 8, due: time.Now(), received: true, expires: store.Never, version: newNonce()}.encode())
	f.Fuzz(func(t *testing.T, sort string) {
		it := item{attrRow: blob(sort)}
		assert.Positive(t, shapeIn(it).shards)
		if r, ok := parseRow(it); ok && !r.due.After(store.Never) && !r.expires.After(store.Never) && !r.firstDue.After(store.Never) {
			again, _ := parseRow(item{attrRow: blob(r.encode())})
			again.sort = r.sort
			assert.Equal(t, r, again)
		}
	})
}

func FuzzPack(f *testing.F) {
	now := time.Now()
	entries := []packedEntry{{id: model.NewID(now), state: store.State{Due: now, Priority: 8}, expires: now, place: payloadPlace{body: raw(model.NewID(now))}}}
	whole := manifest{pack: newPackKey(model.ID{1}, entries), entries: entries}
	f.Add(whole.encode(), []byte("l12345678\x00\x00\x00\x00\x01note"))
	f.Fuzz(func(t *testing.T, listed, seated []byte) {
		it := manifestKey(whole.pack).item()
		it[attrBytes] = blob(listed)
		if parsed := parseManifest(it); parsed != nil {
			st := parseSeat(seated, &parsed.entries[0])
			assert.Len(t, st.nonces, 2*shortNonceSize)
			assert.Equal(t, st.kind, parseSeat(st.encode(&parsed.entries[0]), &parsed.entries[0]).kind)
		}
	})
}
