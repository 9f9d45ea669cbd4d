// Package mototest runs moto, a stand-in for AWS's services, on loopback.
package mototest

import (
	"bufio"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/checkout"
)

// Start returns the URL of a moto that ends with the test.
func Start(t *testing.T) string {
	server := exec.CommandContext(t.Context(), filepath.Join(checkout.Root(), ".tools/moto/bin/moto_server"), "-H", "127.0.0.1", "-p", "0")
	output, err := server.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start(), "run make moto")
	t.Cleanup(func() { _ = server.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if location := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(lines.Text()); location != "" {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return location
		}
	}
	require.FailNow(t, "moto did not start; run make moto")
	return ""
}
