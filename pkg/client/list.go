package client

import (
	"context"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// ListOptions narrow a list of resources.
type ListOptions struct {
	// Prefix keeps only the names that start with it.
	Prefix string
	// PageSize is at most 1000. Zero means 100.
	PageSize int
	// Status adds the counts of each queue, topic, subscription or group. Keys and templates have none.
	Status bool
}

// BrowseOptions narrow a list of messages or attempts.
type BrowseOptions struct {
	// MessageID keeps only that message.
	MessageID string
	// PageSize is at most 1000. Zero means 100.
	PageSize int
}

// List is a list on the server. Nothing is fetched until one of its methods is called.
type List[T any] struct {
	from  place
	query url.Values
}

func newList[T any](from place, pageSize int, filter, value string) List[T] {
	list := List[T]{from: from, query: url.Values{}}
	if pageSize != 0 {
		list.query.Set("limit", strconv.Itoa(pageSize))
	}
	if value != "" {
		list.query.Set(filter, value)
	}
	return list
}

func listResources[T any](from place, options ListOptions) List[T] {
	list := newList[T](from, options.PageSize, "prefix", options.Prefix)
	if options.Status {
		list.query.Set("status", "true")
	}
	return list
}

func browse[T any](from place, options BrowseOptions) List[T] {
	return newList[T](from, options.PageSize, "messageId", options.MessageID)
}

// Page fetches one page. The cursor is empty for the first, and then the last page's NextCursor.
func (l List[T]) Page(ctx context.Context, cursor string) (wire.Page[T], error) {
	query := maps.Clone(l.query)
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	page, _, err := call[wire.Page[T]](ctx, l.from, request{method: http.MethodGet, query: query, repeat: repeatable})
	return page, err
}

// All yields each item, fetching pages as they are needed. An error is the last thing that it yields.
func (l List[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for cursor := ""; ; {
			page, err := l.Page(ctx, cursor)
			if err != nil {
				var zero T
				yield(zero, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			cursor = page.NextCursor
			if cursor == "" {
				return
			}
		}
	}
}

// Collect fetches every item.
func (l List[T]) Collect(ctx context.Context) (items []T, err error) {
	for item, err := range l.All(ctx) {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
