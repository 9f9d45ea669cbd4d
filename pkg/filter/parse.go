package filter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kurir-mq/kurir/pkg/model"
)

const singleQuotesHint = "strings take single quotes"

// hints answer what people bring along from other languages.
var hints = map[string]string{
	"!=":   "write <>",
	"==":   "write =",
	"&&":   "write AND",
	"||":   "write OR",
	".":    `put such a name in quotes: "order.id"`,
	"-":    `there is no arithmetic; put such a name in quotes: "order-id"`,
	"+":    "there is no arithmetic",
	"*":    "to pass every message, use no filter",
	"LIKE": "use CONTAINS, STARTSWITH or ENDSWITH",
}

// parser descends through the levels of precedence. It keeps the first error and then sees only
// the end of the input, so every loop stops and callers need no checks.
type parser struct {
	source string
	tokens []token
	// tightNot makes NOT take only the next operand, as RocketMQ does. In SQL it takes a whole comparison.
	tightNot bool
	// lastEnclosed is what the latest pair of parentheses held.
	lastEnclosed *node
	depth        int
	err          error
}

// compileSQL reads an expression both as SQL does and as RocketMQ does. The two differ only after a
// NOT without parentheses. Such a filter keeps both readings, so it never passes less than RocketMQ.
func compileSQL(expression string) (*Filter, error) {
	tokens, err := tokenize(expression)
	if err != nil {
		return nil, err
	}
	standard, err := (&parser{source: expression, tokens: tokens}).parse()
	tight, tightErr := (&parser{source: expression, tokens: tokens, tightNot: true}).parse()
	switch {
	case err != nil && tightErr != nil:
		return nil, err
	case err != nil:
		standard = tight
	}
	compiled := &Filter{language: model.SQLFilter, condition: standard, canonical: standard.String()}
	if tightErr == nil && tight.String() != compiled.canonical {
		compiled.rocketMQReading, compiled.canonical = tight, spellTokens(tokens)
	}
	return compiled, nil
}

func (p *parser) parse() (*node, error) {
	root := p.or()
	p.expect(endToken)
	p.needCondition(root)
	return root, p.err
}

func (p *parser) or() *node { return p.series(opOr, p.and) }

func (p *parser) and() *node { return p.series(opAnd, p.not) }

func (p *parser) not() *node {
	start := p.tokens[0]
	if p.tightNot || !p.accept("NOT") {
		return p.equality()
	}
	operand := p.needCondition(p.nested(start, p.not))
	n := p.apply(opNot, operand)
	n.offset, n.bare = start.offset, operand.op.compares() && operand != p.lastEnclosed
	return n
}

// series parses a run of ANDs or ORs into one node, however it is parenthesized.
func (p *parser) series(op operator, operand func() *node) *node {
	parts := []*node{operand()}
	for p.accept(spellings[op]) {
		parts = append(parts, operand())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	var flat []*node
	for _, part := range parts {
		p.needCondition(part)
		if part.op == op {
			flat = append(flat, part.operands...)
		} else {
			flat = append(flat, part)
		}
	}
	return p.apply(op, flat...)
}

func (p *parser) equality() *node {
	left := p.comparison()
	for {
		op, found := p.acceptOperator(opEqual, opIsNull)
		switch {
		case !found:
			return left
		case op == opIsNull:
			left = p.apply(op, left)
			left.negated = p.accept("NOT")
			p.expect("NULL")
		default:
			right := p.rightSide(p.comparison)
			p.needEquatable(left, right)
			left = p.apply(op, left, right)
		}
	}
}

func (p *parser) comparison() *node {
	left := p.unary()
	for {
		negated, first := p.accept("NOT"), opLess
		if negated {
			first = opBetween
		}
		op, found := p.acceptOperator(first, opEndsWith)
		if !found {
			if negated {
				p.unexpected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")
			}
			return left
		}
		switch op {
		case opBetween:
			left = p.between(left, negated)
		case opIn:
			left = p.in(left)
		case opContains, opStartsWith, opEndsWith:
			left = p.apply(op, left)
			left.literal = textValue(p.quoted())
		default:
			left = p.apply(op, p.needOrdered(left), p.needOrdered(p.rightSide(p.unary)))
		}
		left.negated = negated
	}
}

func (p *parser) between(subject *node, negated bool) *node {
	p.needOrdered(subject)
	low := p.needOrdered(p.rightSide(p.unary))
	p.expect("AND")
	high := p.needOrdered(p.rightSide(p.unary))
	if !negated && low.isNumber() && high.isNumber() && order(opGreater, low.literal, high.literal) == isTrue {
		p.fail(low.offset, "BETWEEN takes the lower bound first")
	}
	return p.apply(opBetween, subject, low, high)
}

func (p *parser) in(subject *node) *node {
	if !subject.isName() {
		p.fail(subject.offset, "IN needs a name on its left")
	}
	n := p.apply(opIn, subject)
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		n.list = append(n.list, p.quoted())
	}
	p.expect(")")
	slices.Sort(n.list)
	n.list = slices.Compact(n.list)
	return n
}

