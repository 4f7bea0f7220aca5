// Package sandboxtest helps tests that put a sandbox.Manager together by hand.
package sandboxtest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/keyring"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Parts returns a catalog that the host "self" has joined, a log and the default policy, which last until the test ends.
func Parts(t *testing.T) (*catalog.Catalog, *audit.Log, *policy.Watcher) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	check(keyring.CreateWrappingKey(dir + "/key"))
	key, err := keyring.LoadWrappingKey(dir + "/key")
	check(err)
	rows, err := catalog.Open(t.Context(), dir+"/catalog.db", key)
	check(err)
	events, err := audit.Open(dir + "/events")
	check(err)
	t.Cleanup(func() { check(errors.Join(events.Close(), rows.Close())) })
	rules, err := policy.Watch(t.Context(), func(context.Context) (*policy.Policy, error) { return policy.Default(), nil }, time.Hour, nil)
	check(errors.Join(err, rows.Join(t.Context(), "self", catalog.Report{})))
	return rows, events, rules
}
