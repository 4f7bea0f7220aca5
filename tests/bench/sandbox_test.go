//go:build bench

package bench

import (
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/driver/drivers"
	"github.com/paddock-sandbox/paddock/dataplane/driver/drivertest"
	"github.com/paddock-sandbox/paddock/dataplane/guestlink"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

const firstCommand = "echo ready"

// The sandboxes have paddockd's default size.
var (
	size    = driver.Resources{CPUs: 2, MemoryMB: 512, DiskMB: 10 << 10, DiskMBps: 400, DiskIOPS: 20_000}
	options = &rig.Options{HostFlags: []string{"--sandbox-cpus", "2", "--sandbox-disk-mb", "10240"}}
)

// bareRestore is the driver alone: it restores the plane's own template, and runs the command straight on the guest's link.
func bareRestore(b *testing.B, p *rig.Plane) starter { return restorer(b, p, false) }

func templateDir(b *testing.B, p *rig.Plane) string {
	return rig.Must(filepath.Glob(p.Path("host/cache/snapshots/template-*")))(b)[0]
}

func restorer(b *testing.B, p *rig.Plane, prefetch bool) starter {
	name := rig.Must(client.Result[rest.Plane](p.API.GetPlane(b.Context())))(b).Driver
	bare := drivertest.NewRig(b, func(tb testing.TB, dir, daemon string) driver.Driver {
		return rig.Must(drivers.Open(tb.Context(), name, drivers.Config{Dir: dir, Daemon: daemon, FirecrackerDir: os.Getenv("FIRECRACKER_DIR")}))(tb)
	})
	state := templateDir(b, p)
	return func() (func() error, func()) {
		var guest driver.Guest
		var link *guestlink.Link
		run := func() (err error) {
			if guest, err = bare.Driver.Start(b.Context(), driver.Spec{ID: drivertest.NewID(), Image: bare.Image, Resources: size, State: state, Memory: true, Shared: prefetch}); err != nil {
				return err
			}
			link = guestlink.New(guest)
			return runFirst(b, link)
		}
		return run, func() {
			if link == nil {
				return
			}
			link.Close()
			if err := guest.Stop(); err != nil {
				b.Error(err)
			}
		}
	}
}

func runFirst(b *testing.B, link *guestlink.Link) error {
	if err := link.Await(b.Context()); err != nil {
		return err
	}
	_, err := link.Run(b.Context(), firstCommand)
	return err
}

func BenchmarkFirstCommand(b *testing.B) {
	p := rig.Shared(b, options)
	var s *rig.Sandbox
	times := medians(15, bareRestore(b, p).atOnce(b, 1), func() time.Duration {
		p.HTTP.CloseIdleConnections() // each client pays for its TLS handshake
		defer func() { s.Pause(b, true) }()
		return timed(func() {
			s = p.New(b, rest.NewSandbox{})
			s.Sh(b, firstCommand)
		})
	}, func() time.Duration {
		p.HTTP.CloseIdleConnections()
		defer func() { rig.Check(b, s.Kill(b.Context())) }()
		return timed(func() {
			s.Resume(b)
			s.Sh(b, firstCommand)
		})
	})
	atMost(b, "create to first command, against a bare restore", times[1], times[0], 1.15)
	atMost(b, "resume to first command, against a bare restore", times[2], times[0], 1.5)
}

func BenchmarkFork(b *testing.B) {
	const count = 8
	p := rig.Shared(b, options)
	source := p.New(b, rest.NewSandbox{})
	source.Sh(b, firstCommand)
	killAll := func(sandboxes []*rig.Sandbox) {
		for _, s := range sandboxes {
			rig.Check(b, s.Kill(b.Context()))
		}
	}
	times := medians(5, func() time.Duration {
		return timed(func() { source.Snapshot(b, rest.NewSnapshot{}) })
	}, func() time.Duration {
		created := make([]*rig.Sandbox, count)
		defer killAll(created)
		return timed(func() {
			var creating errgroup.Group
			for i := range created {
				creating.Go(func() error {
					s, err := p.Create(b.Context(), rest.NewSandbox{})
					if err == nil {
						created[i] = p.Own(b, s.Handle)
					}
					return err
				})
			}
			rig.Check(b, creating.Wait())
		})
	}, func() time.Duration {
		var forks []*rig.Sandbox
		defer func() { killAll(forks) }()
		return timed(func() { forks = source.Fork(b, count) })
	})
	atMost(b, "forking 8, against a snapshot plus 1.2 times 8 creates at once", times[2], times[0]+times[1]*12/10, 1)
}

// BenchmarkBrokersReturn keeps the broker away until the host's tries to reconnect are at their rarest.
func BenchmarkBrokersReturn(b *testing.B) {
	p := rig.Shared(b, options)
	s := p.New(b, rest.NewSandbox{})
	s.Sh(b, firstCommand)
	var worst time.Duration
	for range 3 {
		release := p.Hold(b, "broker")
		time.Sleep(8 * time.Second)
		worst = max(worst, timed(func() {
			release()
			s.Sh(b, firstCommand)
		}))
	}
	atMost(b, "from the broker's restart to a command, at worst, against the limit", worst, 5*time.Second, 1)
}

func withinMiB(b *testing.B, name string, bytes, limit int64) {
	verdict(b, name, bytes <= limit<<20, "ratio %.2f of its limit (%.2f MiB, at most %d)", float64(bytes)/float64(limit<<20), float64(bytes)/(1<<20), limit)
}

func BenchmarkSecondSnapshot(b *testing.B) {
	p := rig.Start(b, *options) // in a store of its own, nothing else is being collected
	storedBytes := func() (total int64) {
		rig.Check(b, filepath.WalkDir(p.Path("host/blobs"), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil {
				total += rig.Must(entry.Info())(b).Size()
			}
			return err
		}))
		return total
	}
	s := p.New(b, rest.NewSandbox{})
	s.Snapshot(b, rest.NewSnapshot{})
	before := storedBytes()
	s.Sh(b, "head -c 10M /dev/urandom >data && sync")
	s.Snapshot(b, rest.NewSnapshot{})
	withinMiB(b, "a second snapshot after writing 10 MiB", storedBytes()-before, 40)
}

