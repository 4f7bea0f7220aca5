package catalog

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func TestBuildsInSQLite(t *testing.T) { buildSuite(t, inSQLite) }

func TestBuildsInPostgreSQL(t *testing.T) {
	at := inPostgres(t)
	buildSuite(t, at)
	t.Run("ALogGoesWithItsBuild", func(t *testing.T) { deletionBesideALog(t, at(t)) })
	t.Run("Move", func(t *testing.T) { movingBuilds(t, inSQLite(t), at(t), inSQLite(t)) })
}

func buildSuite(t *testing.T, at place) {
	for name, test := range map[string]func(*testing.T, string){
		"Tags": buildTags, "Logs": buildLogs, "Cache": buildCache, "WarmStates": warmStates, "Abandoned": abandonedBuilds, "Bursts": buildBursts,
		"Listing": listingBuilds,
	} {
		t.Run(name, func(t *testing.T) { test(t, at(t)) })
	}
}

func requested(t *testing.T, c *Catalog, name string, tags ...string) Build {
	t.Helper()
	return must(c.AddBuild(t.Context(), name, NewID("tpl"), Build{Project: "p", AskedTags: tags}))(t)
}

// started returns a build of the template "app" that needs only to be finished.
func started(t *testing.T, c *Catalog, disk string, bytes int64, tags ...string) Build {
	t.Helper()
	b := requested(t, c, "app", tags...)
	check(t, c.StartBuild(t.Context(), b))
	b.Status, b.Disk, b.Content, b.Bytes = Building, disk, "content of "+disk, bytes
	return b
}

// wantNeeded checks the stored states that collection must keep now, and that each is known singly too.
func wantNeeded(t *testing.T, c *Catalog, want ...string) {
	t.Helper()
	got, _, err := c.References(t.Context(), 0)
	if check(t, err); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("got the references %q, want %q", got, want)
	}
	for _, stored := range want {
		if !must(c.RefersTo(t.Context(), stored))(t) {
			t.Errorf("nothing refers to %s", stored)
		}
	}
}

func buildTags(t *testing.T, location string) {
	c, ctx, quota := joined(t, location, "a"), t.Context(), &policy.Project{Name: "p", MaxStorageMB: 3}
	first := started(t, c, "state-1", 2<<20, "default")
	wantError(t, c.StartBuild(ctx, first), ErrExists)
	check(t, c.FinishBuild(ctx, first, quota))
	app := must(c.Template(ctx, "p", "app"))(t)
	_, err := c.Template(ctx, "other", app.ID)
	wantError(t, err, ErrNotFound)

	// One that is refused, or fails, leaves the tag where it was.
	large := started(t, c, "state-large", 4<<20, "default")
	wantText(t, c.FinishBuild(ctx, large, quota), "max_storage_mb = 3")
	check(t, c.FailBuild(ctx, large))
	wantError(t, c.FinishBuild(ctx, large, nil), ErrNotFound)
	wantError(t, c.AssignTags(ctx, app, large.ID, []string{"default"}), ErrNotFound)
	if got := must(c.TaggedBuild(ctx, app.ID, "default"))(t); got.ID != first.ID {
		t.Errorf("the tag leads to %+v", got)
	}

	second := started(t, c, "state-2", 2<<20, "default") // it fits only in the first one's place
	check(t, c.FinishBuild(ctx, second, quota))
	if lately, _, _ := c.References(ctx, time.Hour); slices.Contains(lately, "state-1") != c.Shared() {
		t.Errorf("got %q: a replaced disk must have its grace where there are other hosts", lately)
	}
	check(t, c.AssignTags(ctx, app, second.ID, []string{"v2"}))
	check(t, c.RemoveTags(ctx, app, []string{"default"}))
	wantNeeded(t, c, "state-2")

	check(t, c.DeleteTemplate(ctx, app))
	wantNeeded(t, c)
	if held := must(c.Usage(ctx, Now(), Now(), Now()))(t)[0].StoredBytes; held != 0 || len(must(c.Builds(ctx, app.ID))(t)) != 0 {
		t.Errorf("a deleted template has left builds, or %d bytes", held)
	}
}

func buildLogs(t *testing.T, location string) {
	c, ctx, now := joined(t, location, "a"), t.Context(), Now()
	b := started(t, c, "", 0)
	entries := []BuildEntry{{now, Info, "1", "one"}, {now.Add(time.Second), Warn, "1", "two\xff"}, {now.Add(2 * time.Second), Info, "2", "three"}}
	check(t, c.AppendBuildLog(ctx, b.ID, 0, entries[:2]))
	check(t, c.AppendBuildLog(ctx, b.ID, 1, entries[1:])) // as after a write that seemed to fail
	for want, query := range map[string]LogQuery{
		"[one two\uFFFD three]": {}, "[three]": {Offset: 2}, "[two\uFFFD]": {Least: Warn}, "[two\uFFFD one]": {Backward: true, From: now.Add(time.Second)},
	} {
		query.Limit = 10
		var got []string
		for _, entry := range must(c.BuildLog(ctx, b.ID, query))(t) {
			got = append(got, entry.Message)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%+v: got %q, want %s", query, got, want)
		}
	}
	check(t, c.FailBuild(ctx, b))
	wantError(t, c.AppendBuildLog(ctx, b.ID, 3, entries), ErrNotFound)
	for range buildsKept {
		requested(t, c, "app")
	}
	if builds, log := must(c.Builds(ctx, b.TemplateID))(t), must(c.BuildLog(ctx, b.ID, LogQuery{Limit: 10}))(t); len(builds) != buildsKept || len(log) != 0 {
		t.Errorf("got %d builds, and of the oldest the log %v", len(builds), log)
	}
}

