package embedded

// class is how an entry stood when it was last written. Time may have made it active since.
type class byte

const (
	classActive class = iota
	classInactive
	classDelayed
	classes
)

// perishable numbers the sections whose values expire. Each such value starts with its expiry.
type perishable int

const (
	perishableEntries perishable = iota
	perishableLog
	perishableGuards
	perishableCounters
	perishables
)

var perishableSections = [perishables]section{sectionEntry, sectionLog, sectionGuard, sectionCounter}

// totals sums up a lane or log. It is written in the same batch as each change to it.
type totals struct {
	byClass [classes]int64
	keyed   int64
	logged  int64
	// priorities has bit p set if the due index may hold priority p.
	priorities int64
	// firstExpiry is no later than any expiry in each section. It stands in for an expiry index.
	firstExpiry [perishables]millis
	// parkedUntil is no earlier than the expiry of any parked entry.
	parkedUntil millis
	dropped     bool
	// expired counts the entries that were cleared away after they had expired.
	expired int64
	// backdated is the most by which an entry that is not datedByIndex was due before its ID's time.
	backdated millis
	// undated counts the entries that are not datedByIndex, or is uncounted.
	undated int64
}

// uncounted stands for a total that an older kurir did not keep. It is known again once the lane is empty.
const uncounted = -1

var noTotals = totals{firstExpiry: [perishables]millis{never, never, never, never}}

func (t *totals) entries() int64 {
	return t.byClass[classActive] + t.byClass[classInactive] + t.byClass[classDelayed]
}

// tidy forgets what was known about sections that are now empty.
func (t *totals) tidy() {
	if t.entries() == 0 {
		t.priorities, t.parkedUntil, t.backdated, t.undated, t.firstExpiry[perishableEntries] = 0, 0, 0, 0, never
	}
	if t.dropped {
		t.expired = 0
	}
	if t.logged == 0 {
		t.firstExpiry[perishableLog] = never
	}
}

func (t *totals) encode(out []byte) []byte {
	out = appendNumbers(out, t.byClass[:]...)
	out = appendNumbers(out, t.keyed, t.logged, t.priorities)
	out = appendNumbers(out, t.firstExpiry[:]...)
	out = appendFlag(appendNumbers(out, t.parkedUntil), t.dropped)
	return appendNumbers(out, t.expired, t.backdated, t.undated-uncounted)
}

func decodeTotals(value []byte) (t totals, err error) {
	d := decoder{rest: value}
	for c := range t.byClass {
		t.byClass[c] = d.number()
	}
	t.keyed, t.logged, t.priorities = d.number(), d.number(), d.number()
	for p := range t.firstExpiry {
		t.firstExpiry[p] = d.number()
	}
	t.parkedUntil, t.dropped = d.number(), d.flag()
	t.expired, t.backdated, t.undated = d.addedNumber(), d.addedNumber(), d.addedNumber()+uncounted
	return t, d.err
}
