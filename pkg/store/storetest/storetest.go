// Package storetest is the conformance suite that every store passes. It uses only the port.
package storetest

import (
	"testing"

	"github.com/kurir-mq/kurir/pkg/store"
)

// cases maps what a store must do to its check.
type cases map[string]func(*rig)

// Run checks the stores that open returns, one for each case, and leaves closing them to open's
// clean-up. Cases run in parallel and use fresh IDs and spaces, so the stores may share their data.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	t.Helper()
	groups := map[string]cases{
		"Append": appendCases, "Claim": claimCases, "Swap": swapCases, "Line": lineCases, "Scan": scanCases,
		"Count": countCases, "Wait": waitCases, "Log": logCases, "Catalog": catalogCases,
		"Retain": retainCases, "Batch": batchCases, "Model": modelCases(),
	}
	for group, checks := range groups {
		t.Run(group, func(t *testing.T) {
			t.Parallel()
			for name, check := range checks {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					check(newRig(t, open(t)))
				})
			}
		})
	}
}
