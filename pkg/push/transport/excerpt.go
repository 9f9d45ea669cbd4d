package transport

import (
	"html"
	"strings"
)

// CutMark ends an excerpt that leaves something out.
const CutMark = "…"

// excerpt returns the start of an answer's body. Of an HTML page it returns the start of the text,
// since the markup would fill it before any cause appears.
func excerpt(contentType string, body []byte) string {
	text := string(body)
	if strings.Contains(strings.ToLower(contentType), "html") {
		text = pageText(text)
	}
	return Shorten(text)
}

// Shorten returns as much of an answer as is kept.
func Shorten(text string) string {
	if len(text) > MaxResponse {
		return text[:MaxResponse] + CutMark
	}
	return text
}

// pageText drops tags, comments, styles and scripts. The result is only ever shown as text.
func pageText(page string) string {
	var words []string
	for size := 0; page != "" && size <= 2*MaxResponse; {
		text, rest, _ := strings.Cut(page, "<")
		for word := range strings.FieldsSeq(html.UnescapeString(text)) {
			words, size = append(words, word), size+len(word)
		}
		_, page, _ = strings.Cut(rest, endOfMarkup(rest))
	}
	return strings.Join(words, " ")
}

// endOfMarkup returns what ends the markup that follows a <.
func endOfMarkup(markup string) string {
	if strings.HasPrefix(markup, "!--") {
		return "-->"
	}
	for _, name := range []string{"style", "script"} {
		if written := markup[:min(len(markup), len(name))]; strings.EqualFold(written, name) {
			return "</" + written + ">"
		}
	}
	return ">"
}
