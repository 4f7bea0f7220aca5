package host

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
)

// The tests that go past these limits set lower ones.
func TestLimitsDefaultToTheManuals(t *testing.T) {
	flags := Command().Flags()
	for name, want := range map[string]string{
		"sandbox-cpus": "2", "max-sandbox-cpus": "8", "sandbox-memory-mb": "512", "max-sandbox-memory-mb": "8192",
		"sandbox-disk-mb": "10240", "sandbox-disk-mbps": "400", "sandbox-disk-iops": "20000",
		"max-sandboxes": "1000", "memory-overcommit": "0.9", "min-free-disk-mb": "512", "queue-length": "256", "queue-wait": "3s",
		"transition-timeout": "15m0s", "snapshot-cache-mb": "20480", "audit-max-unshipped-mb": "512",
	} {
		if got := flags.Lookup(name).DefValue; got != want {
			t.Errorf("--%s is %s, want %s", name, got, want)
		}
	}
}

func TestTheLimitOfMemoryIsAShareOfTheMachines(t *testing.T) {
	c := config{
		listen: "127.0.0.1:0", logLevel: "info", guestDaemon: "paddock-guest", overcommit: 0.9, snapshotCacheMB: 1, unshippedMB: 1, transitionTimeout: time.Minute,
		resources: driver.Resources{CPUs: 1, MemoryMB: 256, DiskMB: 64}, limits: sandbox.Limits{Sandboxes: 1, SandboxCPUs: 1, SandboxMemoryMB: 256},
	}
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		t.Fatal(err)
	}
	want := int(machine.Totalram*uint64(machine.Unit)>>20) * 9 / 10
	if err := c.complete(); err != nil || c.limits.MemoryMB != want {
		t.Errorf("got %d MiB and %v, want %d", c.limits.MemoryMB, err, want)
	}
}
