package lane

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A receipt carries the entry's whole state under a MAC, so using one needs no read. The layout is:
// version (1 byte), ID (16), token (8), priority (1), then as varints the deadline, first receive,
// attempts and offset, then the key, then the MAC (16).
const (
	receiptVersion   = 1
	receiptFixedSize = 26
	macSize          = 16
	maxReceiptLength = 512
)

var receiptEncoding = base64.RawURLEncoding.Strict()

// ErrStale is the result for a genuine receipt that no longer works.
var ErrStale = model.Errorf(model.StaleReceipt, "the receipt was already used, or its lease has ended")

var errForeign = model.Errorf(model.InvalidReceipt, "this is not a receipt that was issued here, for this resource")

// Receipt is the right to change an entry, until Deadline, for as long as it has this token.
type Receipt struct {
	store.Ref
	State    store.State
	Deadline time.Time
}

// Signer issues and checks receipts.
type Signer struct{ desks sync.Pool }

// desk is a MAC with room for the work on one receipt.
type desk struct {
	hash         hash.Hash
	scope        model.ID
	sum          [sha256.Size]byte
	binary, text [maxReceiptLength]byte
}

// NewSigner returns a Signer for a secret.
func NewSigner(secret []byte) *Signer {
	return &Signer{desks: sync.Pool{New: func() any { return &desk{hash: hmac.New(sha256.New, secret)} }}}
}

// Sign returns a receipt as URL-safe text that only works within scope.
func (s *Signer) Sign(scope model.ID, r *Receipt) string {
	d := s.desks.Get().(*desk)
	defer s.desks.Put(d)
	b := append(d.binary[:0], receiptVersion)
	b = append(b, r.ID[:]...)
	b = append(binary.BigEndian.AppendUint64(b, r.State.Token), r.State.Priority)
	for _, number := range [...]uint64{millis(r.Deadline), millis(r.State.Received), uint64(r.State.Attempts), uint64(r.Offset)} {
		b = binary.AppendUvarint(b, number)
	}
	b = append(b, r.Key...)
	return string(receiptEncoding.AppendEncode(d.text[:0], append(b, d.mac(scope, b)...)))
}

// Check reads a receipt. It fails with model.InvalidReceipt unless Sign made the text for scope, and
// with ErrStale from its deadline on.
func (s *Signer) Check(scope model.ID, text string, now time.Time) (Receipt, error) {
	if len(text) > maxReceiptLength {
		return Receipt{}, errForeign
	}
	d := s.desks.Get().(*desk)
	defer s.desks.Put(d)
	b, err := receiptEncoding.AppendDecode(d.binary[:0], append(d.text[:0], text...))
	if err != nil || len(b) < receiptFixedSize+macSize || b[0] != receiptVersion {
		return Receipt{}, errForeign
	}
	b, mac := b[:len(b)-macSize], b[len(b)-macSize:]
	if !hmac.Equal(mac, d.mac(scope, b)) {
		return Receipt{}, errForeign
	}
	r := Receipt{
		Ref:   store.Ref{ID: model.ID(b[1:17])},
		State: store.State{Token: binary.BigEndian.Uint64(b[17:]), Priority: b[25]},
	}
	b = b[receiptFixedSize:]
	next := func() uint64 {
		number, n := binary.Uvarint(b)
		b = b[n:]
		return number
	}
	r.Deadline, r.State.Received = fromMillis(next()), fromMillis(next())
	r.State.Attempts, r.Offset = int(next()), int64(next())
	r.Key = string(b)
	if !now.Before(r.Deadline) {
		return Receipt{}, ErrStale
	}
	return r, nil
}

func (d *desk) mac(scope model.ID, data []byte) []byte {
	d.scope = scope
	d.hash.Reset()
	d.hash.Write(d.scope[:])
	d.hash.Write(data)
	return d.hash.Sum(d.sum[:0])[:macSize]
}
