package dynamotest

import (
	"maps"
	"reflect"
)

// On-demand prices in us-east-1, in dollars for a million units.
const (
	WritePrice = 0.625
	ReadPrice  = 0.125
)

// Usage is what DynamoDB would have billed.
type Usage struct {
	// WriteUnits includes IndexWriteUnits and the cost of failed conditions.
	WriteUnits      float64
	IndexWriteUnits float64
	ReadUnits       float64
	// Requests counts those that failed too.
	Requests         int
	FailedConditions int
	// Throttled counts the requests and batch items that met a partition's limit.
	Throttled int
	// Injected counts the other faults that were injected.
	Injected int
}

// Units is the whole cost in write units, with reads counted at their price.
func (u Usage) Units() float64 { return u.WriteUnits + u.ReadUnits*ReadPrice/WritePrice }

// Usage returns the totals since the last ResetUsage.
func (db *DB) Usage() Usage {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.usage
}

// ResetUsage zeroes the meter and returns what it showed.
func (db *DB) ResetUsage() Usage {
	db.mu.Lock()
	defer db.mu.Unlock()
	usage := db.usage
	db.usage = Usage{}
	return usage
}

// Access is what IAM would have been asked to allow.
type Access struct {
	AccessKeyID string
	// Action is the API's name for it, such as PutItem.
	Action string
	// Index is empty unless the request named one.
	Table, Index string
}

// Accesses counts the requests ever made, by who made them and on what.
func (db *DB) Accesses() map[Access]int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return maps.Clone(db.accesses)
}

// charge is a number of units taken from one partition.
type charge struct {
	partition
	units float64
}

func writeUnits(size int) float64 { return float64(max(1, (size+1023)/1024)) }

func readUnits(size int, consistent bool) float64 {
	units := float64(max(1, (size+4095)/4096))
	if consistent {
		return units
	}
	return units / 2
}

// tableCharge is the cost of a write without its indexes, and the whole cost of one that failed
// its condition: the larger of the item before and after.
func (t *table) tableCharge(keys, before, after Item) charge {
	return charge{t.partition("", t.KeySchema.of(keys)[0], true), writeUnits(max(before.Size(), after.Size()))}
}

// indexCharges is a write for entering, leaving or changing an entry, and two for a new key.
func (t *table) indexCharges(before, after Item) []charge {
	var charges []charge
	for _, ix := range t.indexes() {
		bill := func(entry Item, size int) {
			if entry != nil {
				charges = append(charges, charge{t.partition(ix.IndexName, ix.KeySchema.of(entry)[0], true), writeUnits(size)})
			}
		}
		was, is := t.entry(ix, before), t.entry(ix, after)
		switch {
		case reflect.DeepEqual(was, is):
		case was != nil && is != nil && ix.KeySchema.of(was) == ix.KeySchema.of(is):
			bill(is, max(was.Size(), is.Size()))
		default:
			bill(was, was.Size())
			bill(is, is.Size())
		}
	}
	return charges
}

// bill needs DB.mu.
func (db *DB) bill(charges ...charge) {
	for _, c := range charges {
		if b := db.bucket(db.physical(c.partition)); b != nil {
			b.units -= c.units
		}
		if !c.write {
			db.usage.ReadUnits += c.units
			continue
		}
		db.usage.WriteUnits += c.units
		if c.index != "" {
			db.usage.IndexWriteUnits += c.units
		}
	}
}
