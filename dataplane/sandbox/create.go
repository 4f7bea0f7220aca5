package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/egress"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/template"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// diskTag, after a template or a snapshot and a colon, boots from its disk and leaves its memory aside.
const diskTag = "disk"

// Request asks for a new sandbox.
type Request struct {
	Project string
	// Template is a built-in template's name, a snapshot's name or ID, or those of the project's own template with an optional tag.
	Template string
	// CPUs and MemoryMB are the template's if zero.
	CPUs, MemoryMB int
	// Timeout is DefaultTimeout if zero.
	Timeout time.Duration
	// Options.PublicPorts holds only as far as the policy allows.
	Options  catalog.Options
	Metadata map[string]string
	Envs     map[string]string
	Egress   egress.Settings
}

// Create returns a new sandbox once it can run a command. After an error, or if ctx ends first, nothing is left of it.
func (m *Manager) Create(ctx context.Context, req Request) (catalog.Sandbox, error) {
	row := catalog.Sandbox{
		Project: req.Project, Options: req.Options, Metadata: req.Metadata,
		Private: catalog.Private{Envs: req.Envs, Egress: req.Egress},
	}
	project, err := m.Project(req.Project)
	if err != nil {
		return row, err
	}
	if err := req.Egress.Check(project); err != nil {
		return row, refusal.Invalid.Errorf("%v", err)
	}
	// Settled now, so that a later, looser policy opens nothing that its creator took for private.
	row.Options.PublicPorts = req.Options.PublicPorts && project.PublicPorts
	if row.Options.Timeout, err = startingTimeout(project, req.Timeout); err != nil {
		return row, err
	}
	from, err := m.resolve(ctx, &row, req)
	if err != nil {
		return row, err
	} else if from.build.ID != "" && from.memory {
		return m.createWarm(ctx, project, row, from.build)
	}
	return m.create(ctx, project, row, from.memory)
}

// create runs a new sandbox whose origin is settled, on a guest from a warm pool if there is one that works.
func (m *Manager) create(ctx context.Context, project *policy.Project, row catalog.Sandbox, memory bool) (catalog.Sandbox, error) {
	defer m.pin(row.Origin)()
	ctx, cancel := context.WithTimeout(ctx, m.TransitionTimeout)
	defer cancel()
	made, err := m.tryCreate(ctx, project, row, memory, memory)
	if errors.Is(err, errSpareLost) {
		return m.tryCreate(ctx, project, row, memory, false)
	}
	return made, err
}

func (m *Manager) tryCreate(ctx context.Context, project *policy.Project, row catalog.Sandbox, memory, pooled bool) (catalog.Sandbox, error) {
	claim, err := m.admit(ctx, project, row.Spec.Resources)
	if err != nil {
		return row, err
	}
	var src source
	if pooled {
		src, pooled = m.pooled(&row)
	}
	if !pooled {
		if src, err = m.origin(ctx, &row, memory); err != nil {
			claim.release()
			return row, err
		}
	}
	defer src.release()
	if row.Origin != "" {
		m.recent.add(row.Project, row.TemplateID, row.Alias)
	}
	return m.spawn(ctx, row, src, claim, row.Options.Timeout, "created from "+cmp.Or(row.Alias, row.TemplateID))
}

// resolved says how to start a sandbox.
type resolved struct {
	memory bool
	// build is set for one of the project's own templates.
	build catalog.Build
}

// resolve fills in what a new sandbox is made from.
func (m *Manager) resolve(ctx context.Context, row *catalog.Sandbox, req Request) (from resolved, err error) {
	ref, diskOnly := strings.CutSuffix(req.Template, ":"+diskTag)
	from.memory = !diskOnly
	name, tag, _ := strings.Cut(ref, ":")
	missing := refusal.NotFound.Errorf("template %q was not found: this plane has %s, and the project's own templates and snapshots",
		req.Template, strings.Join(m.Templates.Names(), ", "))
	untagged, fixedSize := tag == "" || tag == DefaultTag, false
	if template.Builtin(name) && untagged {
		row.TemplateID, row.Alias = name, name
		row.Spec, err = m.Templates.Lookup(name)
	} else if own, findErr := m.Catalog.Template(ctx, req.Project, name); !errors.Is(findErr, catalog.ErrNotFound) {
		if err = findErr; err == nil {
			from.build, err = m.TaggedBuild(ctx, own, tag)
		}
		row.TemplateID, row.Alias, row.Spec, row.Origin = own.ID, own.Name, from.build.Spec, from.build.Disk
	} else {
		var snap catalog.Snapshot
		if snap, err = m.Catalog.Snapshot(ctx, req.Project, name); errors.Is(err, catalog.ErrNotFound) || !untagged {
			return from, missing
		}
		if snap.Evidence {
			return from, catalog.ErrEvidence
		}
		row.TemplateID, row.Alias, row.Spec, row.Origin = snap.ID, snap.Name, snap.Spec, snap.Stored
		from.memory = from.memory && snap.Memory
		fixedSize = from.memory
	}
	if err != nil {
		return from, err
	}
	size := row.Spec.Resources
	size.CPUs, size.MemoryMB = cmp.Or(req.CPUs, size.CPUs), cmp.Or(req.MemoryMB, size.MemoryMB)
	if size == row.Spec.Resources {
		return from, nil
	}
	if fixedSize {
		return from, refusal.Invalid.Errorf("snapshot %q has memory, so it keeps its %d CPUs and %d MiB: use %q to boot its disk at another size",
			name, row.Spec.Resources.CPUs, row.Spec.Resources.MemoryMB, name+":"+diskTag)
	}
	row.Spec.Resources = size
	return from, m.Limits.CheckSize(size)
}

