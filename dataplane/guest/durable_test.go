package guest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/dataplane/guest"
	"github.com/paddock-sandbox/paddock/dataplane/guest/output"
)

func TestConnectAfterExit(t *testing.T) {
	inBothCodecs(t, func(t *testing.T, d *daemon) {
		req := shell("printf 0123456789; exit 5")
		req.Offsets = true
		j := d.start(req).wait()
		equal(t, "offset", j.offset, 10)
		equal(t, "replay", d.connect(j, nil).wait().stdout.String(), "0123456789")
		for offset := range uint64(11) {
			again := d.connect(j, &offset).wait()
			equal(t, "stdout", again.stdout.String(), "0123456789"[offset:])
			equal(t, "exit code", again.end.GetExitCode(), 5)
		}
		_, err := d.tryConnect(j.selector(), new(uint64(11)))
		wantError(t, err, connect.CodeInvalidArgument, "has 10 bytes")
	})
}

func TestUnreadOutputKeepsMemoryFlat(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	d := serve(t, guest.Config{})
	before := heap()
	j := d.start(shell("read; head -c 1G /dev/zero"))
	j.disconnect()
	must(t, d.send(j, stdin("\n")))
	eventually(t, "the command has ended", func() bool { return len(d.running()) == 0 })
	if grown := heap() - before; grown > 2*output.DefaultKeep {
		t.Errorf("the heap grew by %d bytes, want about %d", grown, output.DefaultKeep)
	}

	const gap = 1<<30 - output.DefaultKeep
	stock := d.connect(j, nil).wait()
	equal(t, "kept bytes", stock.stdout.Len(), output.DefaultKeep)
	equal(t, "stderr", stock.stderr.String(), fmt.Sprintf("\n[paddock: %d bytes of output were dropped]\n", gap))
	aware := d.connect(j, new(uint64(0))).wait()
	equal(t, "dropped", aware.dropped, gap)
	equal(t, "offset", aware.offset, 1<<30)
	equal(t, "stderr", aware.stderr.String(), "")
}

func TestSlowReaderLosesNothing(t *testing.T) {
	t.Parallel()
	limits := output.LimitsFor(0)
	limits.Stall = patience
	d := serve(t, guest.Config{Output: limits})
	j := d.start(shell("head -c 100M /dev/zero"))
	total := 0
	for i := 0; j.end == nil; i++ {
		if i%20 == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		must(t, j.step())
		total += j.stdout.Len()
		j.stdout.Reset()
	}
	equal(t, "bytes", total, 100<<20)
	equal(t, "stderr", j.stderr.String(), "")
}

func TestStuckReaderHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	// Were the stuck reader waited for, the test would never end.
	limits := output.LimitsFor(0)
	limits.Stall = time.Hour
	d := serve(t, guest.Config{Output: limits})
	// Only the reader in front is waited for, and the stuck one's socket takes some megabytes. So the first part, all
	// of which is kept, puts the other in front.
	stuck := d.start(shell("head -c 15M /dev/zero; read; head -c 49M /dev/zero"))
	fast := d.connect(stuck, nil)
	for fast.stdout.Len() < 15<<20 {
		must(t, fast.step())
	}
	must(t, d.send(stuck, stdin("\n")))
	equal(t, "the fast reader's bytes", fast.wait().stdout.Len(), 64<<20)
	equal(t, "the stuck reader is told of its gap", strings.Contains(stuck.wait().stderr.String(), "were dropped"), true)
}

func TestStalledSoleReaderIsGivenUp(t *testing.T) {
	t.Parallel()
	d := serve(t, guest.Config{Output: output.Limits{Keep: 1 << 20, Budget: 2 << 20, Stall: 100 * time.Millisecond}})
	req := shell("head -c 64M /dev/zero")
	req.Offsets = true
	j := d.start(req)
	eventually(t, "the command has ended", func() bool { return len(d.running()) == 0 })
	j.wait()
	equal(t, "there was a gap", j.dropped > 0, true)
	equal(t, "bytes read and dropped", uint64(j.stdout.Len())+j.dropped, 64<<20)
}

func TestExitCodeOutlastsOutput(t *testing.T) {
	d := serve(t, guest.Config{Output: output.Limits{Keep: 1 << 20, Budget: 1 << 20, Stall: patience}})
	old := d.start(shell("echo old; exit 9")).wait()
	d.run("head -c 2M /dev/zero")
	again := d.connect(old, new(uint64(0))).wait()
	equal(t, "dropped", again.dropped, 4)
	equal(t, "exit code", again.end.GetExitCode(), 9)
}
