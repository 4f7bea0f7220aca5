// Package builder builds a project's own templates, and keeps their tags.
//
// A build runs its steps in a sandbox and stores the disk after each, under a key
// that covers all that came before. The last disk is the template. Its warmed
// memory is a cache, which package sandbox makes again wherever it does not fit.
package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/oci"
	"github.com/paddock-sandbox/paddock/dataplane/outbound"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox/mask"
)

const (
	// maxRunning is how many builds run on a host at once, and maxRunningEach how many of one project's. More wait their turn.
	maxRunning, maxRunningEach = 4, 2
	// buildWithin bounds a build, from its start.
	buildWithin = time.Hour
	// startWithin is how long a build may wait to be started.
	startWithin = 24 * time.Hour
	// sweepEvery is how soon a build that was cut is noticed.
	sweepEvery = 2 * time.Second
)

// Builder runs the builds that are started on one host.
type Builder struct {
	sandboxes *sandbox.Manager
	catalog   *catalog.Catalog
	puller    *oci.Puller
	turns     turns
}

// New returns a builder, which ends what crashes have left of builds until ctx ends. isHost knows the addresses of the plane's hosts.
func New(ctx context.Context, sandboxes *sandbox.Manager, network *outbound.Network, isHost func(netip.Addr) bool) *Builder {
	puller := &oci.Puller{Network: network, Forbidden: func(addr netip.Addr) bool { return isHost(addr) || sandboxes.Catalog.HasAddress(addr) }}
	b := &Builder{sandboxes: sandboxes, catalog: sandboxes.Catalog, puller: puller, turns: turns{host: semaphore.NewWeighted(maxRunning)}}
	go func() {
		for ; ctx.Err() == nil; time.Sleep(sweepEvery) {
			if err := b.sweep(ctx); err != nil && ctx.Err() == nil {
				sandboxes.Logger.Debug("sweeping builds", "error", err)
			}
		}
	}()
	return b
}

func (b *Builder) sweep(ctx context.Context) error {
	abandoned, err := b.catalog.AbandonedBuilds(ctx, time.Now().Add(-startWithin))
	for _, build := range abandoned {
		build.FailedStep, build.Failure = baseStep, "the build was cut short because its host stopped: build it again"
		if build.Status == catalog.BuildWaiting {
			build.Failure = fmt.Sprintf("the build was not started within %.0f hours", startWithin.Hours())
		} else if last, _ := b.catalog.BuildLog(ctx, build.ID, catalog.LogQuery{Backward: true, Limit: 1}); len(last) > 0 { // the step is only a hint
			build.FailedStep = last[0].Step
		}
		err = errors.Join(err, b.fail(ctx, build))
	}
	return errors.Join(err, b.sandboxes.SweepWorkshops(ctx))
}

// fail ends a build with its failure, unless it has ended already.
func (b *Builder) fail(ctx context.Context, build catalog.Build) error {
	err := sandbox.Recorded(ctx, b.sandboxes, sandbox.Protective, func(catalog.Build) audit.Event {
		event := buildEvent(build, "build.failed", "failed at step "+build.FailedStep)
		event.Warning, event.Detail["step"] = true, build.FailedStep
		return event
	}, func(ctx context.Context) error { return b.catalog.FailBuild(ctx, build) })
	if errors.Is(err, catalog.ErrNotFound) {
		return nil
	}
	return err
}

func buildEvent(build catalog.Build, eventType, what string) audit.Event {
	return audit.Event{
		Type: eventType, Project: build.Project, Message: "build " + build.ID + " " + what,
		Detail: map[string]string{"template": build.TemplateID, "build": build.ID},
	}
}

func (b *Builder) mask(project string) mask.Mask {
	return b.sandboxes.Mask(catalog.Sandbox{Project: project})
}

// Request asks for a build.
type Request struct {
	Project string
	// Name may have a colon and a tag after it.
	Name string
	Tags []string
	// CPUs and MemoryMB are those of what it is built from, if zero.
	CPUs, MemoryMB int
	FreeDiskMB     int
}

// Request adds a build that waits to be started, and its template if that is new.
func (b *Builder) Request(ctx context.Context, req Request) (build catalog.Build, err error) {
	name, tag, tagged := strings.Cut(req.Name, ":")
	if err := sandbox.CheckName("template", name); err != nil {
		return build, err
	}
	if tagged {
		req.Tags = append([]string{tag}, req.Tags...)
	} else if len(req.Tags) == 0 {
		req.Tags = []string{sandbox.DefaultTag}
	}
	if build.AskedTags, err = checkTags(req.Tags); err != nil {
		return build, err
	}
	usual := b.sandboxes.Templates.Size()
	if req.FreeDiskMB < 0 || req.FreeDiskMB > usual.DiskMB {
		return build, refusal.Invalid.Errorf("minFreeDiskMb is %d: a sandbox's disk is %d MiB on this plane, and is never grown", req.FreeDiskMB, usual.DiskMB)
	}
	if err := b.sandboxes.Limits.CheckSize(resized(usual, req.CPUs, req.MemoryMB)); err != nil {
		return build, err
	}
	if _, err := b.catalog.Snapshot(ctx, req.Project, name); !errors.Is(err, catalog.ErrNotFound) {
		return build, cmp.Or(err, refusal.Conflict.Errorf("%q cannot name a template: the project has a snapshot of that name", name))
	}
	build.Project, build.Spec.Resources.CPUs, build.Spec.Resources.MemoryMB = req.Project, req.CPUs, req.MemoryMB
	err = sandbox.Recorded(ctx, b.sandboxes, sandbox.Refusable, func(added catalog.Build) audit.Event {
		event := buildEvent(added, "build.requested", "of template "+name+" was requested")
		event.Detail["name"] = name
		return event
	}, func(ctx context.Context) (err error) {
		build, err = b.catalog.AddBuild(ctx, name, catalog.NewID(sandbox.TemplatePrefix), build)
		return err
	})
	return build, err
}

// Start starts a waiting build on this host. What goes wrong after that is told by the build's status.
func (b *Builder) Start(ctx context.Context, build catalog.Build, recipe Recipe) error {
	if err := recipe.check(); err != nil {
		return err
	}
	if err := b.sandboxes.CheckWorkshop(build.Project); err != nil {
		return err
	}
	from := shown(b.mask(build.Project), recipe.from())
	err := sandbox.Recorded(ctx, b.sandboxes, sandbox.Refusable, func(catalog.Build) audit.Event {
		event := buildEvent(build, "build.started", "was started")
		event.Detail["from"] = from
		return event
	}, func(ctx context.Context) error { return b.catalog.StartBuild(ctx, build) })
	if errors.Is(err, catalog.ErrExists) {
		return refusal.Conflict.Errorf("build %s has been started already: request another", build.ID)
	} else if err != nil {
		return err
	}
	build.Status = catalog.Building
	go (&job{Builder: b, build: build, recipe: recipe}).run(audit.WithActor(context.Background(), audit.ActorOf(ctx)))
	return nil
}

// maxAskedTags bounds the tags of one call.
const maxAskedTags = 20

// checkTags returns the tags without repeats.
func checkTags(asked []string) (tags []string, err error) {
	if len(asked) == 0 || len(asked) > maxAskedTags {
		return nil, refusal.Invalid.Errorf("there are %d tags: give from 1 to %d", len(asked), maxAskedTags)
	}
	for _, tag := range asked {
		if err := sandbox.CheckTag(tag); err != nil {
			return nil, err
		} else if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}
