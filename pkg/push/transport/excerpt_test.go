package transport

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnExcerptHasAPagesTextAndMarksItsCut(t *testing.T) {
	page := "<!DOCTYPE html>\n<html><head><STYLE>" + strings.Repeat("p > a { color: red }", 50) + "</STYLE><!-- a > b --><title>Error</title></head>" +
		"<body><script src=x></script>\n<pre>Cannot POST /a?b&amp;c</pre></body></html>"
	assert.Equal(t, "Error Cannot POST /a?b&c", excerpt("Text/HTML; charset=utf-8", []byte(page)))
	assert.Equal(t, page[:MaxResponse]+CutMark, excerpt("text/plain", []byte(page)))
	assert.Equal(t, strings.Repeat("x ", MaxResponse/2)+CutMark, excerpt("text/html", []byte(strings.Repeat("<p>x", 1000))))
	assert.Equal(t, "<b>", excerpt("", []byte("<b>")))
}
