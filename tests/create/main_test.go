// Package create tests the way to a running sandbox on a simulated driver: warm pools, what a create writes, and a resume that fails.
package create

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/tests/rig"
	"github.com/paddock-sandbox/paddock/tests/simulated"
)

func TestMain(m *testing.M) { rig.Main(m) }

type host struct {
	*simulated.Host
	t *testing.T
}

// policyWith gives the project "default" some settings. The project "other" has none.
func policyWith(settings string) string {
	return "version = 1\nproject \"other\" {}\nproject \"default\" {\n" + settings + "\n}\n"
}

func pool(template string, size int) string {
	return fmt.Sprintf("warm_pool %q { size = %d }\n", template, size)
}

func newHost(t *testing.T, settings string, limits sandbox.Limits) host {
	t.Parallel()
	return host{simulated.NewHost(t, simulated.Options{Policy: policyWith(settings), Limits: limits}), t}
}

func (h host) create(project, template string) catalog.Sandbox {
	h.t.Helper()
	return rig.Must(h.Sandboxes.Create(h.t.Context(), sandbox.Request{Project: project, Template: template}))(h.t)
}

func (h host) kill(row catalog.Sandbox) {
	h.t.Helper()
	rig.Check(h.t, h.Sandboxes.Kill(h.t.Context(), row.Project, row.ID))
}

// spares waits until the pools have that many guests ready, and the host has no other but its sandboxes'.
func (h host) spares(want int) (guests map[string]*simulated.Guest) {
	h.t.Helper()
	rig.Eventually(h.t, func() error {
		ready := 0
		for _, status := range h.Sandboxes.Pools() {
			ready += status.Ready
		}
		guests = h.Driver.Guests()
		for _, row := range h.Sandboxes.Running() {
			delete(guests, row.Guest)
		}
		if ready != want || len(guests) != want {
			return fmt.Errorf("%d are ready of the guests %v, want %d", ready, slices.Collect(maps.Keys(guests)), want)
		}
		return nil
	})
	return guests
}

// build gives a project's template a new build, as the builder does. It is warmed if warm is set.
func (h host) build(project, name string, warm bool) catalog.Build {
	t, m, ctx := h.t, h.Sandboxes, h.t.Context()
	t.Helper()
	spec := rig.Must(m.Templates.Lookup("base"))(t)
	spec.Name = name
	build := rig.Must(m.Catalog.AddBuild(ctx, name, catalog.NewID(sandbox.TemplatePrefix), catalog.Build{Project: project, AskedTags: []string{sandbox.DefaultTag}, Spec: spec}))(t)
	rig.Check(t, m.Catalog.StartBuild(ctx, build))
	workshop := rig.Must(m.OpenWorkshop(ctx, build, spec, time.Hour))(t)
	defer workshop.Close(ctx)
	disk, unpin, err := workshop.Save(ctx, false)
	rig.Check(t, err)
	defer unpin()
	build.Disk, build.Content = disk.ID, build.ID
	rig.Check(t, m.Catalog.FinishBuild(ctx, build, rig.Must(m.Project(project))(t)))
	if warm {
		rig.Must(m.WarmBuild(ctx, build, io.Discard))(t)
	}
	return build
}
