package keeper

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/procfs"
)

// stopPatience bounds the wait for threads to stop. One in vfork cannot, and need not.
const stopPatience = time.Second

// task is a process or a thread.
type task struct {
	id, parent int
	running    bool
	pages      int64
}

// mountTasks mounts a /proc that caches nothing. What a scan left in the usual one would be a third of every checkpoint's objects.
func mountTasks() error {
	if err := unix.Mount("proc", guestv1.HostedTasks, "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "dentry_cache_limit=0"); err != nil {
		return fmt.Errorf("mounting %s: %w", guestv1.HostedTasks, err)
	}
	return nil
}

// sandboxTasks lists the keeper's descendants whose directories match. What the host starts beside it has no parent.
func sandboxTasks(pattern string) (all []task) {
	dirs, _ := filepath.Glob(filepath.Join(guestv1.HostedTasks, pattern)) // it fails only for a bad pattern
	for _, dir := range dirs {
		if t, ok := examine(dir); ok && t.parent != 0 {
			all = append(all, t)
		}
	}
	return all
}

func examine(dir string) (t task, exists bool) {
	text, _ := os.ReadFile(dir + "/stat")
	stat, ok := procfs.ParseStat(text)
	return task{id: stat.ID, parent: stat.Parent, running: !strings.Contains("TtZX", stat.State), pages: stat.ResidentPages}, ok
}

// freeze stops the sandbox's threads until this process ends, however it does.
//
// gVisor has no freezer, so it traces them. SIGSTOP would not do: shells see it, and gVisor
// hangs up a process group if one member ends while another is stopped. Their stops are never
// waited for, which would take a signal that was on its way. A thread that a debugger has is left to it.
func freeze() {
	runtime.LockOSThread() // the tracer is this thread
	seen := map[int]bool{}
	for deadline := time.Now().Add(stopPatience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		still := true
		for _, t := range sandboxTasks("[0-9]*/task/*") {
			if still = still && !t.running; t.running && !seen[t.id] {
				seen[t.id] = true
				if unix.PtraceSeize(t.id) == nil {
					_ = unix.PtraceInterrupt(t.id) // it may have ended
				}
				deadline = time.Now().Add(stopPatience)
			}
		}
		if still {
			return
		}
	}
}
