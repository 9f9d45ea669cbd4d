package model

import (
	"bytes"
	"encoding/base64"
)

// worstEscape is what a control character takes in JSON that is itself a string in Lambda's JSON.
const worstEscape = len(`\\u0000`)

// FitsAsText reports whether a body may be answered as text. A large one that escaping would blow
// up goes as base64 instead, so that every message fits in an answer on every host.
func FitsAsText(body []byte) bool {
	room := base64.StdEncoding.EncodedLen(max(len(body), LargeBody))
	if len(body)*worstEscape <= room {
		return true
	}
	// Lambda's JSON takes six bytes for each of these three.
	size := 3 * (bytes.Count(body, []byte("\u2028")) + bytes.Count(body, []byte("\u2029")))
	for _, b := range body {
		switch {
		case b == '\n', b == '\t':
			size += len(`\\n`)
		case b == '"', b == '\\', b == '<', b == '>', b == '&', b == '\r':
			size += len(`&amp;`)
		case b < ' ':
			size += worstEscape
		default:
			size++
		}
	}
	return size <= room
}
