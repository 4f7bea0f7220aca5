// Package catalog is a plane's database: sandboxes, snapshots, keys and stored
// secrets. It seals what is secret on the way in, so no caller can forget to.
package catalog

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/paddock-sandbox/paddock/dataplane/keyring"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	// endedKept is how long an ended sandbox's reason and log can still be asked for.
	endedKept = 30 * 24 * time.Hour
	// repliesKept is how long an idempotency key replays its reply.
	repliesKept = 24 * time.Hour
	// commitsKept outlasts the time for which a host may be cut off in the middle of a commit.
	commitsKept = 24 * time.Hour
)

var (
	// ErrNotFound means that there is no such row.
	ErrNotFound = errors.New("not in the catalog")
	// ErrExists means that a name is taken.
	ErrExists = errors.New("already in the catalog")
	// ErrFenced means that a sandbox's row has moved on to another epoch since it was read.
	ErrFenced = errors.New("the sandbox has changed hands")
)

// Catalog is safe for concurrent use. A write has reached the disk when it returns, and an error means that nothing was written.
type Catalog struct {
	*engine
	keys  *keyring.Keyring
	moved bool
	// host and worker are set by Join.
	host, worker string
	// deafUntil is when this process joined, or last failed to beat. Before then, it cannot tell a silent host from a catalog that was down.
	deafUntil atomic.Pointer[time.Time]
}

// Open opens or creates a catalog, and migrates it. The location is a postgres:// URL, or the path of an SQLite file.
func Open(ctx context.Context, location string, wrapper keyring.Wrapper) (*Catalog, error) {
	return Access{}.Open(ctx, location, wrapper)
}

// Open is the package's Open, with this way to PostgreSQL.
func (a Access) Open(ctx context.Context, location string, wrapper keyring.Wrapper) (*Catalog, error) {
	c, err := a.open(ctx, location)
	if err == nil {
		if c.moved {
			err = errors.New("the plane has moved to another catalog: name that one with --catalog, or finish the move by running it again")
		} else {
			err = c.unlock(ctx, wrapper)
		}
		if err != nil {
			c.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening the catalog %s: %w", Describe(location), err)
	}
	return c, nil
}

func (a Access) open(ctx context.Context, location string) (*Catalog, error) {
	e, err := connect(location, a)
	if err != nil {
		return nil, err
	}
	c := &Catalog{engine: e}
	if err := c.migrate(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Catalog) migrate(ctx context.Context) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	dialect, options := goose.DialectSQLite3, []goose.ProviderOption{}
	if c.Shared() {
		locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
		if err != nil {
			return err
		}
		dialect, options = goose.DialectPostgres, append(options, goose.WithSessionLocker(locker))
	}
	// The table's name lets a broker's registry share the database.
	provider, err := goose.NewProvider(dialect, c.db, files, append(options, goose.WithTableName("catalog_version"))...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	var oldest int64
	switch err := c.db.QueryRowContext(ctx, `SELECT oldest, moved FROM compatibility`).Scan(&oldest, &c.moved); {
	case err != nil:
		return err
	case oldest > known:
		return fmt.Errorf("its schema is version %d, which needs a release that knows %d, and this one knows up to %d", stored, oldest, known)
	}
	return nil
}

// unlock unwraps the data keys, after making the first if there is none.
func (c *Catalog) unlock(ctx context.Context, wrapper keyring.Wrapper) error {
	first, err := wrapper.Wrap(ctx, keyring.NewDataKey())
	if err != nil {
		return err
	}
	if _, err := c.exec(ctx, `INSERT INTO data_keys (version, wrapped) VALUES (1, $1) ON CONFLICT DO NOTHING`, first); err != nil {
		return err
	}
	keys, err := dataKeys(ctx, c)
	if err != nil {
		return err
	}
	for version, wrapped := range keys {
		if keys[version], err = wrapper.Unwrap(ctx, wrapped); err != nil {
			return err
		}
	}
	c.keys, err = keyring.New(keys)
	return err
}

// Keyring returns the plane's data keys.
func (c *Catalog) Keyring() *keyring.Keyring { return c.keys }

// Rewrap puts the data keys under another wrapping key. Hosts that are running are not affected.
func (c *Catalog) Rewrap(ctx context.Context, from, to keyring.Wrapper) error {
	return c.transact(ctx, func(tx *transaction) error {
		wrapped, err := dataKeys(ctx, tx)
		for version, key := range wrapped {
			if key, err = from.Unwrap(ctx, key); err == nil {
				key, err = to.Wrap(ctx, key)
			}
			if err == nil {
				_, err = tx.exec(`UPDATE data_keys SET wrapped = $2 WHERE version = $1`, version, key)
			}
			if err != nil {
				break
			}
		}
		return err
	})
}

func dataKeys(ctx context.Context, from reader) (map[int][]byte, error) {
	keys := map[int][]byte{}
	_, err := all(ctx, from, func(row scanner) (version int, err error) {
		var wrapped []byte
		err = row.Scan(&version, &wrapped)
		keys[version] = wrapped
		return version, err
	}, `SELECT version, wrapped FROM data_keys`)
	return keys, err
}

// PlaneValue returns a secret of the whole plane. The first caller makes it.
func (c *Catalog) PlaneValue(ctx context.Context, name string, create func() ([]byte, error)) ([]byte, error) {
	place := "plane value " + name
	sealed, err := one(ctx, c, scanValue[[]byte], `SELECT sealed FROM plane_values WHERE name = $1`, name)
	if err == nil {
		return c.keys.Open(place, sealed)
	} else if !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	value, err := create()
	if err != nil {
		return nil, err
	}
	if _, err := c.exec(ctx, `INSERT INTO plane_values (name, sealed) VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, c.keys.Seal(place, value)); err != nil {
		return nil, err
	}
	return c.PlaneValue(ctx, name, create)
}

// Prune removes the rows that have outlived their use.
func (c *Catalog) Prune(ctx context.Context, now time.Time) error {
	_, ended := c.exec(ctx, `DELETE FROM sandboxes WHERE state = 'ended' AND end_at < $1 AND holds % 2 = 0 AND retained_until = 0`, micros(now.Add(-endedKept)))
	_, commands := c.exec(ctx, `DELETE FROM open_commands WHERE NOT EXISTS (SELECT 1 FROM sandboxes WHERE id = sandbox_id AND state <> 'ended')`)
	_, replies := c.exec(ctx, `DELETE FROM idempotency WHERE created_at < $1`, micros(now.Add(-repliesKept)))
	_, commits := c.exec(ctx, `DELETE FROM commits WHERE created_at < $1`, micros(now.Add(-commitsKept)))
	return errors.Join(ended, commands, replies, commits, c.pruneApprovals(ctx, now))
}