func (p *parser) unary() *node {
	start := p.tokens[0]
	var n *node
	switch {
	case p.accept("("):
		n = p.nested(start, p.or)
		p.expect(")")
		p.lastEnclosed = n
	case p.accept("+"):
		n = p.nested(start, p.unary)
	case p.accept("NOT"):
		n = p.apply(opNot, p.needCondition(p.nested(start, p.unary)))
	case p.accept("-"):
		n = p.nested(start, p.unary)
		if n.isNumber() {
			n.literal = n.literal.minus()
		} else {
			n = p.apply(opMinus, n)
		}
	case p.accept(nameToken):
		n = named(start.text)
	case p.accept(quotedToken):
		n = named(unquote(start.text))
		if n.name == "" {
			p.fail(start.offset, "the name is empty (%s)", singleQuotesHint)
		}
	default:
		n = &node{op: opLiteral, literal: p.literal()}
	}
	n.offset = start.offset
	return n
}

func named(name string) *node {
	if name == tagProperty {
		return &node{op: opTag, name: name}
	}
	return &node{op: opProperty, name: name}
}

// rightSide refuses double quotes: region = "eu" would compare two properties, and pass nothing.
func (p *parser) rightSide(operand func() *node) *node {
	if next := p.tokens[0]; strings.HasPrefix(next.text, `"`) {
		p.fail(next.offset, "expected a value, found %.32s (%s; on this side a name takes backticks)", next.text, singleQuotesHint)
	}
	return operand()
}

func (p *parser) literal() value {
	switch next := p.tokens[0]; {
	case p.accept(stringToken):
		return textValue(unquote(next.text))
	case p.accept(integerToken):
		if number := parseInteger(strings.TrimRight(next.text, "lL")); number.isNumber() {
			return number
		}
		p.fail(next.offset, "the integer does not fit in 64 bits")
	case p.accept(floatToken):
		if number, err := strconv.ParseFloat(next.text, 64); err == nil {
			return floatValue(number)
		}
		p.fail(next.offset, "the number is too large")
	case p.accept("TRUE"):
		return value{kind: isTrue}
	case p.accept("FALSE"):
		return value{kind: isFalse}
	case !p.accept("NULL"):
		p.unexpected("a name or a value")
	}
	return value{}
}

func (p *parser) quoted() string {
	if next := p.tokens[0]; p.expect(stringToken) {
		return unquote(next.text)
	}
	return ""
}

// nested is the only way into recursion.
func (p *parser) nested(opener token, inner func() *node) *node {
	p.depth++
	p.checkDepth(p.depth, opener.offset)
	n := inner()
	p.depth--
	return n
}

// apply builds an operator's node. Chains such as a = b = c deepen the tree without recursion,
// so the height is checked too.
func (p *parser) apply(op operator, operands ...*node) *node {
	n := &node{op: op, operands: operands, offset: operands[0].offset}
	for _, operand := range operands {
		n.height = max(n.height, operand.height+1)
	}
	p.checkDepth(n.height, operands[len(operands)-1].offset)
	return n
}

func (p *parser) checkDepth(depth, offset int) {
	if depth > MaxDepth {
		p.fail(offset, "the expression is nested more than %d deep", MaxDepth)
	}
}

func (p *parser) accept(kind tokenKind) bool {
	if p.tokens[0].kind != kind {
		return false
	}
	if kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return true
}

func (p *parser) acceptOperator(first, last operator) (operator, bool) {
	for op := first; op <= last; op++ {
		if p.accept(spellings[op]) {
			return op, true
		}
	}
	return 0, false
}

func (p *parser) expect(kind tokenKind) bool {
	found := p.accept(kind)
	if !found {
		p.unexpected(string(kind))
	}
	return found
}

func (p *parser) unexpected(wanted string) {
	next := p.tokens[0]
	found := string(endToken)
	if next.kind != endToken {
		found = fmt.Sprintf("%.32q", next.text)
	}
	if hint, ok := hints[strings.ToUpper(next.text)]; ok {
		found += " (" + hint + ")"
	} else if next.kind == quotedToken {
		found += " (" + singleQuotesHint + ")"
	}
	p.fail(next.offset, "expected %s, found %s", wanted, found)
}

func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.err = errorAt(model.SQLFilter, p.source, offset, format, args...)
		p.tokens = p.tokens[len(p.tokens)-1:]
	}
}
