//go:build bench

package bench

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/driver/microvm"
	"github.com/paddock-sandbox/paddock/dataplane/guestlink"
	"github.com/paddock-sandbox/paddock/dataplane/netns"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

// kind is a kind of guest, with the least that restores one.
type kind struct {
	name     string
	options  *rig.Options
	bare     func(*testing.B, *rig.Plane) starter
	warmPool float64
}

// onEachKind runs a benchmark on the suite's microVMs, and on gVisor.
func onEachKind(b *testing.B, run func(*testing.B, kind)) {
	for _, k := range []kind{{rig.Driver(), options, bareRestore, 0.6}, {"gVisor", hosted, bareRunsc, 0.4}} {
		b.Run(k.name, func(b *testing.B) { run(b, k) })
	}
}

// starter prepares to get a guest and run its first command. Only run is timed.
type starter func() (run func() error, stop func())

// atOnce times the slowest of several that begin together. None may fail.
func (prepare starter) atOnce(b *testing.B, count int) func() time.Duration {
	return func() time.Duration {
		runs, stops := make([]func() error, count), make([]func(), count)
		for i := range count {
			runs[i], stops[i] = prepare()
		}
		defer func() {
			var stopping sync.WaitGroup
			for _, stop := range stops {
				stopping.Go(stop)
			}
			stopping.Wait()
		}()
		return timed(func() {
			var running errgroup.Group
			for _, run := range runs {
				running.Go(run)
			}
			rig.Check(b, running.Wait())
		})
	}
}

// throughAPI creates a sandbox and runs the command, as a new client that pays for its TLS handshake.
func throughAPI(b *testing.B, p *rig.Plane) starter {
	return func() (func() error, func()) {
		c := p.NewClient(b, func(*client.Config) {})
		var s *client.Sandbox
		run := func() (err error) {
			if s, err = c.Create(b.Context(), rest.NewSandbox{Timeout: new(3600)}); err != nil {
				return err
			}
			out, err := s.Run(b.Context(), firstCommand)
			if err == nil && out.Stdout != "ready\n" {
				return fmt.Errorf("the first command gave %+v", out)
			}
			return err
		}
		return run, func() {
			defer c.HTTP.CloseIdleConnections()
			if s == nil {
				return
			}
			if err := s.Kill(b.Context()); err != nil {
				b.Error(err)
			}
		}
	}
}

func BenchmarkWarmPool(b *testing.B) {
	const rounds = 9
	onEachKind(b, func(b *testing.B, k kind) {
		p := rig.Start(b, rig.Options{
			Driver: k.options.Driver, HostFlags: slices.Concat(k.options.HostFlags, []string{"--metrics-listen", rig.MetricsAddr}),
			Policy: "version = 1\nproject \"default\" {\n warm_pool \"base\" { size = 1 }\n}\n",
		})
		// The refill must not slow the baseline. It is free to slow the claimer.
		refilled := func() { rig.AwaitMetric(b, `paddock_host_warm_pool_ready{project="default",template="base"} 1`) }
		refilled()
		times := medians(rounds, k.bare(b, p).atOnce(b, 1), func() time.Duration {
			defer refilled()
			return throughAPI(b, p).atOnce(b, 1)()
		})
		rig.AwaitMetric(b, fmt.Sprint(`paddock_host_warm_pool_creates_total{project="default",result="hit",template="base"} `, rounds+1))
		atMost(b, k.name+": create to first command from a warm pool, against a bare restore", times[1], times[0], k.warmPool)
	})
}

// BenchmarkPrefetch drops the template's memory from the host's page cache before each restore.
func BenchmarkPrefetch(b *testing.B) {
	p := rig.Shared(b, options)
	memory := rig.Must(os.Open(templateDir(b, p) + "/" + microvm.MemoryFile))(b)
	defer memory.Close()
	rig.Check(b, memory.Sync())
	cold := func(start starter) func() time.Duration {
		return func() time.Duration {
			rig.Check(b, unix.Fadvise(int(memory.Fd()), 0, 0, unix.FADV_DONTNEED))
			return start.atOnce(b, 1)()
		}
	}
	prefetching := restorer(b, p, true)
	run, stop := prefetching()
	rig.Check(b, run())
	time.Sleep(3 * time.Second) // for the driver to learn from it
	stop()
	times := medians(9, cold(bareRestore(b, p)), cold(prefetching))
	rig.Must(io.Copy(io.Discard, memory))(b) // for the next benchmark
	atMost(b, "a restore from a template that is not in memory, with prefetch against without", times[1], times[0], 1)
}

func BenchmarkBurst(b *testing.B) {
	const count = 20
	onEachKind(b, func(b *testing.B, k kind) {
		p := rig.Shared(b, k.options)
		times := medians(5, k.bare(b, p).atOnce(b, count), throughAPI(b, p).atOnce(b, count))
		atMost(b, k.name+": the slowest of 20 creates at once, against 20 bare restores", times[1], times[0], 1.25)
	})
}

// BenchmarkCommand runs both in one guest, each on a connection that stays open.
func BenchmarkCommand(b *testing.B) {
	onEachKind(b, func(b *testing.B, k kind) {
		s := rig.Shared(b, k.options).New(b, rest.NewSandbox{})
		net := rig.Must(netns.OfProcess(rig.VMMs(b)[s.ID][0]))(b)
		defer net.Close()
		link := guestlink.New(inNamespace{net: net})
		defer link.Close()
		times := medians(151, func() time.Duration {
			return timed(func() { rig.Must(link.Run(b.Context(), firstCommand))(b) })
		}, func() time.Duration {
			return timed(func() { s.Sh(b, firstCommand) })
		})
		atMost(b, k.name+": a command through broker and host, against one straight to the guest", times[1], times[0], 1.15)
	})
}
