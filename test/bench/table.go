package main

import (
	"fmt"
	"strings"
)

const lineFormat = "| %-44s | %-8s | %9s | %-38s | %6s | %-13s |\n"

// yardstick is a figure that kurir's is divided by.
type yardstick struct {
	name  string
	value float64
	// target is the least ratio wanted, or zero for a figure that is only shown.
	target float64
}

func printHeading() {
	fmt.Printf(lineFormat, "Work", "Door", "kurir", "Against", "Ratio", "Target")
	dashes := func(n int) string { return strings.Repeat("-", n) }
	fmt.Printf(lineFormat, dashes(44), dashes(8), dashes(9), dashes(38), dashes(6), dashes(13))
}

func printRate(work, door string, rate float64, against ...yardstick) {
	own := fmt.Sprintf("%.0f", rate)
	if len(against) == 0 {
		fmt.Printf(lineFormat, work, door, own, "", "", "")
	}
	for _, y := range against {
		ratio, target := rate/y.value, ""
		if y.target > 0 {
			target = verdict(fmt.Sprintf("%gx", y.target), ratio >= y.target)
		}
		fmt.Printf(lineFormat, work, door, own, fmt.Sprintf("%s %.0f", y.name, y.value), fmt.Sprintf("%.2fx", ratio), target)
		work, door, own = "", "", ""
	}
}

// printBound prints a figure that should stay under a limit.
func printBound(work, door string, value, limit float64, unit, note string) {
	fmt.Printf(lineFormat, work, door, fmt.Sprintf("%.1f %s", value, unit), note, "", verdict(fmt.Sprintf("%.0f %s", limit, unit), value < limit))
}

func verdict(target string, met bool) string {
	if met {
		return target + " met"
	}
	return target + " MISSED"
}
