package catalog

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/template"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	// maxTemplates bounds a project's templates, and maxBuilding the builds that it has under way.
	maxTemplates, maxBuilding = 1000, 20
	// buildsKept is how many of a template's latest builds keep their rows with no tag to lead to them.
	buildsKept = 50
	// builderSilence is how long a host may be silent before its builds count as cut. An outage of the catalog is no part of that.
	builderSilence = time.Minute
)

// BuildStatus is how far a build has come.
type BuildStatus string

// The values of BuildStatus, which are E2B's.
const (
	BuildWaiting BuildStatus = "waiting"
	Building     BuildStatus = "building"
	BuildReady   BuildStatus = "ready"
	BuildFailed  BuildStatus = "error"
)

// Build is one attempt at a template.
type Build struct {
	ID, TemplateID, Project string
	Status                  BuildStatus
	// AskedTags will name it once it is ready.
	AskedTags []string
	// Spec has only the size that was asked for, until it is ready.
	Spec template.Spec
	// Disk is its stored state, which has no memory. Content is the key of its warm states. Both are set only while it has a tag.
	Disk, Content string
	// Bytes is what it counts for in its project's storage, and RootBytes the part of that which is a root image of the project's own.
	Bytes, RootBytes int64
	// FailedStep and Failure say why it failed.
	FailedStep, Failure  string
	CreatedAt, UpdatedAt time.Time
}

const (
	buildColumns = `id, template_id, project, status, asked_tags, spec, disk, content, bytes, root_bytes, failed_step, failure, created_at, updated_at`
	selectBuilds = `SELECT ` + buildColumns + ` FROM builds`
)

func scanBuild(row scanner) (b Build, err error) {
	err = row.Scan(&b.ID, &b.TemplateID, &b.Project, &b.Status, asJSON{&b.AskedTags}, asJSON{&b.Spec}, &b.Disk, &b.Content, &b.Bytes, &b.RootBytes,
		&b.FailedStep, &b.Failure, asTime{&b.CreatedAt}, asTime{&b.UpdatedAt})
	return b, err
}

// AddBuild adds a waiting build with b's project, tags and spec to the template of that name, which gets newID if it has to be made.
func (c *Catalog) AddBuild(ctx context.Context, name, newID string, b Build) (Build, error) {
	b.ID, b.Status, b.CreatedAt = uuid.NewString(), BuildWaiting, Now() // E2B's Python SDK takes no other form of ID
	b.UpdatedAt = b.CreatedAt
	err := c.transact(ctx, func(tx *transaction) (err error) {
		b.TemplateID, err = one(ctx, tx, scanValue[string], `INSERT INTO templates (id, project, name, created_at, updated_at) VALUES ($1, $2, $3, $4, $4)
			ON CONFLICT (project, name) DO UPDATE SET updated_at = $4 RETURNING id`, newID, b.Project, name, micros(b.CreatedAt))
		if err != nil {
			return err
		}
		if b.TemplateID == newID {
			if count, err := tx.countOf(b.Project, `SELECT COUNT(*) FROM templates WHERE project = $1`); err != nil {
				return err
			} else if count > maxTemplates {
				return refusal.OverQuota.Errorf("project %q has %d templates, which is the limit: delete one first", b.Project, maxTemplates)
			}
		}
		_, err = tx.exec(`INSERT INTO builds (`+buildColumns+`, worker) VALUES ($1, $2, $3, $4, $5, $6, '', '', 0, 0, '', '', $7, $7, '')`,
			b.ID, b.TemplateID, b.Project, b.Status, asJSON{b.AskedTags}, asJSON{b.Spec}, micros(b.CreatedAt))
		if err != nil {
			return err
		}
		err = tx.deleteBuilds(`template_id = $1 AND disk = '' AND status <> 'building'
			AND id NOT IN (SELECT id FROM builds WHERE template_id = $1 ORDER BY created_at DESC LIMIT $2)`, b.TemplateID, buildsKept)
		if err != nil {
			return err
		}
		return show(ctx, b)
	})
	return b, err
}

// lockProject makes a project's writers take turns, on any host. It comes after the locks on templates and builds.
func (tx *transaction) lockProject(project string) error {
	_, err := tx.exec(`INSERT INTO holdings (project, `+holdingsColumns+`) VALUES ($1, 0, 0, 0, 0) ON CONFLICT (project) DO UPDATE SET cpus = holdings.cpus`, project)
	return err
}

// countOf runs a count of a project's rows in its turn, so that no burst passes a limit.
func (tx *transaction) countOf(project, query string) (int, error) {
	if err := tx.lockProject(project); err != nil {
		return 0, err
	}
	return one(tx.ctx, tx, scanValue[int], query, project)
}

// deleteBuilds removes builds, and then their logs, to which nothing more can be added by then.
func (tx *transaction) deleteBuilds(where string, args ...any) error {
	deleted, err := all(tx.ctx, tx, scanValue[string], `DELETE FROM builds WHERE `+where+` RETURNING id`, args...)
	for _, id := range deleted {
		if _, err := tx.exec(`DELETE FROM build_logs WHERE build_id = $1`, id); err != nil {
			return err
		}
	}
	return err
}

