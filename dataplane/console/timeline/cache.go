package timeline

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
)

const (
	// maxCached bounds all of a host's timelines, beside those that are being loaded, of which there are at most maxLoading.
	maxCached  = 256 << 20
	maxLoading = 4
	// keptFor is how long a timeline stays after it was last read.
	keptFor = 10 * time.Minute
	// slack allows for hosts' clocks.
	slack = time.Minute
	// afterlife is how long after its end a sandbox's events are looked for.
	afterlife = time.Hour
	// shelvedEvery is how often the bucket is read again for a host that is not running.
	shelvedEvery = time.Minute
)

// Source has the plane's events. A fleet is one.
type Source interface {
	// EventsOf merges by time what a filter selects of each host.
	EventsOf(ctx context.Context, filters map[string]audit.Filter) iter.Seq2[audit.Event, error]
	// Running reports whether a host gives all of its events, and not only those that it has shipped.
	Running(host string) bool
}

// Cache keeps the timelines that are being read.
type Cache struct {
	source  Source
	self    string
	loading *semaphore.Weighted

	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	Timeline
	// expiry and used belong to the cache's lock.
	expiry *time.Timer
	used   time.Time

	// turn is held for a refresh, and guards the rest.
	turn *semaphore.Weighted
	// refreshed is when the last refresh that succeeded began.
	refreshed time.Time
	// whole has the time up to which each host's log has been read whole, and shelved when its bundles last were.
	whole, shelved map[string]time.Time
}

// NewCache returns an empty cache for the host with that ID.
func NewCache(source Source, self string) *Cache {
	return &Cache{source: source, self: self, loading: semaphore.NewWeighted(maxLoading), entries: map[string]*entry{}}
}

// Get returns a sandbox's timeline, with all that its hosts had recorded before the call.
func (c *Cache) Get(ctx context.Context, row catalog.Sandbox) (*Timeline, error) {
	asked, e := time.Now(), c.entry(row.ID)
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer e.turn.Release(1)
	if e.refreshed.After(asked) {
		return &e.Timeline, nil
	} else if e.refreshed.IsZero() {
		if err := c.loading.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer c.loading.Release(1)
	}
	defer c.trim()
	return &e.Timeline, c.refresh(ctx, e, row)
}

func (c *Cache) entry(id string) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[id]
	if e == nil {
		e = &entry{turn: semaphore.NewWeighted(1), whole: map[string]time.Time{}, shelved: map[string]time.Time{}}
		e.expiry = time.AfterFunc(keptFor, c.trim)
		c.entries[id] = e
	}
	e.used = time.Now()
	e.expiry.Reset(keptFor)
	return e
}

// trim drops the timelines that nobody reads, and then the least lately read until the rest fit.
func (c *Cache) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	total := 0
	for _, id := range slices.SortedFunc(maps.Keys(c.entries), func(a, b string) int { return c.entries[b].used.Compare(c.entries[a].used) }) {
		e := c.entries[id]
		if total += e.size(); total > maxCached || time.Since(e.used) >= keptFor {
			e.expiry.Stop()
			delete(c.entries, id)
		}
	}
}

func (c *Cache) refresh(ctx context.Context, e *entry, row catalog.Sandbox) error {
	began, filters, running := time.Now(), map[string]audit.Filter{}, map[string]bool{}
	for _, host := range append(slices.Clone(row.Trail), row.Owner, c.self) {
		filter := audit.Filter{Project: row.Project, Sandbox: row.ID, Since: row.StartedAt.Add(-slack), From: map[string]int64{host: e.next(host)}}
		if whole := e.whole[host]; !whole.IsZero() {
			filter.Since = whole.Add(-slack)
		}
		if row.State == catalog.Ended {
			filter.Until = row.EndAt.Add(afterlife)
		}
		running[host] = c.source.Running(host)
		if done := !filter.Until.IsZero() && filter.Since.After(filter.Until); !done && (running[host] || time.Since(e.shelved[host]) > shelvedEvery) {
			filters[host] = filter
		}
	}
	for event, err := range c.source.EventsOf(ctx, filters) {
		if err != nil {
			return err
		}
		e.add(event)
	}
	for host := range filters {
		if running[host] && c.source.Running(host) {
			e.whole[host] = began
		} else {
			e.shelved[host] = began
		}
	}
	e.refreshed = began
	return nil
}
