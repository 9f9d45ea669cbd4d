package filter

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// kind is the type of a value. The first four are also the outcomes of a condition.
type kind uint8

const (
	unknown kind = iota // NULL, or a missing property
	failed              // an evaluation error, which ends the whole expression
	isFalse
	isTrue
	text
	integer
	float
)

func truthOf(holds bool) kind {
	if holds {
		return isTrue
	}
	return isFalse
}

// invertIf applies three-valued NOT when asked to.
func (k kind) invertIf(invert bool) kind {
	if invert && (k == isTrue || k == isFalse) {
		return truthOf(k == isFalse)
	}
	return k
}

// value is small enough to be passed in registers.
type value struct {
	kind kind
	bits uint64 // of a number
	text string
}

func textValue(s string) value { return value{kind: text, text: s} }

func floatValue(f float64) value { return value{kind: float, bits: math.Float64bits(f)} }

func (v value) isNumber() bool { return v.kind >= integer }

func (v value) isBoolean() bool { return v.kind == isTrue || v.kind == isFalse }

func (v value) integer() int64 { return int64(v.bits) }

func (v value) float() float64 {
	if v.kind == float {
		return math.Float64frombits(v.bits)
	}
	return float64(v.integer())
}

func (v value) minus() value {
	if v.kind == float {
		return floatValue(-v.float())
	}
	return value{kind: v.kind, bits: -v.bits}
}

// equal is the = operator. It is not symmetric, because RocketMQ's is not.
func equal(left, right value) kind {
	switch {
	case left.kind == failed || right.kind == failed:
		return failed
	case right.kind == unknown:
		return truthOf(left.kind == unknown)
	case left.kind == unknown:
		return unknown
	case left.kind == text && right.kind == text:
		return truthOf(left.text == right.text)
	case left.kind == text && right.isBoolean():
		return truthOf(truthOf(strings.EqualFold(left.text, "true")) == right.kind)
	case left.isBoolean() && right.kind == text:
		return failed
	case left.isBoolean() || right.isBoolean():
		return truthOf(left.kind == right.kind)
	default:
		return order(opEqual, left, right)
	}
}

// order compares two values as numbers. Two integers compare exactly, and any other pair as floats.
func order(op operator, left, right value) kind {
	switch {
	case left.kind == unknown:
		return unknown
	case right.kind == unknown && left.kind != failed:
		return unknown
	}
	left, right = left.asNumber(right.kind), right.asNumber(left.kind)
	if !left.isNumber() || !right.isNumber() {
		return failed
	}
	sign := cmp.Compare(left.integer(), right.integer())
	if left.kind == float || right.kind == float {
		// Mirrored, since cmp sorts NaN lowest and Java highest.
		sign = cmp.Compare(-right.float(), -left.float())
	}
	switch op {
	case opLess:
		return truthOf(sign < 0)
	case opAtMost:
		return truthOf(sign <= 0)
	case opGreater:
		return truthOf(sign > 0)
	case opAtLeast:
		return truthOf(sign >= 0)
	default:
		return truthOf(sign == 0)
	}
}

func (v value) asNumber(other kind) value {
	if v.kind != text {
		return v
	}
	if other != integer {
		return parseFloat(v.text)
	}
	// RocketMQ reads NaN, Infinity and 5d as numbers only beside a decimal, and so does kurir.
	plain := strings.TrimSpace(v.text)
	if number := parseInteger(plain); number.isNumber() {
		return number
	}
	unsigned, _ := cutSign(plain)
	if rest, ok := skipDecimal(unsigned); !ok || rest != "" {
		return value{kind: failed}
	}
	return parseFloat(plain)
}

// The two parsers follow Java's. They check the text before strconv sees it, because strconv
// accepts other forms and allocates its errors.

func parseInteger(s string) value {
	digits, negative := cutSign(s)
	if digits == "" || skipDigits(digits) != "" || len(strings.TrimLeft(digits, "0")) > 19 {
		return value{kind: failed}
	}
	magnitude, _ := strconv.ParseUint(digits, 10, 64) // 19 digits always fit
	number, limit := value{kind: integer, bits: magnitude}, uint64(math.MaxInt64)
	if negative {
		number, limit = number.minus(), limit+1
	}
	if magnitude > limit {
		return value{kind: failed}
	}
	return number
}

func parseFloat(s string) value {
	s = strings.TrimSpace(s)
	switch unsigned, _ := cutSign(s); {
	case unsigned == "NaN":
		return floatValue(math.NaN())
	case unsigned != "Infinity":
		suffix, ok := skipDecimal(unsigned)
		if !ok || len(suffix) > 1 || strings.Trim(suffix, "dDfF") != "" {
			return value{kind: failed}
		}
		s = s[:len(s)-len(suffix)]
	}
	number, _ := strconv.ParseFloat(s, 64) // out of range gives an infinity, as in Java
	return floatValue(number)
}

// skipDecimal returns what follows the unsigned decimal number that s starts with, if it does.
func skipDecimal(s string) (rest string, ok bool) {
	rest = skipDigits(strings.TrimPrefix(skipDigits(s), "."))
	if mantissa := s[:len(s)-len(rest)]; mantissa == "" || mantissa == "." {
		return "", false
	}
	if rest == "" || rest[0] != 'e' && rest[0] != 'E' {
		return rest, true
	}
	exponent, _ := cutSign(rest[1:])
	rest = skipDigits(exponent)
	return rest, len(rest) < len(exponent)
}

func skipDigits(s string) string {
	for s != "" && '0' <= s[0] && s[0] <= '9' {
		s = s[1:]
	}
	return s
}

func cutSign(s string) (unsigned string, negative bool) {
	if s != "" && (s[0] == '+' || s[0] == '-') {
		return s[1:], s[0] == '-'
	}
	return s, false
}
