//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

// BenchmarkIdleCPU counts all of the rig's processes, so the daemons' share is in it.
func BenchmarkIdleCPU(b *testing.B) {
	const count, span = 10, 10 * time.Second
	used := func() time.Duration {
		before := threadTimes(b)
		time.Sleep(span)
		var total time.Duration
		for thread, now := range threadTimes(b) {
			total += now - before[thread]
		}
		return total
	}
	onEachKind(b, func(b *testing.B, k kind) {
		p := rig.Shared(b, k.options)
		without := used()
		for range count {
			p.New(b, rest.NewSandbox{}).Sh(b, firstCommand)
		}
		time.Sleep(5 * time.Second) // for what follows a start to end
		percent := 100 * float64(used()-without) / float64(count*span)
		verdict(b, k.name+": processor time of an idle sandbox", percent <= 2, "%.1f%% of a core, at most 2%%", percent)
	})
}

// threadTimes returns how long each thread that can be seen has run.
func threadTimes(b *testing.B) map[string]time.Duration {
	times := map[string]time.Duration{}
	for _, path := range rig.Must(filepath.Glob("/proc/[0-9]*/task/*/schedstat"))(b) {
		if text, err := os.ReadFile(path); err == nil { // or else it has ended
			var ran time.Duration
			rig.Must(fmt.Sscan(string(text), &ran))(b)
			times[path] = ran
		}
	}
	return times
}

func BenchmarkIdleMemory(b *testing.B) {
	const count = 100
	onEachKind(b, func(b *testing.B, k kind) {
		p := rig.Shared(b, k.options)
		p.Signal(b, "host", syscall.SIGTERM) // earlier work has left it spare memory, which would hide any growth
		throughAPI(b, p).atOnce(b, 1)()
		resident := func() int64 {
			return statusBytes(b, string(rig.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID(b, "host"))))(b)), "VmRSS")
		}
		before := resident()
		var creating errgroup.Group
		creating.SetLimit(4)
		for range count {
			run, stop := throughAPI(b, p)() // its client stays connected
			defer stop()
			creating.Go(run)
		}
		rig.Check(b, creating.Wait())
		time.Sleep(6 * time.Second) // for a round of the host's sampling
		withinMiB(b, k.name+": paddockd's growth for each of 100 idle sandboxes", (resident()-before)/count, 1)
	})
}
