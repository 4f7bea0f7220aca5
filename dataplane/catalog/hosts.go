package catalog

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

const (
	// pulsePatience is how long a heartbeat waits before the catalog counts as down.
	pulsePatience = 4 * time.Second
	// GoneAfter is the least silence of a host that is said to be terminated.
	GoneAfter = 10 * time.Second
)

// ErrEvicted means that this process no longer speaks for its host.
var ErrEvicted = refusal.Unavailable.Errorf("this host has been removed from its plane, or another paddockd has taken its ID")

// Host is a host's row.
type Host struct {
	ID string
	// Worker identifies its present or last process.
	Worker string
	// Draining is an operator's word, which lasts through restarts.
	Draining bool
	Report
	// Silent is the time since its last heartbeat.
	Silent time.Duration
}

// Report is what a host says of itself. Hosts of other releases read it, so fields are only ever added.
type Report struct {
	// Address is where its peers reach it, and Protocols the versions that it speaks with them.
	Address   string          `json:"address"`
	Protocols []int           `json:"protocols"`
	Version   string          `json:"version"`
	Platform  driver.Platform `json:"platform"`
	// Machine is the cloud's name for it, by which others learn that it has been terminated.
	Machine string `json:"machine,omitempty"`

	Sandboxes    int  `json:"sandboxes"`
	MemoryMB     int  `json:"memory_mb"`
	MaxSandboxes int  `json:"max_sandboxes"`
	MaxMemoryMB  int  `json:"max_memory_mb"`
	DiskFull     bool `json:"disk_full,omitempty"`
	// Closed means that it starts no guests, and Stopped that its process has ended in good order.
	Closed  bool `json:"closed,omitempty"`
	Stopped bool `json:"stopped,omitempty"`

	// Cached names the templates that it can start from without fetching or booting.
	Cached []string `json:"cached"`
	// States and Files are what its templates need in the store.
	States []string `json:"states"`
	Files  []string `json:"files"`
}

// Join makes this process the one that speaks for a host. It waits out any write of the one before, which can then write no more.
func (c *Catalog) Join(ctx context.Context, id string, report Report) (err error) {
	c.host, c.worker = id, NewID("")
	c.deafUntil.Store(new(time.Now()))
	_, err = c.exec(ctx, `INSERT INTO hosts (id, worker, draining, report, seen_at) VALUES ($1, $2, FALSE, $3, `+c.clock()+`) ON CONFLICT DO NOTHING`, id, c.worker, asJSON{report})
	if err != nil {
		return err
	}
	return c.transact(ctx, func(tx *transaction) error {
		if _, err := one(ctx, tx, scanValue[string], `SELECT id FROM hosts WHERE id = $1`+c.ifShared("FOR UPDATE"), id); err != nil {
			return err
		}
		_, err := tx.exec(`UPDATE hosts SET worker = $2, report = $3, seen_at = `+c.clock()+` WHERE id = $1`, id, c.worker, asJSON{report})
		return err
	})
}

// Worker identifies this process.
func (c *Catalog) Worker() string { return c.worker }

// stillJoined keeps the host from being removed, or joined again, until the transaction ends. It does not hold up a heartbeat.
func (c *Catalog) stillJoined(tx *transaction) error {
	_, err := one(tx.ctx, tx, scanValue[string], `SELECT id FROM hosts WHERE id = $1 AND worker = $2`+c.ifShared("FOR KEY SHARE"), c.host, c.worker)
	if errors.Is(err, ErrNotFound) {
		return ErrEvicted
	}
	return err
}

func (c *Catalog) selectHosts() string {
	return `SELECT id, worker, draining, report, ` + c.clock() + ` - seen_at FROM hosts`
}

func scanHost(row scanner) (h Host, err error) {
	err = row.Scan(&h.ID, &h.Worker, &h.Draining, asJSON{&h.Report}, &h.Silent)
	h.Silent *= time.Microsecond
	return h, err
}

// Hosts lists the plane's hosts by ID.
func (c *Catalog) Hosts(ctx context.Context) ([]Host, error) {
	return all(ctx, c, scanHost, c.selectHosts()+` ORDER BY id`)
}

// Beat stores this host's report and returns all hosts. From one that fails until one that succeeds, other calls fail at once.
func (c *Catalog) Beat(ctx context.Context, report Report) (hosts []Host, err error) {
	update, args := `UPDATE hosts SET report = $3, seen_at = `+c.clock()+` WHERE id = $1 AND worker = $2`, []any{c.host, c.worker, asJSON{report}}
	if !c.Shared() {
		if err := c.execOne(ctx, ErrEvicted, update, args...); err != nil {
			return nil, err
		}
		return c.Hosts(ctx)
	}
	brief, cancel := context.WithTimeout(ctx, pulsePatience)
	defer cancel()
	joined := ErrEvicted
	err = c.visit(brief, c.pulse, func(scanner) error { joined = nil; return nil }, update+` RETURNING id`, args)
	if err == nil {
		err = c.visit(brief, c.pulse, func(row scanner) error {
			host, err := scanHost(row)
			hosts = append(hosts, host)
			return err
		}, c.selectHosts()+` ORDER BY id`, nil)
	}
	if err != nil {
		c.deafUntil.Store(new(time.Now()))
	}
	c.down.Store(err != nil && ctx.Err() == nil)
	return hosts, cmp.Or(err, joined)
}

// witnessedSilence is the part of a host's silence through which this process has had the catalog.
func (c *Catalog) witnessedSilence(h Host) time.Duration {
	if since := c.deafUntil.Load(); since != nil {
		return min(h.Silent, time.Since(*since))
	}
	return 0
}

// SetDraining tells a host to move its sandboxes away, or to take them again.
func (c *Catalog) SetDraining(ctx context.Context, id string, draining bool) error {
	return change(ctx, c, Host{ID: id}, ErrNotFound, `UPDATE hosts SET draining = $2 WHERE id = $1`, id, draining)
}

// Leave removes this host's row, unless a sandbox still runs on it.
func (c *Catalog) Leave(ctx context.Context) error {
	_, err := c.exec(ctx, `DELETE FROM hosts WHERE id = $1 AND worker = $2
		AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE state = 'running' AND owner = $1 AND NOT moving)`, c.host, c.worker)
	return err
}

// RemoveHost takes the caller's word that a host has been terminated, unless it is still heard from. It returns its sandboxes as they now are.
func (c *Catalog) RemoveHost(ctx context.Context, id string) (lost []Sandbox, err error) {
	err = c.transactWithin(ctx, time.Minute, func(tx *transaction) error {
		host, err := one(ctx, tx, scanHost, c.selectHosts()+` WHERE id = $1`+c.ifShared("FOR UPDATE"), id)
		if err != nil {
			return err
		}
		if host.Silent < GoneAfter || id == c.host {
			return refusal.Conflict.Errorf("host %q was heard from %s ago: terminate it and wait %s, or drain it instead", id, host.Silent.Round(time.Second), GoneAfter)
		}
		if lost, err = all(ctx, tx, c.scanSandbox, selectRunningOn, id); err != nil {
			return err
		}
		for i, s := range lost {
			if lost[i], err = c.save(tx, s.Lose(), nil); err != nil {
				return err
			}
		}
		if _, err := tx.exec(`DELETE FROM hosts WHERE id = $1`, id); err != nil {
			return err
		}
		return show(ctx, host)
	})
	if err != nil {
		return nil, err
	}
	return lost, nil
}
