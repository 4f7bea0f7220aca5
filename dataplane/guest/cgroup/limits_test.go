package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Plain files stand in for the kernel's. The daemon's tests as PID 1 run fork bombs into the real ones.
func TestLimitsOfProcessesFollowTheMemory(t *testing.T) {
	for memory, want := range map[int64]string{
		128<<20 - 1: "256 384 640", 128<<20 + 512<<10: "257 385 641", 16<<30 - 1: "32767 49150 49406", 16<<30 + 512<<10: "32768 49152 49408",
	} {
		root := t.TempDir()
		err := os.MkdirAll(root+"/workload/shared", 0o700)
		for _, dir := range []string{"", "workload", "workload/shared"} {
			for _, name := range []string{"cgroup.subtree_control", "memory.max", "pids.max", "pids.current"} {
				err = errors.Join(err, os.WriteFile(filepath.Join(root, dir, name), nil, 0o600))
			}
		}
		w, openErr := NewWorkload(root, memory)
		if err = errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		w.sharedCount.Close()
		shared, _ := os.ReadFile(root + "/workload/shared/pids.max")
		withReserve, _ := os.ReadFile(root + "/workload/pids.max")
		if got := fmt.Sprintf("%d %s %s", w.commandTasks, shared, withReserve); got != want {
			t.Errorf("with %d bytes: got %s for one command, for all, and with the reserve; want %s", memory, got, want)
		}
	}
}
