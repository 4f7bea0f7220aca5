package console

import (
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/catalog"
)

// templateInfo has a template's latest build. The API's list has the one that sandboxes start from, which hides a rebuild that failed.
type templateInfo struct {
	TemplateID  string              `json:"templateID"`
	Name        string              `json:"name"`
	Tags        []string            `json:"tags"`
	Builds      int                 `json:"builds"`
	LatestBuild catalog.BuildStatus `json:"latestBuild,omitempty"`
	UpdatedAt   time.Time           `json:"updatedAt"`
}

func (c *Console) listTemplates(r *call) error {
	templates, err := c.catalog.Templates(r.Context(), r.Project, catalog.Page{})
	if err != nil {
		return err
	}
	list := make([]templateInfo, 0, len(templates))
	err = c.catalog.EachWithBuilds(r.Context(), templates, func(t catalog.Template, builds []catalog.Build, tags []catalog.Tag) {
		info := templateInfo{TemplateID: t.ID, Name: t.Name, Tags: []string{}, Builds: len(builds), UpdatedAt: t.UpdatedAt}
		if len(builds) > 0 {
			info.LatestBuild = builds[0].Status
		}
		for _, tag := range tags {
			info.Tags = append(info.Tags, tag.Name)
		}
		list = append(list, info)
	})
	return r.reply(list, err)
}
