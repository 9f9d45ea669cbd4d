package filter

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kurir-mq/kurir/pkg/model"
)

// tokenKind is a keyword in upper case, a symbol, or one of the constants below.
type tokenKind string

const (
	endToken     tokenKind = "the end of the expression"
	stringToken  tokenKind = "a string in single quotes"
	floatToken   tokenKind = "a decimal number"
	integerToken tokenKind = "an integer"
	nameToken    tokenKind = "a name"
	quotedToken  tokenKind = "a name in quotes"
	blankToken   tokenKind = "space or a comment"
	symbolToken  tokenKind = "a symbol"
)

type token struct {
	kind   tokenKind
	text   string
	offset int
}

var keywords = []string{
	"AND", "BETWEEN", "CONTAINS", "ENDSWITH", "FALSE", "IN", "IS", "NOT", "NULL", "OR", "STARTSWITH", "TRUE",
}

// lexicon lists the tokens; the first pattern that matches wins. Any other character is a symbol,
// for the parser to refuse.
var lexicon = []struct {
	kind    tokenKind
	pattern string
}{
	{blankToken, `[\s\p{Zs}\x{FEFF}]+|--[^\r\n]*|/\*.*?\*/`},
	{stringToken, `'(?:[^']|'')*'`},
	{quotedToken, `"(?:[^"]|"")*"|\x60(?:[^\x60]|\x60\x60)*\x60`},
	{floatToken, `(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+`},
	{integerToken, `\d+[lL]?`},
	{nameToken, `[A-Za-z_$][\w$]*`},
	{symbolToken, `<>|<=|>=|!=|==|&&|\|\||/\*|.`},
}

// tokenPattern has a group for each entry of lexicon. It is built on first use, so that a cold
// start does not pay for it.
var tokenPattern = sync.OnceValue(func() *regexp.Regexp {
	groups := make([]string, len(lexicon))
	for i, entry := range lexicon {
		groups[i] = "(" + entry.pattern + ")"
	}
	return regexp.MustCompile(`(?s)^(?:` + strings.Join(groups, "|") + `)`)
})

// tokenize returns the expression's tokens, the last of which is an endToken.
func tokenize(expression string) ([]token, error) {
	var tokens []token
	for offset := 0; offset < len(expression); {
		groups := tokenPattern().FindStringSubmatch(expression[offset:])
		found := token{kind: lexicon[slices.Index(groups[1:], groups[0])].kind, text: groups[0], offset: offset}
		offset += len(found.text)
		upper := strings.ToUpper(found.text)
		switch {
		case found.kind == blankToken:
			continue
		case found.text == "'":
			return nil, errorAt(model.SQLFilter, expression, found.offset, "the string is never closed")
		case found.text == `"` || found.text == "`":
			return nil, errorAt(model.SQLFilter, expression, found.offset, "the quoted name is never closed")
		case found.text == "/*":
			return nil, errorAt(model.SQLFilter, expression, found.offset, "the comment is never closed")
		case found.kind == symbolToken:
			found.kind = tokenKind(found.text)
		case found.kind == nameToken && slices.Contains(keywords, upper):
			found.kind = tokenKind(upper)
		}
		tokens = append(tokens, found)
	}
	return append(tokens, token{kind: endToken, offset: len(expression)}), nil
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

// unquote reads a string or a quoted name, in which a doubled quote stands for one.
func unquote(s string) string { return strings.ReplaceAll(s[1:len(s)-1], s[:1]+s[:1], s[:1]) }

// spellName quotes a name only if it would not read back without.
func spellName(name string) string {
	if tokens, err := tokenize(name); err == nil && tokens[0].kind == nameToken && tokens[0].text == name {
		return name
	}
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

// spellTokens joins tokens with single spaces, and keywords in upper case.
func spellTokens(tokens []token) string {
	words := make([]string, len(tokens)-1)
	for i := range words {
		words[i] = tokens[i].text
		if keyword := string(tokens[i].kind); slices.Contains(keywords, keyword) {
			words[i] = keyword
		}
	}
	return strings.Join(words, " ")
}
