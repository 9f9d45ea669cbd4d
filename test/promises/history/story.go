package history

import (
	"fmt"
	"slices"
	"time"
)

// The checks of what kurir's own history says.
const (
	TrueStory  = "a true story"
	WholeStory = "a whole story"
)

// Story is what kurir said had become of a message at the endpoints of its topic.
type Story struct {
	Span
	ID string
	// At holds what was said of each place. It is nil if kurir did not know the id.
	At map[string]Said
	// Listed says that the story is from a list, and so covers one place only.
	Listed bool
	// Final says that everything had come to rest.
	Final bool
}

// Said is a state, and how many of the attempts that were shown the endpoint had accepted and refused.
type Said struct {
	State             string
	Accepted, Refused int
}

// CheckStories returns the violations of TrueStory and WholeStory alone. It is for endpoints that
// have no filter, whose messages nobody purges, and that run out of no attempts.
func (h History) CheckStories() (found []Violation) {
	x := h.index()
	byID := map[string]*message{}
	for _, m := range x.messages {
		for _, e := range m.events {
			if e.ID != "" {
				byID[e.ID] = m
			}
		}
	}
	for _, story := range h.Stories {
		m := byID[story.ID]
		if m == nil {
			m = &message{name: story.ID}
		}
		for place, said := range story.At {
			if said.State == "discarded" && m.has(Cancel, OK, Unknown) {
				continue
			}
			lie := said.lie(m.at[place], story.Ended)
			if story.Final && said.State == "unknown" && len(m.at[place]) == 0 && !m.has(Cancel, OK, Unknown) {
				lie = "there was no push whose record could be lost"
			}
			if lie != "" {
				found = append(found, m.violates(TrueStory, fmt.Sprintf("is %+v at %s, but %s", said, place, lie)))
			}
		}
		// One that was cancelled or rolled back has no story that a fault could not lose.
		withdrawable := slices.ContainsFunc(m.events, func(e *Event) bool { return e.Half || e.Kind == Cancel })
		if !story.Listed && m.stored != nil && !withdrawable {
			found = append(found, x.checkWhole(m, story, h.FaultsEnded)...)
		}
	}
	return found
}

// lie says what is wrong with an answer that was given by a certain time, or is empty.
func (s Said) lie(events []*Event, by time.Time) string {
	pushes := map[Outcome]int{}
	for _, e := range events {
		if e.Kind == Push && e.Began.Before(by) {
			pushes[e.Outcome]++
		}
	}
	switch {
	case !slices.Contains([]string{"delivered", "waiting", "retrying", "unknown"}, s.State):
		return "nothing that happened leads to that state"
	case s.State == "delivered" && s.Accepted == 0:
		return "no attempt shows it"
	case s.Accepted > pushes[OK]:
		return fmt.Sprintf("the endpoint had accepted %d pushes", pushes[OK])
	case s.Refused > pushes[Refused]:
		return fmt.Sprintf("the endpoint had refused %d pushes", pushes[Refused])
	}
	return ""
}

// checkWhole lets a fault lose the record of a push, and nothing else.
func (x *index) checkWhole(m *message, story Story, faultsEnded time.Time) (found []Violation) {
	if story.At == nil {
		return []Violation{m.violates(WholeStory, "was acknowledged, but has no story")}
	}
	for place, about := range x.places {
		if !about.Endpoint || !x.bound(m, place) {
			continue
		}
		said, told := story.At[place]
		acceptedSince := slices.ContainsFunc(m.at[place], func(e *Event) bool { return e.mayFinish() && e.Began.After(faultsEnded) })
		if !told || story.Final && acceptedSince && said.State != "delivered" {
			found = append(found, m.violates(WholeStory, fmt.Sprintf("is %+v at %s", said, place)))
		}
	}
	return found
}
