// Package checkout finds the files of the source tree that the tests run in.
package checkout

import (
	"os"
	"path/filepath"
)

// started is the test's package directory. It is read before any test can change it.
var started, _ = os.Getwd()

// Root returns the directory that holds kurir's source.
func Root() string {
	for dir := started; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "kurir")); err == nil {
			return dir
		}
	}
	panic("the tests must run inside a checkout of kurir, not in " + started)
}
