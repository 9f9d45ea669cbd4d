package agenda

import "encoding/binary"

// note is what an agenda entry remembers. It is stored as poked (1 byte), firm (1), one byte
// with idle, interrupted and rechecked from its top bit down, holder (8) and progress.
type note struct {
	// poked says that the task was armed while a worker held it.
	poked bool
	firm  bool
	// idle says that the last turn knew of no work, at any time.
	idle bool
	// interrupted is Turn.Interrupted.
	interrupted bool
	// rechecked counts the rechecks that have been scheduled since the task was last armed.
	rechecked uint8
	// holder names the turn that holds the entry. The token cannot, since a poke replaces it. It
	// is cleared when a turn hands the task back.
	holder   uint64
	progress []byte
}

const (
	noteFixedSize  = 11
	idleBit        = 0x80
	interruptedBit = 0x40
)

// resting reports whether the task is due only for one of its late rechecks.
func (n note) resting() bool { return n.idle && n.rechecked > earlyRechecks }

func (n note) encode() []byte {
	b := make([]byte, 3, noteFixedSize+len(n.progress))
	if n.poked {
		b[0] = 1
	}
	if n.firm {
		b[1] = 1
	}
	b[2] = n.rechecked
	if n.interrupted {
		b[2] |= interruptedBit
	}
	if n.idle {
		b[2] |= idleBit
	}
	return append(binary.BigEndian.AppendUint64(b, n.holder), n.progress...)
}

func decodeNote(b []byte) note {
	if len(b) < noteFixedSize {
		return note{}
	}
	return note{
		poked: b[0] != 0, firm: b[1] != 0, idle: b[2]&idleBit != 0, interrupted: b[2]&interruptedBit != 0,
		rechecked: b[2] &^ (idleBit | interruptedBit), holder: binary.BigEndian.Uint64(b[3:]), progress: b[noteFixedSize:],
	}
}