// origin checks out what a sandbox was created from, and makes that its base.
func (m *Manager) origin(ctx context.Context, row *catalog.Sandbox, memory bool) (source, error) {
	if row.Origin != "" {
		row.Base = row.Origin
		holder := row.TemplateID
		if templateID.MatchString(holder) { // each of its warm states has names of its own
			holder = row.Origin
		}
		src, err := m.checkout(ctx, row.Origin, holder, memory, fmt.Sprintf("use the template %q, or reset with memory=false,", row.TemplateID+":"+diskTag))
		src.shared = true
		return src, err
	}
	for retried := false; ; retried = true {
		// The caller's claim pays for the boot, so it is kept until that ends, even if the caller has gone.
		stored, err := m.Templates.Warm(context.WithoutCancel(ctx), row.Spec)
		if err != nil && m.Store.Ping(ctx) != nil {
			return source{}, m.unrestorable(err, "")
		} else if err != nil {
			return source{}, err
		}
		dir, release, err := m.Store.Checkout(ctx, stored)
		if err == nil || retried {
			row.Base = stored
			return source{dir: dir, memory: memory, shared: true, release: release}, err
		}
		m.Templates.Recheck(stored)
	}
}

// fresh gives a new sandbox its identity and its time.
func (m *Manager) fresh(ctx context.Context, row catalog.Sandbox, timeout time.Duration) catalog.Sandbox {
	row.ID, row.Epoch, row.KeyVersion, row.StartedAt = catalog.NewID(""), 0, m.Catalog.Keyring().Version(), catalog.Now()
	row.Checkpoint, row.CheckpointAt, row.StoredBytes = "", time.Time{}, 0 // a fork starts with none of its own
	row.Key, row.Holds = audit.ActorOf(ctx).Key, 0
	row.RunningSince, row.EndAt = row.StartedAt, row.StartedAt.Add(timeout)
	return row
}

// spawn runs a new sandbox.
func (m *Manager) spawn(ctx context.Context, row catalog.Sandbox, src source, claim *claim, timeout time.Duration, message string) (catalog.Sandbox, error) {
	if row = m.fresh(ctx, row, timeout); src.spare != nil {
		row.ID = src.spare.sandboxID
	}
	unlock, err := m.locks.lock(ctx, row.ID)
	if err != nil {
		claim.release()
		return row, err
	}
	defer unlock()
	var s held
	if err := m.run(ctx, &s, row, src, claim, created(row, message)); err != nil {
		return row, err
	}
	return s.Sandbox, nil
}

func created(row catalog.Sandbox, message string) audit.Event {
	return audit.Event{Type: "sandbox.created", Message: message, Detail: map[string]string{"template": row.TemplateID}}
}

// UpdateEgress replaces the caller's limits on a sandbox's egress. Its choice of secrets stays.
func (m *Manager) UpdateEgress(ctx context.Context, project, id string, settings egress.Settings) error {
	return m.transition(ctx, project, id, func(ctx context.Context, s *held) error {
		ceiling, err := m.Project(project)
		if err != nil {
			return err
		}
		if err := settings.Check(ceiling); err != nil {
			return refusal.Invalid.Errorf("%v", err)
		}
		next := s.Sandbox
		settings.Secrets = next.Private.Egress.Secrets
		next.Private.Egress = settings
		if err := m.commitAs(ctx, s, next, nil, Refusable, audit.Event{Type: "sandbox.network", Message: "its network settings were replaced"}); err != nil {
			return err
		}
		if s.inst == nil {
			return nil
		}
		return s.inst.egress.Update(settings)
	})
}
