package cli

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Remote holds the flags of a command that calls a server and prints what it answers.
type Remote struct {
	Connection `group:"Connection"`
	JSON       bool `help:"Print JSON, one object a line."`
}

func unsafeRune(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// plain escapes whatever a terminal would obey instead of showing.
func plain(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unsafeRune(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// plainLines is plain, but keeps line breaks.
func plainLines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = plain(lines[i])
	}
	return strings.Join(lines, "\n")
}

// brief cuts text to fit a table.
func brief(text string) string {
	const width = 80
	if cut := fmt.Sprintf("%.*s", width, text); len(cut) < len(text) {
		return cut + "…"
	}
	return text
}

func printJSON(out io.Writer, value any) error {
	line, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	// JSON lets some control characters stand. They can only be inside a string, where \u is the same.
	safe := make([]byte, 0, len(line)+1)
	for _, r := range string(line) {
		if r >= unicode.MaxASCII && unsafeRune(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	_, err = out.Write(append(safe, '\n'))
	return err
}

// table prints aligned columns, once it is flushed.
type table struct {
	columns *tabwriter.Writer
	out     *bufio.Writer
}

func newTable(out io.Writer) table {
	buffered := bufio.NewWriter(out)
	return table{tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0), buffered}
}

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = plain(showCell(cell))
	}
	fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
}

func (t table) flush() error {
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}

func showCell(cell any) string {
	var text string
	switch value := cell.(type) {
	case *string:
		if value != nil {
			text = *value
		}
	case time.Time:
		if !value.IsZero() {
			text = value.Local().Format(time.DateTime)
		}
	case *wire.Filter:
		if value != nil {
			text = brief(value.Expression)
		}
	case wire.Counts:
		text = strconv.FormatInt(value.Total, 10)
		if value.Capped {
			text += "+"
		}
	default:
		text = fmt.Sprint(cell)
	}
	if text == "" {
		return "-"
	}
	return text
}

// layout says how items are shown in a table.
type layout[T any] struct {
	header []any
	row    func(*T) []any
}

// printList prints up to limit items, or all if that is 0.
func printList[T any](streams Streams, asJSON bool, items iter.Seq2[T, error], shape layout[T], limit int) error {
	rows, count := newTable(streams.Out), 0
	for item, err := range items {
		if err != nil {
			return err
		}
		if count == limit && limit > 0 {
			defer streams.say("There are more than these %d: raise --limit, or set it to 0.", limit)
			break
		}
		count++
		if asJSON {
			if err := printJSON(rows.out, &item); err != nil {
				return err
			}
			continue
		}
		if count == 1 {
			rows.row(shape.header...)
		}
		rows.row(shape.row(&item)...)
	}
	if count == 0 && !asJSON {
		streams.say("There are none.")
	}
	return rows.flush()
}

// printFields prints a document, as JSON or as a row for each of its values.
func (r *Remote) printFields(out io.Writer, document any) error {
	if r.JSON {
		return printJSON(out, document)
	}
	text, err := json.Marshal(document, json.Deterministic(true))
	if err != nil {
		return err
	}
	rows, decoder := newTable(out), jsontext.NewDecoder(bytes.NewReader(text))
	for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
		within, position := decoder.StackIndex(decoder.StackDepth())
		if isName := within == '{' && position%2 == 1; isName || strings.ContainsRune("{}[]", rune(token.Kind())) {
			continue
		}
		path, value := strings.ReplaceAll(string(decoder.StackPointer())[1:], "/", "."), token.String()
		var duration units.Seconds
		if name, timed := strings.CutSuffix(path, "Seconds"); timed && duration.UnmarshalText([]byte(value)) == nil {
			path, value = name, duration.String()
		}
		rows.row(strings.TrimPrefix(path, "status."), value)
	}
	return rows.flush()
}
