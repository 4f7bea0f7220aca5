package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/dataplane/template"
)

// The two of E2B's routes that a ServeMux cannot hold together, since neither is the more specific.
const (
	aliasRoute = "GET /templates/aliases/{alias}"
	tagsRoute  = "GET /templates/{id}/tags"
)

// router is a ServeMux that serves those two from one pattern.
type router struct {
	*http.ServeMux
	shared map[string]http.HandlerFunc
}

func newRouter(mux *http.ServeMux, otherwise http.HandlerFunc) router {
	routes := router{ServeMux: mux, shared: map[string]http.HandlerFunc{}}
	mux.HandleFunc("GET /templates/{id}/{alias}", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.PathValue("id") == "aliases":
			routes.shared[aliasRoute](w, r)
		case r.PathValue("alias") == "tags":
			routes.shared[tagsRoute](w, r)
		default:
			otherwise(w, r)
		}
	})
	return routes
}

func (r router) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	if pattern == aliasRoute || pattern == tagsRoute {
		r.shared[pattern] = handler
	} else {
		r.ServeMux.HandleFunc(pattern, handler)
	}
}

// describeTemplate returns a template with its builds.
func describeTemplate(t catalog.Template, builds []catalog.Build, tags []catalog.Tag) rest.Template {
	described := rest.Template{
		TemplateID: t.ID, Names: []string{t.Name}, Aliases: []string{t.Name}, Tags: each(tags, func(tag catalog.Tag) string { return tag.Name }),
		BuildCount: len(builds), EnvdVersion: guestv1.EnvdVersion, CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt,
		Builds: each(builds, func(build catalog.Build) rest.TemplateBuild { return buildOf(build, tags) }),
	}
	if len(builds) > 0 {
		rank := func(b rest.TemplateBuild) int {
			if slices.Contains(b.Tags, sandbox.DefaultTag) {
				return 2
			}
			return min(len(b.Tags), 1)
		}
		b := slices.MaxFunc(described.Builds, func(a, b rest.TemplateBuild) int { return rank(a) - rank(b) })
		described.BuildID, described.BuildStatus, described.CPUCount, described.MemoryMB, described.DiskSizeMB = b.BuildID, b.Status, b.CPUCount, b.MemoryMB, b.DiskSizeMB
	}
	return described
}

// listTemplates describes a page of the project's templates, without their builds.
func (s *Server) listTemplates(r *http.Request, page catalog.Page) ([]rest.Template, error) {
	rows, err := s.catalog.Templates(r.Context(), project(r), page)
	if err != nil {
		return nil, err
	}
	return s.summarise(r.Context(), rows)
}

func (s *Server) summarise(ctx context.Context, rows []catalog.Template) ([]rest.Template, error) {
	list := make([]rest.Template, 0, len(rows))
	err := s.catalog.EachWithBuilds(ctx, rows, func(t catalog.Template, builds []catalog.Build, tags []catalog.Tag) {
		described := describeTemplate(t, builds, tags)
		described.Builds = nil
		list = append(list, described)
	})
	return list, err
}

// ListTemplates implements the API.
func (s *Server) ListTemplates(w http.ResponseWriter, r *http.Request) {
	list, err := s.listTemplates(r, catalog.Page{})
	s.respond(w, r, http.StatusOK, list, err)
}

// ListTemplatesV2 implements the API.
func (s *Server) ListTemplatesV2(w http.ResponseWriter, r *http.Request, params rest.ListTemplatesV2Params) {
	if params.Page != nil || params.TemplateType != nil {
		page, err := s.numberedPage(r, or(params.TemplateType, "template_build"), or(params.Page, 1), or(params.Limit, defaultPage))
		s.respond(w, r, http.StatusOK, page, err)
		return
	}
	listPage(s, w, r, params.Limit, params.NextToken, func(page catalog.Page) ([]rest.Template, error) { return s.listTemplates(r, page) },
		func(t rest.Template) catalog.Position { return catalog.Position{Time: t.CreatedAt, ID: t.TemplateID} },
		func(t rest.Template) rest.Template { return t })
}

// numberedPage lists templates or snapshots as Novita's SDK asks for them.
func (s *Server) numberedPage(r *http.Request, kind string, number, limit int) (page rest.TemplatePage, err error) {
	if err := checkLimit(limit); err != nil {
		return page, err
	} else if number < 1 {
		return page, refusal.Invalid.Errorf("page is %d: the first is 1", number)
	}
	span := func(total int) (from, to int) {
		page = rest.TemplatePage{Total: total, Page: number, Limit: limit, TotalPages: (total + limit - 1) / limit}
		from = min(min(number-1, total)*limit, total)
		return from, min(from+limit, total)
	}
	switch kind {
	case "template_build":
		rows, listErr := s.catalog.Templates(r.Context(), project(r), catalog.Page{})
		from, to := span(len(rows))
		page.Templates, err = s.summarise(r.Context(), rows[from:to])
		return page, errors.Join(listErr, err)
	case "snapshot_template":
		rows, err := s.catalog.Snapshots(r.Context(), project(r), "", "", catalog.Page{})
		from, to := span(len(rows))
		page.Templates = each(rows[from:to], snapshotAsTemplate)
		return page, err
	}
	return page, refusal.Invalid.Errorf("template_type is %.50q: it must be template_build or snapshot_template", kind)
}

