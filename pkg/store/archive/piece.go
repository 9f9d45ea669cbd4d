package archive

import (
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A segment is a run of pieces in the protobuf wire format, each after its length. These numbers are
// the format. Empty and zero fields are left out; times are Unix milliseconds.
const (
	fieldKind protowire.Number = iota + 1
	fieldOwner
	fieldID
	fieldKey
	fieldOffset
	fieldExpires
	fieldPayload
	fieldSharedID
	fieldSharedSize
	fieldDue
	fieldPriority
	fieldToken
	fieldAttempts
	fieldReceived
	fieldNote
	fieldFirstDue
	fieldRepeatUntil
	fieldRelay
	fieldSpace
	fieldName
	fieldCount

	lastField = fieldCount
)

// fields holds a piece's values by their numbers. A field is a number or bytes, never both.
type fields struct {
	numbers [lastField + 1]uint64
	bytes   [lastField + 1][]byte
	// present has a bit for each number that is written, which a time is even if it is 0.
	present uint32
}

func (f *fields) setNumber(n protowire.Number, value uint64) {
	if value != 0 {
		f.numbers[n], f.present = value, f.present|1<<n
	}
}

func (f *fields) setTime(n protowire.Number, t time.Time) {
	if !t.IsZero() {
		f.numbers[n], f.present = uint64(t.UnixMilli()), f.present|1<<n
	}
}

func (f *fields) setID(n protowire.Number, id *model.ID) {
	if *id != (model.ID{}) {
		f.bytes[n] = id[:]
	}
}

func (f *fields) time(n protowire.Number) time.Time {
	if f.present&(1<<n) == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(f.numbers[n]))
}

func (f *fields) id(n protowire.Number) (id model.ID) {
	copy(id[:], f.bytes[n])
	return id
}

func appendPiece(segment []byte, p *store.Piece) []byte {
	var f fields
	f.setNumber(fieldKind, uint64(p.Kind))
	f.setID(fieldOwner, &p.Owner)
	f.setID(fieldID, &p.ID)
	f.setID(fieldSharedID, &p.Shared.ID)
	f.setNumber(fieldSharedSize, uint64(p.Shared.Size))
	f.setNumber(fieldOffset, uint64(p.Offset))
	f.setNumber(fieldPriority, uint64(p.Priority))
	f.setNumber(fieldToken, p.Token)
	f.setNumber(fieldAttempts, uint64(p.Attempts))
	f.setNumber(fieldCount, uint64(p.Count))
	f.setTime(fieldExpires, p.Expires)
	f.setTime(fieldDue, p.Due)
	f.setTime(fieldReceived, p.Received)
	f.setTime(fieldFirstDue, p.FirstDue)
	f.setTime(fieldRepeatUntil, p.RepeatUntil)
	f.bytes[fieldKey], f.bytes[fieldSpace], f.bytes[fieldName] = []byte(p.Key), []byte(p.Space), []byte(p.Name)
	f.bytes[fieldPayload], f.bytes[fieldNote], f.bytes[fieldRelay] = p.Payload, p.Note, p.Relay

	out := make([]byte, 0, 160+len(p.Payload))
	for n := fieldKind; n <= lastField; n++ {
		if f.present&(1<<n) != 0 {
			out = protowire.AppendVarint(protowire.AppendTag(out, n, protowire.VarintType), f.numbers[n])
		} else if len(f.bytes[n]) > 0 {
			out = protowire.AppendBytes(protowire.AppendTag(out, n, protowire.BytesType), f.bytes[n])
		}
	}
	return protowire.AppendBytes(segment, out)
}

func eachPiece(segment []byte, visit func(*store.Piece) error) error {
	for len(segment) > 0 {
		encoded, size := protowire.ConsumeBytes(segment)
		if size < 0 {
			return errDamaged
		}
		segment = segment[size:]
		p, err := decodePiece(encoded)
		if err == nil {
			err = visit(p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decodePiece refuses a field or a kind that it does not know, since a restore without it would lose something.
func decodePiece(encoded []byte) (*store.Piece, error) {
	var f fields
	for len(encoded) > 0 {
		n, wireType, size := protowire.ConsumeTag(encoded)
		if size < 0 {
			return nil, errDamaged
		}
		encoded = encoded[size:]
		switch {
		case n > lastField:
			return nil, errNewer
		case wireType == protowire.VarintType:
			f.numbers[n], size = protowire.ConsumeVarint(encoded)
			f.present |= 1 << n
		case wireType == protowire.BytesType:
			var value []byte
			value, size = protowire.ConsumeBytes(encoded)
			f.bytes[n] = slices.Clip(value)
		default:
			return nil, errDamaged
		}
		if size < 0 {
			return nil, errDamaged
		}
		encoded = encoded[size:]
	}
	switch kind := f.numbers[fieldKind]; {
	case kind > uint64(store.LastPieceKind):
		return nil, errNewer
	case kind == 0 || f.numbers[fieldSharedSize] > maxSegment:
		return nil, errDamaged
	}
	return f.piece(), nil
}

func (f *fields) piece() *store.Piece {
	return &store.Piece{
		Kind: store.PieceKind(f.numbers[fieldKind]), Owner: f.id(fieldOwner),
		Entry: store.Entry{
			Ref: store.Ref{ID: f.id(fieldID), Key: string(f.bytes[fieldKey]), Offset: int64(f.numbers[fieldOffset])},
			State: store.State{
				Due: f.time(fieldDue), Priority: uint8(f.numbers[fieldPriority]), Token: f.numbers[fieldToken],
				Attempts: int(f.numbers[fieldAttempts]), Received: f.time(fieldReceived), Note: f.bytes[fieldNote],
			},
			Expires: f.time(fieldExpires), Payload: f.bytes[fieldPayload],
		},
		Shared:   store.PayloadRef{ID: f.id(fieldSharedID), Size: int(f.numbers[fieldSharedSize])},
		FirstDue: f.time(fieldFirstDue), RepeatUntil: f.time(fieldRepeatUntil), Relay: f.bytes[fieldRelay],
		Space: string(f.bytes[fieldSpace]), Name: string(f.bytes[fieldName]), Count: int64(f.numbers[fieldCount]),
	}
}
