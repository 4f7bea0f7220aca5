package catalog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

const (
	// maxTags bounds a template's tags, and so the builds that it keeps.
	maxTags = 100
	// templatesAtOnce bounds the templates whose builds a list holds in memory.
	templatesAtOnce = 50
)

// Template is a name under which a project builds.
type Template struct {
	ID, Project, Name    string
	CreatedAt, UpdatedAt time.Time
}

// Tag names one of a template's ready builds.
type Tag struct {
	Name, BuildID string
	CreatedAt     time.Time
	templateID    string
}

const (
	selectTemplates = `SELECT id, project, name, created_at, updated_at FROM templates`
	selectTags      = `SELECT tag, build_id, created_at, template_id FROM template_tags`
)

func scanTag(row scanner) (t Tag, err error) {
	err = row.Scan(&t.Name, &t.BuildID, asTime{&t.CreatedAt}, &t.templateID)
	return t, err
}

func scanTemplate(row scanner) (t Template, err error) {
	err = row.Scan(&t.ID, &t.Project, &t.Name, asTime{&t.CreatedAt}, asTime{&t.UpdatedAt})
	return t, err
}

// Template finds one of a project's templates by ID or name.
func (c *Catalog) Template(ctx context.Context, project, ref string) (Template, error) {
	return one(ctx, c, scanTemplate, selectTemplates+` WHERE project = $1 AND $2 IN (id, name)`, project, ref)
}

// Templates lists a project's templates.
func (c *Catalog) Templates(ctx context.Context, project string, page Page) ([]Template, error) {
	var where conditions
	where.add("project = ?", project)
	query := selectTemplates + where.paged("created_at", page)
	return all(ctx, c, scanTemplate, query, where.args...)
}

// Tags lists a template's tags.
func (c *Catalog) Tags(ctx context.Context, templateID string) ([]Tag, error) {
	return all(ctx, c, scanTag, selectTags+` WHERE template_id = $1 ORDER BY tag`, templateID)
}

// EachWithBuilds visits templates in order, each with its builds, newest first, and its tags.
func (c *Catalog) EachWithBuilds(ctx context.Context, templates []Template, visit func(Template, []Build, []Tag)) error {
	for batch := range slices.Chunk(templates, templatesAtOnce) {
		var ids []any
		for _, t := range batch {
			ids = append(ids, t.ID)
		}
		among := ` WHERE template_id IN ` + placeholders(1, len(ids))
		builds, buildsErr := all(ctx, c, scanBuild, selectBuilds+among+` ORDER BY created_at DESC, id`, ids...)
		tags, tagsErr := all(ctx, c, scanTag, selectTags+among+` ORDER BY tag`, ids...)
		if err := cmp.Or(buildsErr, tagsErr); err != nil {
			return err
		}
		buildsOf, tagsOf := map[string][]Build{}, map[string][]Tag{}
		for _, b := range builds {
			buildsOf[b.TemplateID] = append(buildsOf[b.TemplateID], b)
		}
		for _, tag := range tags {
			tagsOf[tag.templateID] = append(tagsOf[tag.templateID], tag)
		}
		for _, t := range batch {
			visit(t, buildsOf[t.ID], tagsOf[t.ID])
		}
	}
	return nil
}

// lockTemplate comes first in every change to a template's tags and builds, so that those take turns.
func (tx *transaction) lockTemplate(id string) error {
	found, err := tx.exec(`UPDATE templates SET updated_at = $2 WHERE id = $1`, id, micros(Now()))
	if err == nil && found == 0 {
		return ErrNotFound
	}
	return err
}

// changeTemplate runs a change, and then gives up the builds that it has left without a tag.
func (c *Catalog) changeTemplate(ctx context.Context, t Template, write func(*transaction) error) error {
	return c.transact(ctx, func(tx *transaction) error {
		if err := tx.lockTemplate(t.ID); err != nil {
			return err
		}
		if err := write(tx); err != nil {
			return err
		}
		if err := tx.giveUpUntagged(t.Project, t.ID); err != nil {
			return err
		}
		return show(ctx, t)
	})
}

// AssignTags points tags at a build. The error is ErrNotFound if that has been given up.
func (c *Catalog) AssignTags(ctx context.Context, t Template, buildID string, tags []string) error {
	return c.changeTemplate(ctx, t, func(tx *transaction) error {
		if _, err := one(ctx, tx, scanValue[string], `SELECT id FROM builds WHERE id = $1 AND template_id = $2 AND disk <> ''`, buildID, t.ID); err != nil {
			return err
		}
		return tx.assignTags(t.ID, buildID, tags)
	})
}

func (tx *transaction) assignTags(templateID, buildID string, tags []string) error {
	for _, tag := range tags {
		_, err := tx.exec(`INSERT INTO template_tags (template_id, tag, build_id, created_at) VALUES ($1, $2, $3, $4)
			ON CONFLICT (template_id, tag) DO UPDATE SET build_id = $3, created_at = $4`, templateID, tag, buildID, micros(Now()))
		if err != nil {
			return err
		}
	}
	count, err := one(tx.ctx, tx, scanValue[int], `SELECT COUNT(*) FROM template_tags WHERE template_id = $1`, templateID)
	if count > maxTags {
		return refusal.Conflict.Errorf("a template can have at most %d tags: remove some first", maxTags)
	}
	return err
}

// RemoveTags removes those of the tags that a template has.
func (c *Catalog) RemoveTags(ctx context.Context, t Template, tags []string) error {
	return c.changeTemplate(ctx, t, func(tx *transaction) error {
		for _, tag := range tags {
			if _, err := tx.exec(`DELETE FROM template_tags WHERE template_id = $1 AND tag = $2`, t.ID, tag); err != nil {
				return err
			}
		}
		return nil
	})
}

// DeleteTemplate removes a template with its tags, builds and logs.
func (c *Catalog) DeleteTemplate(ctx context.Context, t Template) error {
	return c.changeTemplate(ctx, t, func(tx *transaction) error {
		if _, err := tx.exec(`DELETE FROM template_tags WHERE template_id = $1`, t.ID); err != nil {
			return err
		}
		// These go first, since a build that is being started has its own row and waits for the project's.
		if err := tx.deleteBuilds(`template_id = $1 AND disk = ''`, t.ID); err != nil {
			return err
		}
		if err := tx.giveUpUntagged(t.Project, t.ID); err != nil {
			return err
		}
		if err := tx.deleteBuilds(`template_id = $1`, t.ID); err != nil {
			return err
		}
		_, err := tx.exec(`DELETE FROM templates WHERE id = $1`, t.ID)
		return err
	})
}

// giveUpUntagged lets go of the disks that no tag leads to. The builds' rows stay, for their logs.
func (tx *transaction) giveUpUntagged(project, templateID string) error {
	untagged, err := all(tx.ctx, tx, scanBuild, selectBuilds+` WHERE template_id = $1 AND disk <> ''
		AND id NOT IN (SELECT build_id FROM template_tags WHERE template_id = $1)`, templateID)
	if err != nil {
		return err
	}
	for _, b := range untagged {
		if _, err := tx.exec(`UPDATE builds SET disk = '', content = '', bytes = 0 WHERE id = $1`, b.ID); err != nil {
			return err
		}
		if err := tx.retire(b.Disk); err != nil {
			return err
		}
		if err := tx.account(project, Holdings{StoredBytes: -b.Bytes}, nil); err != nil {
			return err
		}
	}
	return nil
}