// Build finds one of a template's builds.
func (c *Catalog) Build(ctx context.Context, templateID, id string) (Build, error) {
	return one(ctx, c, scanBuild, selectBuilds+` WHERE template_id = $1 AND id = $2`, templateID, id)
}

// TaggedBuild finds the usable build of a template that has a tag, or has that as its ID.
func (c *Catalog) TaggedBuild(ctx context.Context, templateID, tag string) (Build, error) {
	return one(ctx, c, scanBuild, selectBuilds+` WHERE template_id = $1 AND disk <> ''
		AND (id = $2 OR id IN (SELECT build_id FROM template_tags WHERE template_id = $1 AND tag = $2))`, templateID, tag)
}

// Builds lists a template's builds, newest first.
func (c *Catalog) Builds(ctx context.Context, templateID string) ([]Build, error) {
	return all(ctx, c, scanBuild, selectBuilds+` WHERE template_id = $1 ORDER BY created_at DESC, id`, templateID)
}

// StartBuild makes a waiting build this process's. The error is ErrExists if it is not waiting.
func (c *Catalog) StartBuild(ctx context.Context, b Build) error {
	return c.transact(ctx, func(tx *transaction) error {
		if started, err := tx.exec(`UPDATE builds SET status = 'building', worker = $2, updated_at = $3 WHERE id = $1 AND status = 'waiting'`, b.ID, c.worker, micros(Now())); err != nil {
			return err
		} else if started == 0 {
			return ErrExists
		}
		if count, err := tx.countOf(b.Project, `SELECT COUNT(*) FROM builds WHERE status = 'building' AND project = $1`); err != nil {
			return err
		} else if count > maxBuilding {
			return refusal.OverQuota.Errorf("project %q has %d builds under way, which is the limit", b.Project, maxBuilding)
		}
		return show(ctx, b)
	})
}

// FinishBuild makes a build ready within a quota, and moves its tags to it. The error is ErrNotFound if it is no longer being built.
func (c *Catalog) FinishBuild(ctx context.Context, b Build, quota *policy.Project) error {
	return c.transact(ctx, func(tx *transaction) error {
		if err := tx.lockTemplate(b.TemplateID); err != nil {
			return err
		}
		finished, err := tx.exec(`UPDATE builds SET status = 'ready', spec = $2, disk = $3, content = $4, bytes = $5, root_bytes = $6, updated_at = $7
			WHERE id = $1 AND status = 'building'`, b.ID, asJSON{b.Spec}, b.Disk, b.Content, b.Bytes, b.RootBytes, micros(Now()))
		if err != nil {
			return err
		} else if finished == 0 {
			return ErrNotFound
		}
		if err := tx.assignTags(b.TemplateID, b.ID, b.AskedTags); err != nil {
			return err
		}
		// What it replaces goes first, so that a project at its quota can still rebuild.
		if err := tx.giveUpUntagged(b.Project, b.TemplateID); err != nil {
			return err
		}
		if err := tx.account(b.Project, Holdings{StoredBytes: b.Bytes}, quota); err != nil {
			return err
		}
		return show(ctx, b)
	})
}

// FailBuild ends a build with b's failure, if it still has b's status. Otherwise the error is ErrNotFound.
func (c *Catalog) FailBuild(ctx context.Context, b Build) error {
	return change(ctx, c, b, ErrNotFound, `UPDATE builds SET status = 'error', failed_step = $3, failure = $4, updated_at = $5 WHERE id = $1 AND status = $2`,
		b.ID, b.Status, b.FailedStep, b.Failure, micros(Now()))
}

// AbandonedBuilds lists the builds whose process has gone, and those that have been waiting since before a time.
func (c *Catalog) AbandonedBuilds(ctx context.Context, waitingSince time.Time) ([]Build, error) {
	hosts, err := c.Hosts(ctx)
	if err != nil {
		return nil, err
	}
	// A process that has joined since the hosts were read is in the table, and is not among the silent.
	var where conditions
	where.add(`status = 'waiting' AND created_at < ? OR status = 'building' AND (worker NOT IN (SELECT worker FROM hosts)`, micros(waitingSince))
	for _, host := range hosts {
		if c.witnessedSilence(host) > builderSilence && host.Worker != c.worker {
			where.add(`OR worker = ?`, host.Worker)
		}
	}
	return all(ctx, c, scanBuild, selectBuilds+` WHERE `+strings.Join(where.terms, " ")+`)`, where.args...)
}

// Workshop identifies a sandbox in which a build runs.
type Workshop struct{ ID, Project string }

// Workshops lists those that are paused, between hosts, or this host's.
func (c *Catalog) Workshops(ctx context.Context) ([]Workshop, error) {
	return all(ctx, c, func(row scanner) (w Workshop, err error) {
		err = row.Scan(&w.ID, &w.Project)
		return w, err
	}, `SELECT id, project FROM sandboxes WHERE template_id = '`+template.WorkshopID+`' AND state <> 'ended' AND (state = 'paused' OR moving OR owner = $1)`, c.host)
}
