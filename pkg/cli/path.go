package cli

import (
	"reflect"

	"github.com/alecthomas/kong"

	"github.com/kurir-mq/kurir/pkg/app"
)

// decodePath replaces kong's own, which takes an empty path for the working folder.
func decodePath(ctx *kong.DecodeContext, target reflect.Value) error {
	var path string
	if err := ctx.Scan.PopValueInto("file", &path); err != nil {
		return err
	}
	if path == "" {
		return app.ErrEmpty
	}
	target.SetString(kong.ExpandPath(path))
	return nil
}
