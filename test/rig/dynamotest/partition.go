package dynamotest

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"strconv"
	"time"
)

// partition is the read or write capacity of one partition key of a table or index.
type partition struct {
	table, index, key string
	write             bool
}

func (t *table) partition(index, key string, write bool) partition {
	return partition{t.TableName, index, key, write}
}

// bucket holds up to a second of capacity. It goes into debt, because what a request costs is known
// only afterwards.
type bucket struct {
	units  float64
	filled time.Time
}

// physical returns the partition whose capacity a key uses. It needs DB.mu.
func (db *DB) physical(p partition) partition {
	if db.faults.Partitions > 0 {
		p.key = strconv.Itoa(int(crc32.ChecksumIEEE([]byte(p.key))) % db.faults.Partitions)
	}
	return p
}

// bucket returns that of a physical partition, or nil if there is no limit. It needs DB.mu.
func (db *DB) bucket(p partition) *bucket {
	limit := db.faults.PartitionReads
	if p.write {
		limit = db.faults.PartitionWrites
	}
	if limit == 0 {
		return nil
	}
	b := db.buckets[p]
	if b == nil {
		b = &bucket{}
		db.buckets[p] = b
	}
	now := time.Now()
	b.units, b.filled = min(limit, b.units+limit*now.Sub(b.filled).Seconds()), now
	return b
}

// exhausted returns the refusal of the first partition that has no capacity left. It needs DB.mu.
func (db *DB) exhausted(partitions ...partition) (reply, bool) {
	for _, p := range partitions {
		for _, needed := range db.neededFor(p) {
			if db.buckets[needed] != nil && db.bucket(needed).units < 1 {
				db.usage.Throttled++
				return needed.refusal(), true
			}
		}
	}
	return reply{}, false
}

// neededFor returns the physical partitions that must have capacity for a request on a key. It needs DB.mu.
func (db *DB) neededFor(p partition) []partition {
	needed := []partition{db.physical(p)}
	if db.faults.BackPressure && p.write && p.index == "" {
		for other := range db.buckets {
			if other.table == p.table && other.write && other.index != "" {
				needed = append(needed, other)
			}
		}
	}
	return needed
}

// refusal is the answer of an on-demand table with a hot key.
func (p partition) refusal() reply {
	resource, kind, operation := TableARN(p.table), "Table", "Read"
	message := "Throughput exceeds the current capacity of your table or index."
	if p.index != "" {
		resource, kind = resource+"/index/"+p.index, "Index"
		message = "Throughput exceeds the current capacity for one or more global secondary indexes."
	}
	if p.write {
		operation = "Write"
	}
	return reply{http.StatusBadRequest, encode(object{
		"__type":            "com.amazonaws.dynamodb.v20120810#ThrottlingException",
		"message":           message,
		"throttlingReasons": []object{{"reason": kind + operation + "KeyRangeThroughputExceeded", "resource": resource}},
	})}
}

// Account is the AWS account that the stand-in's resources belong to.
const Account = "000000000000"

// TableARN returns the ARN of a table.
func TableARN(name string) string {
	return fmt.Sprintf("arn:aws:dynamodb:%s:%s:table/%s", Region, Account, name)
}

// Exhaust uses up the write capacity of a key of an index for a while, as another's load would.
// Faults.PartitionWrites must be set.
func (db *DB) Exhaust(table, index, key string, d time.Duration) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.bucket(db.physical(partition{table, index, key, true})).units = -db.faults.PartitionWrites * d.Seconds()
}
