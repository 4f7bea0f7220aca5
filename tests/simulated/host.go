package simulated

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/egress"
	"github.com/paddock-sandbox/paddock/dataplane/fleet"
	"github.com/paddock-sandbox/paddock/dataplane/image"
	"github.com/paddock-sandbox/paddock/dataplane/keyring"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/dataplane/secrets"
	"github.com/paddock-sandbox/paddock/dataplane/server"
	"github.com/paddock-sandbox/paddock/dataplane/snapshot"
	"github.com/paddock-sandbox/paddock/dataplane/template"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

// MemoryMB is what a Host's sandboxes have unless they ask for another size.
const MemoryMB = 512

// Options describes a Host. Only the policy is required.
type Options struct {
	Policy string
	// Catalog is a new SQLite file by default.
	Catalog string
	// Domains are example.com by default.
	Domains []string
	// Limits has room for 1,000 sandboxes by default.
	Limits sandbox.Limits
	// TransitionTimeout is an hour by default.
	TransitionTimeout time.Duration
	// Populate is called once the host has joined the catalog, and before it reads that.
	Populate func(*catalog.Catalog)
}

// Host is a host's API and all that lies behind it, with no listener. It has the template "base", and lasts until its test ends.
type Host struct {
	*server.Server
	Driver *Driver
	// Key is an API key of the project "default".
	Key string

	images image.Cache
	policy atomic.Pointer[policy.Policy]
}

// NewHost starts one, in a suite that the rig has sealed.
func NewHost(tb testing.TB, options Options) *Host {
	rig.Outside(tb)
	ctx, dir, logger := tb.Context(), tb.TempDir(), hclog.NewNullLogger()
	h := &Host{Driver: &Driver{}, images: image.Cache{Dir: dir + "/images"}}
	h.policy.Store(rig.Must(policy.Parse("policy", []byte(options.Policy)))(tb))
	h.SetImage(tb, "first")
	rig.Check(tb, keyring.CreateWrappingKey(dir+"/key"))
	limits := options.Limits
	limits.Sandboxes, limits.MemoryMB = cmp.Or(limits.Sandboxes, 1000), cmp.Or(limits.MemoryMB, 1000*MemoryMB)
	limits.SandboxCPUs, limits.SandboxMemoryMB, limits.Dir = 8, limits.MemoryMB, dir
	parts := sandbox.Config{
		HostID: "self", Limits: limits, TransitionTimeout: cmp.Or(options.TransitionTimeout, time.Hour), Driver: h.Driver, Logger: logger,
		Catalog: rig.Must(catalog.Open(ctx, cmp.Or(options.Catalog, dir+"/catalog.db"), rig.Must(keyring.LoadWrappingKey(dir+"/key"))(tb)))(tb),
		Store:   rig.Must(snapshot.Open(ctx, snapshot.Options{BucketURL: "file://" + dir + "/blobs", CacheDir: dir + "/cache"}))(tb),
		Events:  rig.Must(audit.Open(dir + "/events"))(tb),
		Policy:  rig.Must(policy.Watch(ctx, func(context.Context) (*policy.Policy, error) { return h.policy.Load(), nil }, 50*time.Millisecond, nil))(tb),
	}
	parts.Templates = template.NewSet(template.Config{
		Images: h.images, Store: parts.Store, Driver: parts.Driver, Resources: driver.Resources{CPUs: 2, MemoryMB: MemoryMB, DiskMB: 1024}, Logger: logger,
	})
	parts.Gateway = rig.Must(egress.New(egress.Config{
		Policy: parts.Policy, Sources: secrets.New(), Stored: parts.Catalog.SecretValue, Record: parts.Events.Record, Logger: logger,
		CA: rig.Must(egress.NewCA())(tb), PlaceholderKey: keyring.NewDataKey(),
	}))(tb)
	rig.Check(tb, parts.Catalog.Join(ctx, parts.HostID, catalog.Report{}))
	if options.Populate != nil {
		options.Populate(parts.Catalog)
	}
	manager := rig.Must(sandbox.Open(ctx, parts))(tb)
	tb.Cleanup(func() {
		manager.ClosePools()
		manager.Abandon()
		parts.Templates.Close()
		parts.Gateway.Close()
		rig.Check(tb, parts.Events.Close())
		rig.Check(tb, parts.Catalog.Close())
	})
	peers := rig.Must(fleet.Start(ctx, fleet.Config{Sandboxes: manager, UsualMemoryMB: MemoryMB, Logger: logger}))(tb)
	_, key, err := parts.Catalog.AddAPIKey(ctx, "default", "", time.Time{})
	rig.Check(tb, err)
	if options.Domains == nil {
		options.Domains = []string{"example.com"}
	}
	h.Server, h.Key = server.New(server.Config{Domains: options.Domains, Sandboxes: manager, Fleet: peers, Logger: logger}), key
	return h
}

// SetPolicy puts a policy in force.
func (h *Host) SetPolicy(tb testing.TB, text string) {
	changed := h.Sandboxes.Policy.Changed()
	h.policy.Store(rig.Must(policy.Parse("policy", []byte(text)))(tb))
	<-changed
}

// SetImage replaces the image of "base" by one whose files hold that text, and returns their digest.
func (h *Host) SetImage(tb testing.TB, content string) (digest string) {
	digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
	manifest := rig.Must(json.Marshal(image.Manifest{Version: 1, Name: template.Base, Root: digest, Kernel: digest, Modules: digest}))(tb)
	write := func(path string, data []byte) {
		rig.Check(tb, os.MkdirAll(filepath.Dir(path), 0o700))
		rig.Check(tb, durable.WriteFile(path, data, 0o400))
	}
	write(h.images.Path(digest), []byte(content))
	write(filepath.Join(h.images.Dir, "images", template.Base+".json"), manifest)
	return digest
}
