package dynamo

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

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
