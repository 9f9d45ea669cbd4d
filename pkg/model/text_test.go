package model_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/model"
)

func TestOnlyTextThatEscapingBlowsUpGoesAsBase64(t *testing.T) {
	repeated := func(text string, size int) []byte { return bytes.Repeat([]byte(text), size/len(text)) }
	assert.True(t, model.FitsAsText(repeated("\x01", 580<<10)))
	assert.True(t, model.FitsAsText(repeated("plain é ", model.MaxBodyLimit)))
	assert.True(t, model.FitsAsText(repeated(`{"name":"value"},`, 2<<20)))
	for _, text := range []string{"\x01", `"`, "&", "\n", "\u2028"} {
		assert.False(t, model.FitsAsText(repeated(text, model.LargeBody)), "%q", text)
	}
}
