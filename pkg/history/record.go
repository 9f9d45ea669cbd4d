package history

import (
	"encoding/binary"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// A record is a list of trails. These bounds keep it within what DynamoDB's logs hold inline.
const (
	maxRecordTrails = 256
	maxRecordEvents = 1500
	// maxRecordSpan is how many milliseconds apart the messages of one record in a trailLog may be.
	// So a message's records are all within that much of its time.
	maxRecordSpan = 2000
)

// The flags of a stored trail say which fields follow. Its events are then plain, or have these too.
const (
	hasRouting = 1 << iota
	hasTag
	hasDetails
	hasFirst
	hasLongEvents
)

type recordEncoder struct {
	encoder
	texts    table[string]
	subjects table[subject]
	forms    table[*form]
	routings table[*routing]
	previous *trail
}

// encodeRecord returns a record's body, which starts with the time of its oldest message.
func encodeRecord(trails []*trail) (body []byte, last int64) {
	oldest := trails[0].time()
	for _, t := range trails {
		oldest, last = min(oldest, t.time()), max(last, t.last())
	}
	e := recordEncoder{
		texts: table[string]{}, subjects: table[subject]{}, forms: table[*form]{}, routings: table[*routing]{},
		previous: &trail{key: model.FirstID(time.UnixMilli(oldest))},
	}
	e.number(oldest)
	e.count(len(trails))
	for _, t := range trails {
		e.trail(t)
		e.previous = t
	}
	return e.encoder, last
}

func counterOf(id model.ID) int64 { return int64(binary.BigEndian.Uint32(id[6:])) }

func flagsOf(t *trail) (flags int) {
	set := func(flag int, present bool) {
		if present {
			flags |= flag
		}
	}
	set(hasRouting, t.routing != nil)
	set(hasTag, t.tag != "")
	set(hasDetails, t.senderID != "" || t.deduplicationID != "" || t.orderKey != "" || t.due != t.time())
	set(hasFirst, t.first != tailOf(t.key))
	for i := range t.events {
		set(hasLongEvents, t.events[i].nextTry != 0 || t.events[i].copy != t.first)
	}
	return flags
}

func (e *recordEncoder) trail(t *trail) {
	flags := flagsOf(t)
	e.count(flags)
	e.number(t.time() - e.previous.time())
	e.number(counterOf(t.key) - counterOf(e.previous.key))
	e.raw(t.key[stemSize:])
	if flags&hasRouting != 0 {
		e.routings.write(&e.encoder, t.routing, func() { e.routing(t.routing) })
	}
	if flags&hasTag != 0 {
		e.listedText(t.tag)
	}
	if flags&hasDetails != 0 {
		e.text(t.senderID)
		e.text(t.deduplicationID)
		e.listedText(t.orderKey)
		e.number(t.offset)
		e.number(t.due - t.time())
	}
	if flags&hasFirst != 0 {
		e.raw(t.first[:])
	}
	e.count(len(t.events))
	at := t.time()
	for i := range t.events {
		ev := &t.events[i]
		e.forms.write(&e.encoder, ev.form, func() { e.form(ev.form) })
		e.number(ev.at - at)
		e.number(ev.latency)
		at = ev.at
		if flags&hasLongEvents != 0 {
			e.raw(ev.copy[:])
			e.number(gapAfter(ev.at, ev.nextTry))
		}
	}
}

// gapAfter keeps 0 for no time at all.
func gapAfter(at, next int64) int64 {
	if next == 0 {
		return 0
	}
	return max(next-at, 1)
}

func (e *recordEncoder) listedText(s string) { e.texts.write(&e.encoder, s, func() { e.text(s) }) }

func (e *recordEncoder) form(f *form) {
	e.subjects.write(&e.encoder, f.sub, func() { e.subject(f.sub) })
	e.count(int(f.kind))
	e.count(f.number)
	e.count(f.status)
	e.listedText(f.endpoint)
	e.listedText(f.reason)
	e.listedText(f.response)
}

func (e *encoder) routing(r *routing) {
	e.raw(r.newest[:])
	e.count(len(r.filtered))
	for _, sub := range r.filtered {
		e.subject(sub)
	}
}

func (d *decoder) routing() *routing {
	r := &routing{newest: [stemSize]byte(d.take(stemSize))}
	for range d.count() {
		r.filtered = append(r.filtered, d.subject())
	}
	return r
}

type recordDecoder struct {
	*decoder
	texts    []string
	subjects []subject
	forms    []*form
	routings []*routing
	// time and counter are those of the previous trail's key.
	time, counter int64
}

// decodeRecord returns a record's trails of the messages from one time to another, both included.
func decodeRecord(value []byte, from, to int64) (trails []*trail, err error) {
	_, body := unwrap(value)
	d := recordDecoder{decoder: body, time: body.number()}
	if d.time > to {
		return nil, d.err
	}
	var t trail
	for range d.count() {
		d.trail(&t)
		if d.time >= from && d.time <= to {
			trails = append(trails, new(t))
			t.events = nil
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	return trails, nil
}

// trail reuses the memory of t's events.
func (d *recordDecoder) trail(t *trail) {
	flags := d.unsigned()
	d.time += d.number()
	d.counter += d.number()
	*t = trail{key: tail(d.take(len(tail{}))).on(model.FirstID(time.UnixMilli(d.time))), due: d.time, events: t.events[:0]}
	binary.BigEndian.PutUint32(t.key[6:], uint32(d.counter))
	if flags&hasRouting != 0 {
		t.routing = readListed(d.decoder, &d.routings, d.routing)
	}
	if flags&hasTag != 0 {
		t.tag = d.listedText()
	}
	if flags&hasDetails != 0 {
		t.senderID, t.deduplicationID, t.orderKey, t.offset = d.text(), d.text(), d.listedText(), d.number()
		t.due += d.number()
	}
	t.first = tailOf(t.key)
	if flags&hasFirst != 0 {
		t.first = tail(d.take(len(tail{})))
	}
	at, events := d.time, d.count()
	if events > cap(t.events) {
		t.events = make([]event, 0, events)
	}
	for range events {
		ev := event{form: readListed(d.decoder, &d.forms, d.form), at: at + d.number(), latency: d.number(), copy: t.first}
		at = ev.at
		if flags&hasLongEvents != 0 {
			ev.copy = tail(d.take(len(tail{})))
			if gap := d.number(); gap != 0 {
				ev.nextTry = ev.at + gap
			}
		}
		t.events = append(t.events, ev)
	}
}

func (d *recordDecoder) listedText() string { return readListed(d.decoder, &d.texts, d.text) }

func (d *recordDecoder) form() *form {
	return &form{
		sub: readListed(d.decoder, &d.subjects, d.subject), kind: kind(d.unsigned()), number: int(d.unsigned()), status: int(d.unsigned()),
		endpoint: d.listedText(), reason: d.listedText(), response: d.listedText(),
	}
}
