package cli

import (
	"errors"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"
)

var errEmpty = errors.New("it cannot be empty; give it a value, or leave it out")

// nonEmpty is a value that says what a command may change. An empty one is mostly an unset shell
// variable, and must not stand for everything or for the default.
type nonEmpty string

func (n *nonEmpty) UnmarshalText(text []byte) error {
	if *n = nonEmpty(strings.TrimSpace(string(text))); *n == "" {
		return errEmpty
	}
	return nil
}

// decodePath replaces kong's own, which takes an empty path for the working folder.
func decodePath(ctx *kong.DecodeContext, target reflect.Value) error {
	var path string
	if err := ctx.Scan.PopValueInto("file", &path); err != nil {
		return err
	}
	if path == "" {
		return errEmpty
	}
	target.SetString(kong.ExpandPath(path))
	return nil
}
