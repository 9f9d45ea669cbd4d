package main

import (
	"bytes"
	"strings"
)

// driver is one client's connection, in one protocol. It is not safe for concurrent use. Bodies are
// letters and digits, which no protocol needs to escape.
type driver interface {
	send(queue string, bodies [][]byte) error
	// receive waits for up to a second if told to. Its result is valid until the next call, and may
	// be passed to remove.
	receive(queue string, most int, wait bool) ([]message, error)
	remove(queue string, messages []message) error
	close()
}

// publisher is a driver whose protocol has topics.
type publisher interface {
	publish(topic string, body []byte) error
}

type message struct {
	body, receipt []byte
	// handle is what a client library takes in place of a receipt.
	handle any
}

// door is a way to reach a server. To measure another of kurir's, write its driver and list it in doors.
type door struct {
	name string
	// flags are what kurir serve needs to open the door.
	flags []string
	// prepare, unless nil, makes what stands for the queue in a protocol that has none.
	prepare func(*server) error
	dial    func(*server) (driver, error)
}

var doors = map[string]door{
	"mns":      {name: "MNS", dial: dialMNS},
	"json":     {name: "JSON", dial: dialJSON},
	"rocketmq": {name: "RocketMQ", flags: []string{"--rocketmq-listen=127.0.0.1:0"}, prepare: prepareRocketMQ, dial: dialRocketMQ},
}

// field is the text that stands around a value in a document. Finding it is all the parsing that the
// generator does, for every server alike; the ledger notices if that goes wrong.
type field struct{ before, after []byte }

func newField(pattern string) field {
	before, after, _ := strings.Cut(pattern, "*")
	return field{[]byte(before), []byte(after)}
}

func (f field) next(document []byte) (value, rest []byte, found bool) {
	if _, rest, found = bytes.Cut(document, f.before); !found {
		return nil, nil, false
	}
	return bytes.Cut(rest, f.after)
}

// wrap appends the field with a value to document.
func (f field) wrap(document, value []byte) []byte {
	return append(append(append(document, f.before...), value...), f.after...)
}

// scanMessages pairs each body in a document with its receipt.
func scanMessages(document []byte, body, receipt field) (messages []message) {
	for bodies, receipts := document, document; ; {
		var m message
		var found bool
		if m.body, bodies, found = body.next(bodies); !found {
			return messages
		}
		m.receipt, receipts, _ = receipt.next(receipts)
		messages = append(messages, m)
	}
}
