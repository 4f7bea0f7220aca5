package catalog

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// onAFakeClock runs a test with a catalog in SQLite.
func onAFakeClock(t *testing.T, test func(*testing.T, *Catalog)) {
	synctest.Test(t, func(t *testing.T) { test(t, joined(t, inSQLite(t), "a")) })
}

// fill inserts rows at once that would be slow to add one by one.
func fill(t *testing.T, c *Catalog, table string, count int, row func(i int) []any) {
	var values []any
	for i := range count {
		values = append(values, row(i)...)
	}
	check(t, c.transact(t.Context(), func(tx *transaction) error { return tx.insert(table, len(values)/count, values, "") }))
}

func TestLimitsOfWhatIsKept(t *testing.T) {
	onAFakeClock(t, func(t *testing.T, c *Catalog) {
		ctx, start := t.Context(), Now()
		must(c.BeginAttempt(ctx, Attempt{Project: "p", Key: "k", Request: []byte{1}, Worker: "w"}))(t)
		check(t, c.AddCached(ctx, "p", Cached{Key: "step"}, 1))
		save(t, c, save(t, c, newSandbox("p", "a")).End("killed"))
		for _, kept := range []struct {
			table string
			time  time.Duration
		}{{"idempotency", 24 * time.Hour}, {"build_cache", 7 * 24 * time.Hour}, {"sandboxes", 30 * 24 * time.Hour}} {
			for extra, want := range []int{1, 0} {
				now := start.Add(kept.time + time.Duration(extra)*time.Microsecond)
				check(t, c.Prune(ctx, now))
				check(t, c.PruneBuildCache(ctx, now))
				if got := must(one(ctx, c, scanValue[int], `SELECT COUNT(*) FROM `+kept.table))(t); got != want {
					t.Errorf("after %s, %s has %d rows", now.Sub(start), kept.table, got)
				}
			}
		}
	})
}

func TestLimitOfRequestsADay(t *testing.T) {
	onAFakeClock(t, func(t *testing.T, c *Catalog) {
		s := save(t, c, newSandbox("p", "a"))
		ask := func() error { return c.AddApproval(t.Context(), requestOf(s, ForEgress, time.Minute)) }
		check(t, c.transact(t.Context(), func(tx *transaction) error {
			for range 999 {
				check(t, c.addApproval(tx, requestOf(s, ForEgress, time.Minute)))
			}
			return nil
		}))
		check(t, ask())
		time.Sleep(24*time.Hour - time.Microsecond)
		wantText(t, ask(), "limit of 1000 requests a day")
		time.Sleep(time.Microsecond)
		check(t, ask())
	})
}

func TestLimitsOfTemplates(t *testing.T) {
	onAFakeClock(t, func(t *testing.T, c *Catalog) {
		ctx := t.Context()
		var tags []string
		for i := range 100 {
			tags = append(tags, fmt.Sprint(i))
		}
		b := started(t, c, "disk", 1, tags...)
		check(t, c.FinishBuild(ctx, b, nil))
		wantText(t, c.AssignTags(ctx, must(c.Template(ctx, "p", "app"))(t), b.ID, []string{"more"}), "at most 100 tags")

		for i := range 9 {
			time.Sleep(time.Second)
			check(t, c.AddWarmState(ctx, b.Content, fmt.Sprint(i), fmt.Sprint("warm-", i), nil))
			if _, err := c.WarmState(ctx, b.Content, "0"); (err == nil) != (i < 8) {
				t.Errorf("the first of %d warmed memories: got %v", i+1, err)
			}
		}
		for i := range 51 {
			time.Sleep(time.Second)
			if got := len(must(c.Builds(ctx, requested(t, c, "untagged").TemplateID))(t)); got != min(i+1, 50) {
				t.Errorf("of %d untagged builds, %d are kept", i+1, got)
			}
		}
		for range 20 {
			started(t, c, "", 0)
		}
		wantText(t, c.StartBuild(ctx, requested(t, c, "app")), "20 builds under way")

		fill(t, c, "templates", 997, func(i int) []any { return []any{NewID("tpl"), "p", fmt.Sprint(i), 1, 1} })
		requested(t, c, "last")
		_, err := c.AddBuild(ctx, "more", NewID("tpl"), Build{Project: "p"})
		wantText(t, err, "1000 templates, which is the limit")
	})
}

func TestLimitOfCachedEntries(t *testing.T) {
	c := joined(t, inSQLite(t), "a")
	fill(t, c, "build_cache (project, "+cachedColumns+")", 4999, func(i int) []any { return []any{"p", fmt.Sprint(i), "", "", 0, i} })
	for _, key := range []string{"last", "more"} {
		check(t, c.AddCached(t.Context(), "p", Cached{Key: key}, 1))
		oldest := must(one(t.Context(), c, scanValue[string], `SELECT key FROM build_cache ORDER BY used_at LIMIT 1`))(t)
		if want := map[string]string{"last": "0", "more": "1"}[key]; oldest != want {
			t.Errorf("after %q the least recently used is %s, want %s", key, oldest, want)
		}
	}
}

func TestLimitOfABuildersSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		location := inSQLite(t)
		a, b := joined(t, location, "a"), joined(t, location, "b")
		started(t, b, "", 0)
		silence(t, a) // by the database's clock. Only what a has witnessed counts, which is by the fake one.
		for want, pause := range []time.Duration{time.Minute, time.Nanosecond} {
			time.Sleep(pause)
			if got := must(a.AbandonedBuilds(t.Context(), Now()))(t); len(got) != want {
				t.Errorf("%d ns past a minute: %d builds are cut", want, len(got))
			}
		}
	})
}