func buildCache(t *testing.T, location string) {
	c, ctx := joined(t, location, "a"), t.Context()
	upload := Cached{Key: "upload", File: "sha256:1", Bytes: 4}
	for _, entry := range []Cached{upload, {Key: "step 1", Stored: "state-1", Bytes: 4}, {Key: "step 2", Stored: "state-2", Bytes: 4}} {
		check(t, c.AddCached(ctx, "p", entry, 10))
	}
	wantNeeded(t, c, "state-2") // the upload is older, but a build may be about to use it
	wantText(t, c.AddCached(ctx, "p", Cached{Key: "large", File: "sha256:2", Bytes: 7}, 10), "has no room")
	_, err := c.UseCached(ctx, "other", "step 2")
	wantError(t, err, ErrNotFound)

	check(t, c.DropCached(ctx, "p", Cached{Key: upload.Key, File: "sha256:earlier"}))
	if _, files, _ := c.References(ctx, 0); !slices.Equal(files, []string{upload.File}) {
		t.Errorf("got the files %q", files)
	}
	check(t, c.DropCached(ctx, "p", upload))
	_, err = c.UseCached(ctx, "p", upload.Key)
	wantError(t, err, ErrNotFound)

	check(t, c.PruneBuildCache(ctx, Now().Add(cacheKept-time.Hour)))
	wantNeeded(t, c, "state-2")
	check(t, c.PruneBuildCache(ctx, Now().Add(cacheKept+time.Hour)))
	wantNeeded(t, c)
}

func warmStates(t *testing.T, location string) {
	c, ctx := joined(t, location, "a"), t.Context()
	b, want := started(t, c, "disk", 1, "default"), []string{"disk"}
	for i := range warmKept + 1 {
		stored := fmt.Sprint("warm-", i)
		check(t, c.AddWarmState(ctx, b.Content, fmt.Sprint(i), stored, map[netip.Addr]string{netip.MustParseAddr("198.18.0.1"): "example.com"}))
		want = append(want, stored)
	}
	check(t, c.PruneBuildCache(ctx, Now())) // the build is about to be ready
	check(t, c.FinishBuild(ctx, b, nil))
	check(t, c.PruneBuildCache(ctx, Now().Add(day)))
	wantNeeded(t, c, slices.Delete(want, 1, 2)...)
	if strays := must(c.StrayNames(ctx))(t); !slices.Equal(strays, []string{"warm-0"}) {
		t.Errorf("got the stray names of %q", strays)
	}
	check(t, c.DeleteTemplate(ctx, must(c.Template(ctx, "p", "app"))(t)))
	check(t, c.PruneBuildCache(ctx, Now().Add(day)))
	wantNeeded(t, c)
}

func listingBuilds(t *testing.T, location string) {
	c, ctx := joined(t, location, "a"), t.Context()
	check(t, c.FinishBuild(ctx, started(t, c, "disk", 1, "v2", "v1"), nil))
	requested(t, c, "app")
	for i := range templatesAtOnce {
		requested(t, c, fmt.Sprint("other", i))
	}
	templates := must(c.Templates(ctx, "p", Page{}))(t)
	var visited []Template
	check(t, c.EachWithBuilds(ctx, templates, func(each Template, builds []Build, tags []Tag) {
		visited = append(visited, each)
		if !reflect.DeepEqual(builds, must(c.Builds(ctx, each.ID))(t)) || !slices.Equal(tags, must(c.Tags(ctx, each.ID))(t)) || (len(tags) == 2) != (each.Name == "app") {
			t.Errorf("%s has the builds %+v and the tags %+v", each.Name, builds, tags)
		}
	}))
	if !slices.Equal(visited, templates) {
		t.Errorf("visited %+v, want %+v", visited, templates)
	}
}

