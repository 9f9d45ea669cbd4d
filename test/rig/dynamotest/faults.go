package dynamotest

import (
	"math/rand/v2"
	"time"
)

// Faults says what goes wrong. The zero value is a healthy service. A rate is a probability.
// Only calls on items are affected, never those that manage tables.
type Faults struct {
	Seed uint64
	// Throttle is the rate of requests refused as over the account's limit.
	Throttle float64
	// Unprocessed is the rate of batch items handed back.
	Unprocessed float64
	// EmptyPage is the rate of queries answered with no items and a key to continue from.
	EmptyPage float64
	// LostReply is the rate of writes that are applied, then answered with a 500 or a hang-up.
	LostReply float64
	// Outage answers everything with a 500.
	Outage bool
	// IndexLag is how long global indexes go on showing an item as it was, old keys included.
	// Each change takes up to IndexJitter longer, so that items overtake each other.
	IndexLag, IndexJitter time.Duration
	// PartitionWrites and PartitionReads limit the units a second of each partition key, in tables
	// and indexes alike. DynamoDB's limits are 1000 and 3000. Zero is no limit.
	PartitionWrites, PartitionReads float64
	// Partitions, unless 0, is how many physical partitions each table and index has. Keys that
	// hash to the same one share its limits.
	Partitions int
	// BackPressure refuses every write of a table while any partition of its indexes is at its limit.
	BackPressure bool
	// BareConditionFailures ignores ReturnValuesOnConditionCheckFailure, as dynalite alone does.
	BareConditionFailures bool
}

// SetFaults replaces the faults. Indexes catch up at once when their lag is taken away.
func (db *DB) SetFaults(faults Faults) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.faults = faults
	db.random = rand.New(rand.NewPCG(faults.Seed, 0))
	db.buckets = map[partition]*bucket{}
	for _, t := range db.tables {
		db.setLag(t)
	}
}

// Call is a request on items that is about to be served.
type Call struct {
	// Access names one of the tables, if the request is a batch over several.
	Access
	// Item is the key or the item of a request on a single item.
	Item Item
	// Body is the request's JSON.
	Body []byte
}

// Writes reports whether the call may change an item.
func (c Call) Writes() bool {
	return c.Action == putItem || c.Action == updateItem || c.Action == deleteItem || c.Action == batchWriteItem
}

// Fate is what becomes of a call.
type Fate int

// The fates.
const (
	// Serve leaves the call to the Faults.
	Serve Fate = iota
	// Throttle refuses the call as over the account's limit.
	Throttle
	// Fail answers 500 without applying the call.
	Fail
	// LoseReply applies the call, then answers 500.
	LoseReply
	// HangUp applies the call, then closes the connection.
	HangUp
)

// SetHook has hook decide the fate of each later call; nil removes it. Hooks run concurrently, and
// one that blocks holds its call back.
func (db *DB) SetHook(hook func(Call) Fate) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.hook = hook
}

func (db *DB) fate(call Call) Fate {
	db.mu.Lock()
	hook := db.hook
	db.mu.Unlock()
	fate := Serve
	if hook != nil {
		fate = hook(call)
	}

	db.mu.Lock()
	defer db.mu.Unlock()
	switch {
	case fate != Serve:
		db.usage.Injected++
	case db.faults.Outage:
		db.usage.Injected++
		fate = Fail
	case db.strikes(db.faults.Throttle):
		fate = Throttle
	case call.Writes() && db.strikes(db.faults.LostReply):
		fate = []Fate{LoseReply, HangUp}[db.random.IntN(2)]
	}
	return fate
}

// strikes needs DB.mu.
func (db *DB) strikes(rate float64) bool {
	if rate == 0 || db.random.Float64() >= rate {
		return false
	}
	db.usage.Injected++
	return true
}
