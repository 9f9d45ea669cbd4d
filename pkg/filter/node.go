package filter

import (
	"strconv"
	"strings"
)

type operator uint8

// Operators, from the loosest to the tightest.
const (
	opOr operator = iota
	opAnd

	opEqual
	opNotEqual
	opIsNull

	opLess
	opAtMost
	opGreater
	opAtLeast
	opBetween
	opIn
	opContains
	opStartsWith
	opEndsWith

	opNot
	opMinus

	opLiteral
	opProperty
	opTag
)

var spellings = [...]tokenKind{
	opOr: "OR", opAnd: "AND", opEqual: "=", opNotEqual: "<>", opIsNull: "IS",
	opLess: "<", opAtMost: "<=", opGreater: ">", opAtLeast: ">=", opBetween: "BETWEEN", opIn: "IN",
	opContains: "CONTAINS", opStartsWith: "STARTSWITH", opEndsWith: "ENDSWITH", opNot: "NOT", opMinus: "-",
}

// level returns the first of the operators that bind as tightly as op.
func (op operator) level() operator {
	for _, first := range [...]operator{opLiteral, opNot, opLess, opEqual} {
		if op >= first {
			return first
		}
	}
	return op
}

func (op operator) compares() bool { return opEqual <= op && op <= opEndsWith }

// node is a part of an SQL92 expression.
type node struct {
	op operator
	// negated is set on the NOT form of IS NULL, BETWEEN, IN and the text operators.
	negated bool
	// bare is set on a NOT that takes a whole comparison without parentheses, as in NOT a = 'x'.
	bare     bool
	height   int // levels of operators, this one included
	offset   int // where the node starts in the source
	operands []*node
	name     string   // of a property
	literal  value    // of a literal, or the text to look for
	list     []string // of IN, sorted
}

func (n *node) isName() bool { return n.op == opProperty || n.op == opTag }

func (n *node) isNumber() bool { return n.op == opLiteral && n.literal.isNumber() }

// String spells the expression with single spaces, upper-case keywords and only the parentheses
// that it needs to mean the same to SQL and to RocketMQ.
func (n *node) String() string {
	switch n.op {
	case opLiteral:
		return n.literal.String()
	case opProperty, opTag:
		return spellName(n.name)
	case opNot, opMinus:
		return string(spellings[n.op]) + " " + n.operand(0)
	case opOr, opAnd, opEqual, opNotEqual, opLess, opAtMost, opGreater, opAtLeast:
		parts := make([]string, len(n.operands))
		for i := range parts {
			parts[i] = n.operand(i)
		}
		return strings.Join(parts, " "+string(spellings[n.op])+" ")
	}

	not := " "
	if n.negated {
		not = " NOT "
	}
	switch n.op {
	case opIsNull:
		return n.operand(0) + " IS" + not + "NULL"
	case opBetween:
		return n.operand(0) + not + "BETWEEN " + n.operand(1) + " AND " + n.operand(2)
	case opIn:
		quoted := make([]string, len(n.list))
		for i, item := range n.list {
			quoted[i] = quote(item)
		}
		return n.operand(0) + not + "IN (" + strings.Join(quoted, ", ") + ")"
	default:
		return n.operand(0) + not + string(spellings[n.op]) + " " + n.literal.String()
	}
}

func (n *node) operand(i int) string {
	operand := n.operands[i]
	inner, outer := operand.op.level(), n.op.level()
	notInComparison := operand.op == opNot && n.op.compares()
	if inner < outer || inner == outer && i > 0 || notInComparison {
		return "(" + operand.String() + ")"
	}
	return operand.String()
}

// String spells a literal so that it reads back as the same kind.
func (v value) String() string {
	switch v.kind {
	case text:
		return quote(v.text)
	case integer:
		return strconv.FormatInt(v.integer(), 10)
	case float:
		number := strconv.FormatFloat(v.float(), 'g', -1, 64)
		if !strings.ContainsAny(number, ".e") {
			number += ".0"
		}
		return number
	case isTrue:
		return "TRUE"
	case isFalse:
		return "FALSE"
	default:
		return "NULL"
	}
}
