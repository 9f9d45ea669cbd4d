// Package wide_test times every operation of the JSON and MNS APIs, every command and every console
// page, on a small store and on a large one. Each operation meets a new server and the same data.
package wide_test

import (
	"cmp"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/cli"
)

var (
	only = flag.String("only", "", "time only the operations that match this regular expression, such as '^console GET'")
	keep = flag.String("keep", "", "keep the filled embedded stores in this folder, for later runs of the same day")
)

const (
	// limit is the longest that an operation on one resource or one page should take on the embedded store.
	limit = 200 * time.Millisecond
	// repeats is how often an operation that changes nothing is made again after its first time.
	repeats = 3
	// slowestShown is the length of each interface's summary.
	slowestShown = 8
)

// operation is one thing that a user does.
type operation struct {
	// door is json, mns, console or cli, and line says what is asked of it.
	door, line string
	// covers names the route or command.
	covers string
	// reads says that it changes nothing, so that it can be made again.
	reads bool
	// bulk says that it goes through many pages or messages, so that the limit does not apply.
	bulk bool
	// binaryOnly says that Lambda does not have it, or that it needs a worker.
	binaryOnly bool
	// prepare does what comes before, and returns the part that is measured.
	prepare func(*world) func() error
}

func (op *operation) String() string { return op.door + " " + op.line }

func operations() []operation {
	return slices.Concat(jsonOperations(), mnsOperations(), consoleOperations(), cliOperations())
}

func chosen(b *testing.B) []operation {
	wanted, err := regexp.Compile(*only)
	require.NoError(b, err)
	ops := slices.DeleteFunc(operations(), func(op operation) bool { return !wanted.MatchString(op.String()) })
	require.NotEmpty(b, ops, "no operation matches -only")
	return ops
}

func TestEveryOperationIsTimed(t *testing.T) {
	timed := map[string]bool{}
	for _, op := range operations() {
		assert.NotEmpty(t, op.covers, "%v is no route or command", &op)
		timed[op.door+" "+op.covers] = true
	}
	for door, names := range map[string][]string{"json": jsonRoutes(), "mns": mnsRoutes(), "console": consoleRoutes(), "cli": cli.Commands()} {
		require.NotEmpty(t, names, door)
		for _, name := range names {
			assert.True(t, timed[door+" "+name], "add a line for %q to %s_test.go", name, door)
		}
	}
}

// row is what was measured of one operation.
type row struct {
	operation
	// cost ranks it, and figures are what is printed.
	cost    float64
	figures string
}

// report prints each row as it comes, and then each interface's costliest.
func report(b *testing.B, heading string, ops []operation, measure func(*operation) (row, error)) (rows []row) {
	fmt.Printf("\n%s\n%s\n", b.Name(), heading)
	show := func(r *row) {
		fmt.Printf("%s  %s%.170s\n", r.figures, map[bool]string{true: "(bulk) "}[r.bulk], &r.operation)
	}
	for i := range ops {
		r, err := measure(&ops[i])
		if assert.NoError(b, err, "%v", &ops[i]) {
			rows = append(rows, r)
			show(&r)
		}
	}
	slices.SortStableFunc(rows, func(x, y row) int { return cmp.Or(cmp.Compare(x.door, y.door), cmp.Compare(y.cost, x.cost)) })
	fmt.Printf("\nThe costliest of each interface, bulk work aside\n%s\n", heading)
	shown := map[string]int{}
	for _, r := range rows {
		if !r.bulk && shown[r.door] < slowestShown {
			shown[r.door]++
			show(&r)
		}
	}
	b.ReportMetric(0, "ns/op")
	return rows
}
