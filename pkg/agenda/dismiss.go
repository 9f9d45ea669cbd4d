package agenda

import "context"

// Dismiss is Wake for tasks whose resource is gone, so that they finish. It adds none that is absent.
func (a *Agenda) Dismiss(ctx context.Context, tasks ...Task) error {
	entries, err := a.entries(ctx, a.now(), tasks)
	if err != nil {
		return err
	}
	var listed []Task
	for i, entry := range entries {
		if entry != nil {
			listed = append(listed, tasks[i])
		}
	}
	return a.Wake(ctx, listed...)
}