func snapshotAsTemplate(snap catalog.Snapshot) rest.Template {
	names, size := orEmpty(strings.Fields(snap.Name)), snap.Spec.Resources
	return rest.Template{
		TemplateID: snap.ID, Names: names, Aliases: names, Tags: []string{}, BuildStatus: rest.BuildStatusReady, EnvdVersion: guestv1.EnvdVersion,
		CPUCount: size.CPUs, MemoryMB: size.MemoryMB, DiskSizeMB: size.DiskMB, CreatedAt: snap.CreatedAt, UpdatedAt: snap.CreatedAt,
	}
}

// GetTemplate implements the API.
func (s *Server) GetTemplate(w http.ResponseWriter, r *http.Request, id string) {
	var described rest.Template
	t, err := s.Builder.Template(r.Context(), project(r), id)
	if err == nil {
		err = s.catalog.EachWithBuilds(r.Context(), []catalog.Template{t}, func(t catalog.Template, builds []catalog.Build, tags []catalog.Tag) {
			described = describeTemplate(t, builds, tags)
		})
	}
	s.respond(w, r, http.StatusOK, described, err)
}

// UpdateTemplateV1 implements the API.
func (s *Server) UpdateTemplateV1(w http.ResponseWriter, r *http.Request, id string) {
	s.UpdateTemplate(w, r, id)
}

// UpdateTemplate implements the API.
func (s *Server) UpdateTemplate(w http.ResponseWriter, r *http.Request, id string) {
	var body rest.TemplateUpdate
	if !s.decode(w, r, &body) {
		return
	}
	t, err := s.Builder.Template(r.Context(), project(r), id)
	if err == nil && or(body.Public, false) {
		err = refusal.Unsupported.Errorf("a template cannot be public: projects share nothing but the built-in ones")
	}
	s.respond(w, r, http.StatusOK, rest.TemplateNames{Names: []string{t.Name}}, err)
}

// FindTemplate implements the API.
func (s *Server) FindTemplate(w http.ResponseWriter, r *http.Request, alias string) {
	id, err := s.findTemplate(r.Context(), project(r), alias)
	s.respond(w, r, http.StatusOK, rest.FoundTemplate{TemplateID: id, Public: template.Builtin(id)}, err)
}

// findTemplate passes over a template with no ready build, since clients take "it exists" to mean that they need not build it.
func (s *Server) findTemplate(ctx context.Context, project, alias string) (id string, err error) {
	if template.Builtin(alias) {
		_, err := s.Sandboxes.Templates.Lookup(alias)
		return alias, err
	}
	if snap, err := s.catalog.Snapshot(ctx, project, alias); !errors.Is(err, catalog.ErrNotFound) {
		return snap.ID, err
	}
	name, tag, _ := strings.Cut(alias, ":")
	t, err := s.Builder.Template(ctx, project, name)
	if err != nil {
		return "", err
	}
	if tags, _ := s.catalog.Tags(ctx, t.ID); len(tags) > 0 { // the next call would fail too
		tag = cmp.Or(tag, tags[0].Name)
	}
	_, err = s.Sandboxes.TaggedBuild(ctx, t, tag)
	return t.ID, err
}

// ListTags implements the API.
func (s *Server) ListTags(w http.ResponseWriter, r *http.Request, id string) {
	var tags []catalog.Tag
	t, err := s.Builder.Template(r.Context(), project(r), id)
	if err == nil {
		tags, err = s.catalog.Tags(r.Context(), t.ID)
	}
	s.respond(w, r, http.StatusOK, each(tags, func(tag catalog.Tag) rest.TemplateTag {
		return rest.TemplateTag{Tag: tag.Name, BuildID: tag.BuildID, CreatedAt: tag.CreatedAt}
	}), err)
}

// AssignTags implements the API.
func (s *Server) AssignTags(w http.ResponseWriter, r *http.Request) {
	var body rest.TagAssignment
	if s.decode(w, r, &body) {
		buildID, tags, err := s.Builder.AssignTags(r.Context(), project(r), body.Target, body.Tags)
		s.respond(w, r, http.StatusCreated, rest.AssignedTags{BuildID: buildID, Tags: tags}, err)
	}
}

// RemoveTags implements the API.
func (s *Server) RemoveTags(w http.ResponseWriter, r *http.Request) {
	var body rest.TagRemoval
	if s.decode(w, r, &body) {
		s.done(w, r, s.Builder.RemoveTags(r.Context(), project(r), body.Name, body.Tags))
	}
}
