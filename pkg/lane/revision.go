package lane

// Revision is the same for a lane until this process claims, changes or deletes one of its entries.
// What is put there, or what time does, shows in its counts instead.
type Revision *byte

// Revision returns the lane's present Revision.
func (l *Lane) Revision() Revision {
	current, _ := l.keeper.revisions.LoadOrStore(l.ID, Revision(new(byte)))
	return current.(Revision)
}

func (l *Lane) revised() { l.keeper.revisions.Delete(l.ID) }
