package agenda

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
)

// runningLife removes the record of a job whose start failed half way. Each step renews it.
const runningLife = 7 * model.Day

// Running describes a job that goes on in the background. The JSON tags are the stored format.
type Running struct {
	ID    model.ID  `json:"id"`
	Title string    `json:"title"`
	Ref   model.Ref `json:"ref"`
	Feeds model.ID  `json:"feeds,omitzero"`
	// Messages counts what the job has handled by Updated. A crash can make it inexact.
	Messages int       `json:"messages"`
	Updated  time.Time `json:"updated"`
	// BySubscriber says that a subscriber of Ref's topic started it. Subscribers see no other jobs.
	BySubscriber bool `json:"bySubscriber,omitempty"`
	// Stopped tells the job's worker to end it.
	Stopped bool `json:"stopped,omitempty"`
}

// Expiry implements catalog.Expiring.
func (r *Running) Expiry() time.Time { return r.Updated.Add(runningLife) }

// report adds to a job's count of messages, and says whether it has been stopped.
func (js *Jobs) report(ctx context.Context, job *Job, messages int) (stopped bool, err error) {
	if job.Work.Title() == "" {
		return false, nil
	}
	running, err := js.running.Update(ctx, job.Who.Account, job.ID.String(), func(r *Running) (*Running, error) {
		if r == nil {
			r = &Running{ID: job.ID, Title: job.Work.Title(), Ref: job.Ref, BySubscriber: job.Who.Role == model.Subscriber}
			r.Ref.Dead = false
		}
		r.Feeds, r.Messages, r.Updated = job.Feeds, r.Messages+messages, js.agenda.now().UTC()
		return r, nil
	})
	return err == nil && running.Stopped, err
}

func (js *Jobs) unlist(ctx context.Context, job *Job) error {
	if job.Work.Title() == "" {
		return nil
	}
	_, err := js.running.Delete(ctx, job.Who.Account, job.ID.String())
	return err
}

// List returns a page of the jobs on resources that the caller can reach, oldest first. Only an
// empty next cursor ends the list.
func (js *Jobs) List(ctx context.Context, who model.Caller, page catalog.Page) ([]*Running, string, error) {
	jobs, next, err := js.running.List(ctx, who.Account, page)
	return slices.DeleteFunc(jobs, func(r *Running) bool { return !r.visibleTo(who) }), next, err
}

func (r *Running) visibleTo(who model.Caller) bool {
	return r != nil && !r.Stopped && who.MayOn(model.Inspect, r.Ref) == nil && (r.BySubscriber || who.Role != model.Subscriber)
}

// Stop ends a job after the step that is under way. What it has done stays done.
func (js *Jobs) Stop(ctx context.Context, who model.Caller, id string) error {
	if err := who.May(model.Manage, who.Prefix); err != nil && who.Role != model.Subscriber {
		return err
	}
	if _, err := model.ParseID(id); err != nil {
		return err
	}
	_, err := js.running.Update(ctx, who.Account, strings.ToUpper(id), func(r *Running) (*Running, error) {
		if !r.visibleTo(who) {
			return nil, model.Errorf(model.NotFound, "no job with the id %s is running", id)
		}
		r.Stopped = true
		return r, nil
	})
	return err
}

// StopFeeding stops the jobs that add to a backlog.
func (js *Jobs) StopFeeding(ctx context.Context, account string, backlog model.ID) error {
	all, err := js.running.Every(ctx, account)
	if err != nil {
		return err
	}
	for _, job := range all {
		if job.Feeds != backlog {
			continue
		}
		_, err := js.running.Update(ctx, account, job.ID.String(), func(r *Running) (*Running, error) {
			if r != nil {
				r.Stopped = true
			}
			return r, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
