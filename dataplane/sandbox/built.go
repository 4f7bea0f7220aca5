package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/snapshot"
	"github.com/paddock-sandbox/paddock/dataplane/template"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	// TemplatePrefix starts the ID of a project's own template.
	TemplatePrefix = "tpl"
	// DefaultTag is what a template's name means by itself.
	DefaultTag = "default"
	// readyWithin bounds the wait for a template's ready command.
	readyWithin = 10 * time.Minute
)

var templateID = regexp.MustCompile(`^` + TemplatePrefix + `[a-z2-7]{20}$`)

// CheckName refuses what cannot name a "snapshot" or a "template".
func CheckName(kind, name string) error {
	if !policy.IsTemplateWord(name) {
		return refusal.Invalid.Errorf("%.200q is not a %s name: use up to 128 letters, digits, dots, dashes and underscores", name, kind)
	}
	if template.Builtin(name) || snapshotID.MatchString(name) || templateID.MatchString(name) || name == "tags" || name == "aliases" {
		return refusal.Invalid.Errorf("%q cannot name a %s: it reads as a built-in template, a route or a snapshot's ID", name, kind)
	}
	return nil
}

// CheckTag refuses what cannot be a template's tag.
func CheckTag(tag string) error {
	if !policy.IsTemplateWord(tag) || tag == diskTag {
		return refusal.Invalid.Errorf("%.200q is not a tag: use up to 128 letters, digits, dots, dashes and underscores, other than %q", tag, diskTag)
	}
	return nil
}

// TaggedBuild returns the ready build that a tag, which may be empty, leads to.
func (m *Manager) TaggedBuild(ctx context.Context, t catalog.Template, tag string) (catalog.Build, error) {
	tag = cmp.Or(tag, DefaultTag)
	build, err := m.Catalog.TaggedBuild(ctx, t.ID, tag)
	if !errors.Is(err, catalog.ErrNotFound) {
		return build, err
	}
	tags, err := m.Catalog.Tags(ctx, t.ID)
	if len(tags) == 0 {
		return build, cmp.Or(err, refusal.NotFound.Errorf("template %q was not found ready: it has no build with a tag", t.Name))
	}
	var names []string
	for _, other := range tags {
		names = append(names, other.Name)
	}
	return build, refusal.NotFound.Errorf("tag %.200q of template %q was not found: it has %s", tag, t.Name, strings.Join(names, ", "))
}

// createWarm creates a sandbox from a build's warm state, which it makes again if that is damaged.
func (m *Manager) createWarm(ctx context.Context, project *policy.Project, row catalog.Sandbox, build catalog.Build) (_ catalog.Sandbox, err error) {
	for retried := false; ; retried = true {
		row.Origin, err = m.warmState(ctx, build, row.Spec.Resources)
		if errors.As(err, new(*LaunchError)) {
			return row, refusal.Unrestorable.Coded("template_unready", "template %q could not be warmed for this host and size: %s", row.Alias, m.Mask(row).Line(err.Error(), 4<<10))
		} else if err != nil {
			return row, err
		}
		created, err := m.create(ctx, project, row, true)
		if refusal.KindOf(err) != refusal.Unrestorable || retried {
			return created, err
		}
		if err := m.Catalog.DropWarmState(ctx, row.Origin); err != nil {
			return row, err
		}
	}
}

// LaunchError means that a template's own commands kept it from being ready.
type LaunchError struct{ error }

// warmState returns a build's warm state for this host and a size, which it makes if there is none.
func (m *Manager) warmState(ctx context.Context, build catalog.Build, size driver.Resources) (string, error) {
	build.Spec.Resources = size
	variant := m.Templates.Variant(build.Spec)
	unlock, err := m.locks.lock(ctx, "warm "+build.Content+variant)
	if err != nil {
		return "", err
	}
	defer unlock()
	if stored, err := m.Catalog.WarmState(ctx, build.Content, variant); !errors.Is(err, catalog.ErrNotFound) {
		return stored, err
	}
	// Others may be waiting for it, and a caller that has timed out will try again.
	stored, err := m.WarmBuild(context.WithoutCancel(ctx), build, io.Discard)
	if err != nil {
		return "", err
	}
	return stored.ID, nil
}

func warmInTime(ctx context.Context, shell template.Shell, spec template.Spec, output io.Writer) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readyWithin, fmt.Errorf("it was not ready within %s", readyWithin))
	defer cancel()
	return shell.Warm(ctx, spec, output)
}

// WarmBuild has a workshop make a build's warm state for this host, in the place of any that it has.
func (m *Manager) WarmBuild(ctx context.Context, build catalog.Build, output io.Writer) (*snapshot.Manifest, error) {
	variant := m.Templates.Variant(build.Spec)
	w, err := m.OpenWorkshop(ctx, build, build.Spec, readyWithin+m.TransitionTimeout)
	if err != nil {
		return nil, err
	}
	defer w.Close(ctx)
	if err := w.Shell(ctx, func(ctx context.Context, shell template.Shell) error {
		return warmInTime(ctx, shell, build.Spec, output)
	}); err != nil {
		return nil, &LaunchError{err}
	}
	stored, unpin, err := w.Save(ctx, true)
	if err != nil {
		return nil, err
	}
	defer unpin()
	names, err := m.Catalog.Names(ctx, w.row.Guest)
	if err != nil {
		return nil, err
	}
	return stored, m.Catalog.AddWarmState(ctx, build.Content, variant, stored.ID, names)
}
