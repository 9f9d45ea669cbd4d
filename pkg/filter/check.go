package filter

// These methods refuse an operand that its operator cannot take.

func (p *parser) needCondition(n *node) *node {
	if n.op == opMinus || n.isNumber() || n.op == opLiteral && n.literal.kind == text {
		p.fail(n.offset, "expected a condition, found %.32q", n)
	}
	return n
}

func (p *parser) needOrdered(n *node) *node {
	if !n.isName() && !n.isNumber() && n.op != opMinus {
		p.fail(n.offset, "only names and numbers can be ordered, not %.32q", n)
	}
	return n
}

func (p *parser) needEquatable(left, right *node) {
	for _, side := range [...]*node{left, right} {
		if side.op == opLiteral && side.literal.kind == unknown {
			p.fail(side.offset, "NULL cannot be compared (write IS NULL or IS NOT NULL)")
		}
	}
	if left.op == opLiteral && right.op == opLiteral && left.literal.isBoolean() && !right.literal.isBoolean() {
		p.fail(right.offset, "%s cannot be compared with %.32q", left, right)
	}
}