func statusBytes(b *testing.B, status, field string) int64 {
	return rig.Must(strconv.ParseInt(regexp.MustCompile(field + `:\s*(\d+) kB`).FindStringSubmatch(status)[1], 10, 64))(b) << 10
}

func BenchmarkTransfer(b *testing.B) {
	const bytes = 1 << 30
	p := rig.Start(b, *options)
	p.Signal(b, "host", syscall.SIGTERM) // storing its template has left it spare memory, which would hide any growth
	s := p.New(b, rest.NewSandbox{})
	// Each daemon's peak is first lowered to its present size.
	const resetPeak = "echo 5 >/proc/%d/clear_refs"
	status := map[string]func() string{"paddock-guest": func() string { return s.Sh(b, "cat /proc/1/status") }}
	rig.Must(s.RunAs(b.Context(), "root", fmt.Sprintf(resetPeak, 1)))(b)
	for name, daemon := range map[string]string{"paddock-broker": "broker", "paddockd": "host"} {
		proc := fmt.Sprint("/proc/", p.PID(b, daemon))
		rig.Check(b, os.WriteFile(proc+"/clear_refs", []byte("5"), 0))
		status[name] = func() string { return string(rig.Must(os.ReadFile(proc + "/status"))(b)) }
	}
	before := map[string]int64{}
	for name, read := range status {
		before[name] = statusBytes(b, read(), "VmRSS")
	}

	rig.Check(b, s.Write(b.Context(), "large", "", io.LimitReader(rand.NewChaCha8([32]byte{}), bytes)))
	body := rig.Must(s.Read(b.Context(), "large", ""))(b)
	defer body.Close()
	if got := rig.Must(io.Copy(io.Discard, body))(b); got != bytes {
		b.Fatalf("downloaded %d bytes", got)
	}
	for _, name := range []string{"paddock-broker", "paddockd", "paddock-guest"} {
		withinMiB(b, "growth of "+name+" over 1 GiB up and down", statusBytes(b, status[name](), "VmHWM")-before[name], 64)
	}
}
