package drivertest

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// freedMemoryReturns also catches a VMM that gives pages back by clearing them in the state that it started from.
func (s *suite) freedMemoryReturns(t *testing.T) {
	const used = 64 << 20
	before := checksums(t, s.template)
	g := s.restore(t, s.template)
	g.Run(t, fmt.Sprintf(`md5sum /usr/bin/bash >/root/sums; mkfifo /dev/shm/full
		setsid dd if=/dev/zero of=/dev/shm/full bs=%d count=1 >/dev/null 2>&1 &
		echo $! >/dev/shm/dd; exec 3</dev/shm/full; head -c 1 <&3; setsid sleep 1d <&3 >/dev/null 2>&1 &`, used))
	full := hostMemory(t, g)
	g.Run(t, "kill $(</dev/shm/dd)")
	for deadline := time.Now().Add(2 * time.Minute); hostMemory(t, g) > full-used/2; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the host holds %d MiB for the guest, and held %d before it freed %d", hostMemory(t, g)>>20, full>>20, used>>20)
		}
	}
	g.Run(t, "head -c 16M /dev/urandom >/dev/shm/again; md5sum /dev/shm/again >>/root/sums")
	s.restore(t, s.Save(t, g, true)).Want(t, "md5sum --quiet -c /root/sums && cat /dev/shm/memory", "template")
	if after := checksums(t, s.template); !maps.Equal(before, after) {
		t.Errorf("the saved state changed: got %v, want %v", after, before)
	}
}

// hostMemory is what the processes in a guest's cgroup hold that is not a file's.
func hostMemory(t *testing.T, g *Guest) (bytes uint64) {
	t.Helper()
	processes, err := procfs.AllProcs()
	if err != nil {
		t.Fatal(err)
	}
	for _, process := range processes {
		groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", process.PID)) // it may have ended
		if status, err := process.NewStatus(); err == nil && process.PID != os.Getpid() && strings.Contains(string(groups), g.ID) {
			bytes += status.RssAnon + status.RssShmem
		}
	}
	return bytes
}