func abandonedBuilds(t *testing.T, location string) {
	a, b, ctx := joined(t, location, "a"), joined(t, location, "b"), t.Context()
	waiting, ofA, ofB := requested(t, a, "app"), started(t, a, "", 0), started(t, b, "", 0)
	want := func(waitingSince time.Time, want ...string) {
		t.Helper()
		var got []string
		for _, build := range must(a.AbandonedBuilds(ctx, waitingSince))(t) {
			got = append(got, build.ID)
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	want(waiting.CreatedAt)
	want(Now(), waiting.ID)
	silence(t, a)
	want(waiting.CreatedAt) // for all that a new process knows, the catalog was down
	longAgo := time.Now().Add(-2 * builderSilence)
	a.deafUntil.Store(&longAgo)
	want(waiting.CreatedAt, ofB.ID) // a host does not take itself for lost
	if a.Shared() {
		must(a.exec(ctx, `ALTER TABLE hosts RENAME TO away`))(t)
		_, err := a.Beat(ctx, Report{})
		wantText(t, err, "hosts")
		must(b.exec(ctx, `ALTER TABLE away RENAME TO hosts`))(t)
		must(a.Beat(ctx, Report{}))(t)
		want(waiting.CreatedAt) // b has had no time to be heard since the outage
	}
	must(a.RemoveHost(ctx, "b"))(t)
	a = joined(t, location, "a") // as after a restart
	want(waiting.CreatedAt, ofA.ID, ofB.ID)
}

// burst makes calls at once, of which room must be let through and the rest refused.
func burst(t *testing.T, count, room int, call func(i int) error) {
	t.Helper()
	var calls sync.WaitGroup
	var passed atomic.Int64
	for i := range count {
		calls.Go(func() {
			if err := call(i); err == nil {
				passed.Add(1)
			} else if refusal.KindOf(err) != refusal.OverQuota {
				t.Error(err)
			}
		})
	}
	if calls.Wait(); int(passed.Load()) != room {
		t.Errorf("%d passed, want %d", passed.Load(), room)
	}
}

func buildBursts(t *testing.T, location string) {
	c := joined(t, location, "a")
	// Each transaction stays open for a while after its count, as it does to write its event.
	ctx := Witnessed(t.Context(), func(Build) error { time.Sleep(20 * time.Millisecond); return nil })
	var builds []Build
	for range maxBuilding + serverConnections {
		builds = append(builds, requested(t, c, "app"))
	}
	burst(t, len(builds), maxBuilding, func(i int) error { return c.StartBuild(ctx, builds[i]) })

	var rows []any
	for i := range maxTemplates - 2 {
		rows = append(rows, NewID("tpl"), "p", fmt.Sprint(i), 1, 1)
	}
	check(t, c.transact(ctx, func(tx *transaction) error { return tx.insert("templates", 5, rows, "") }))
	burst(t, serverConnections, 1, func(int) error {
		_, err := c.AddBuild(ctx, NewID(""), NewID("tpl"), Build{Project: "p"})
		return err
	})
	requested(t, c, "app")
}

// deletionBesideALog deletes a template while a line of its build's log has yet to be committed.
func deletionBesideALog(t *testing.T, location string) {
	c, ctx := joined(t, location, "a"), t.Context()
	b := started(t, c, "", 0)
	app, deleted := must(c.Template(ctx, "p", "app"))(t), make(chan error, 1)
	check(t, c.transact(ctx, func(tx *transaction) error {
		must(tx.exec(`INSERT INTO build_logs SELECT id, 0, 1, 1, '1', 'late' FROM builds FOR SHARE`))(t)
		go func() { deleted <- c.DeleteTemplate(ctx, app) }()
		for !must(one(ctx, c, scanValue[bool], `SELECT EXISTS (SELECT 1 FROM pg_locks WHERE NOT granted)`))(t) && len(deleted) == 0 {
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	}))
	check(t, <-deleted)
	if left := must(c.BuildLog(ctx, b.ID, LogQuery{Limit: 1}))(t); len(left) > 0 {
		t.Errorf("the log %v is left", left)
	}
}

func movingBuilds(t *testing.T, locations ...string) {
	c, ctx := joined(t, locations[0], "a"), t.Context()
	b := started(t, c, "disk", 5<<30, "default")
	check(t, c.AppendBuildLog(ctx, b.ID, 0, []BuildEntry{{Now(), Warn, "1", "a line"}}))
	check(t, c.AddCached(ctx, "p", Cached{Key: "step", Stored: "step", Bytes: 1}, 1))
	check(t, c.AddWarmState(ctx, b.Content, "variant", "warm", nil))
	check(t, c.FinishBuild(ctx, b, nil))
	describe := func() string {
		return fmt.Sprint(must(c.Templates(ctx, "p", Page{}))(t), must(c.TaggedBuild(ctx, b.TemplateID, "default"))(t), must(c.BuildLog(ctx, b.ID, LogQuery{Limit: 1}))(t))
	}
	want := describe()
	for i, next := range locations[1:] {
		must(c.Beat(ctx, Report{Stopped: true}))(t)
		check(t, Move(ctx, locations[i], next, func() error { return nil }))
		if c = joined(t, next, "a"); describe() != want {
			t.Errorf("got %s, want %s", describe(), want)
		}
		wantNeeded(t, c, "disk", "step", "warm")
	}
}
