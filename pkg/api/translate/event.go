package translate

import (
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Event shows an event that is not a digest.
func Event(e model.Event) wire.Event {
	return wire.Event{
		ID: e.ID.String(), Type: string(e.Type), At: e.At, Account: e.Account, Cause: e.Cause, Count: e.Count, URL: e.URL, Text: e.Text,
		Resource: wire.Resource{Kind: string(e.Resource.Kind), Topic: e.Resource.Topic, Name: e.Resource.Name},
	}
}
