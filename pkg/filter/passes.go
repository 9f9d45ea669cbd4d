package filter

import "github.com/kurir-mq/kurir/pkg/model"

// Passes reports whether a stored filter lets a message through.
func Passes(f model.Filter, content *model.Content) (bool, error) {
	if f == (model.Filter{}) {
		return true, nil
	}
	compiled, err := Cached(f)
	return err == nil && compiled.Match(content), err
}
