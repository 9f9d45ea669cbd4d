package history

// filters says which of a place's two filters pass a message. Change is nil if there is only the first.
type filters struct {
	first, second bool
	change        *Event
}

func (x *index) filters(m *message, place string) filters {
	f := filters{first: lists(x.places[place].Tags, m.first.Tag)}
	if changes := x.done(Filter, place); len(changes) > 0 {
		f.change, f.second = changes[0], lists(changes[0].Wants, m.first.Tag)
	}
	return f
}

// passes reports whether the place's filters have to let a stored message in, at once or by a backfill.
func (x *index) passes(m *message, place string) bool {
	f := x.filters(m, place)
	if f.first {
		return f.change == nil || f.second || m.stored.precedes(f.change)
	}
	return f.second && f.change.Outcome == OK && (f.change.precedes(m.first) || x.opened[place].precedesOnEveryClock(m.first))
}

// mayAwaitBackfill reports whether the first filter may have served e, while only the second passes earlier.
func (x *index) mayAwaitBackfill(earlier, m *message, e *Event) bool {
	f := x.filters(m, e.Place)
	return f.change != nil && f.first && !f.change.precedes(e) && !x.filters(earlier, e.Place).first
}

func (x *index) checkWanted(m *message, e *Event) []Violation {
	if !lists(e.Wants, m.first.Key) {
		return []Violation{m.violates(OnlyNamed, "came out at "+e.Place+" for a consumer that did not name its Lite topic")}
	}
	f := x.filters(m, e.Place)
	byFirst := f.first && (f.change == nil || !f.change.precedes(m.first))
	bySecond := f.second && !e.precedes(f.change)
	if !byFirst && !bySecond {
		return []Violation{m.violates(OnlyPassed, "came out at "+e.Place+", whose filter does not pass it", x.done(Filter, e.Place)...)}
	}
	return nil
}
