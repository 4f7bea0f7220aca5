// Package cgroup caps a guest's host processes and identifies them.
//
// A process is born into its guest's cgroup, so there is no moment at which a
// crash could lose track of it, and no stored process ID to go stale.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/procfs"
)

// cpuPeriod is the kernel's default, in microseconds.
const cpuPeriod = 100_000

// Limits caps a group.
type Limits struct {
	CPUs        float64
	MemoryBytes int64
	Tasks       int
}

// Group is one guest's cgroup, which need not exist yet.
type Group struct {
	h  *Hierarchy
	id string
}

func (g Group) dir(controller string) string { return filepath.Join(g.h.dirs[controller], g.id) }

// Create makes the group.
func (g Group) Create(limits Limits) error {
	for _, controller := range controllers {
		if err := os.Mkdir(g.dir(controller), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("making a cgroup: %w", err)
		}
	}
	quota, memory := strconv.Itoa(int(limits.CPUs*cpuPeriod)), strconv.FormatInt(limits.MemoryBytes, 10)
	tasks := g.write("pids", "pids.max", strconv.Itoa(limits.Tasks))
	if g.h.unified {
		return errors.Join(tasks, g.write("cpu", "cpu.max", quota), g.write("memory", "memory.max", memory))
	}
	return errors.Join(tasks, g.write("cpu", "cpu.cfs_quota_us", quota), g.write("memory", "memory.limit_in_bytes", memory))
}

func (g Group) write(controller, file, value string) error {
	return os.WriteFile(filepath.Join(g.dir(controller), file), []byte(value), 0)
}

// Start starts cmd, whose SysProcAttr must be set, inside the group. Call it
// on a thread that will be discarded: with cgroup v1 the thread itself joins.
func (g Group) Start(cmd *exec.Cmd) error { return g.StartWith(cmd, cmd.Start) }

// StartWith is Start by a function of the caller's, which may hide the cgroup file system first.
func (g Group) StartWith(cmd *exec.Cmd, start func() error) error {
	if g.h.unified {
		dir, err := os.Open(g.dir("pids"))
		if err != nil {
			return err
		}
		defer dir.Close()
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
		return start()
	}
	for _, controller := range controllers {
		if err := g.write(controller, "tasks", "0"); err != nil {
			return fmt.Errorf("joining a cgroup: %w", err)
		}
	}
	return start()
}

// pids lists the group's members, without this process (see Start) and the kernel's own threads.
func (g Group) pids() ([]int, error) {
	data, err := os.ReadFile(filepath.Join(g.dir("pids"), "cgroup.procs"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var pids []int
	for field := range strings.FieldsSeq(string(data)) {
		pid, _ := strconv.Atoi(field)
		if _, err := os.Readlink("/proc/" + field + "/exe"); err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// Processes returns handles on the group's live members. The caller closes them.
func (g Group) Processes() ([]*Process, error) {
	pids, err := g.pids()
	if err != nil {
		return nil, err
	}
	var opened []*Process
	for _, pid := range pids {
		process, err := OpenProcess(pid)
		if err == nil {
			opened = append(opened, process)
		} else if !errors.Is(err, os.ErrProcessDone) {
			return nil, err
		}
	}
	// An ID may have been reused before it was opened. A handle is a member's only if the ID is still listed now.
	pids, err = g.pids()
	return slices.DeleteFunc(opened, func(process *Process) bool {
		stale := !slices.Contains(pids, process.PID)
		if stale {
			process.Close()
		}
		return stale
	}), err
}

// Member returns a handle on the member with that ID, or os.ErrProcessDone.
func (g Group) Member(pid int) (*Process, error) {
	if pid <= 0 {
		return nil, os.ErrProcessDone
	}
	process, err := OpenProcess(pid)
	if err != nil {
		return nil, err
	}
	// Not pids: a process that is replacing its program has none for a moment.
	members, err := os.ReadFile(filepath.Join(g.dir("pids"), "cgroup.procs"))
	if slices.Contains(strings.Fields(string(members)), strconv.Itoa(pid)) {
		return process, nil
	}
	process.Close()
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = os.ErrProcessDone
	}
	return nil, err
}

// OOMKilled reports whether the host killed a member for lack of memory.
func (g Group) OOMKilled() bool {
	file := "memory.oom_control"
	if g.h.unified {
		file = "memory.events"
	}
	return g.counted("memory", file, "oom_kill")
}

// TasksRefused reports whether the group's limit on tasks has failed a fork.
func (g Group) TasksRefused() bool { return g.counted("pids", "pids.events", "max") }

func (g Group) counted(controller, file, event string) bool {
	data, _ := os.ReadFile(filepath.Join(g.dir(controller), file))
	count, _ := procfs.Figure(string(data), event)
	return count > 0
}

// Kill signals the group's present members, and does not wait for them.
func (g Group) Kill() error {
	processes, err := g.Processes()
	for _, process := range processes {
		process.Kill()
		process.Close()
	}
	return err
}

// removeTimeout allows for a large guest's memory to be freed on a busy host.
const removeTimeout = 60 * time.Second

// Remove kills the group's members, waits for them and removes it. It is idempotent.
func (g Group) Remove() error {
	deadline := time.Now().Add(removeTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := g.Kill()
		for _, controller := range controllers {
			if rmErr := os.Remove(g.dir(controller)); !errors.Is(rmErr, fs.ErrNotExist) {
				err = errors.Join(err, rmErr)
			}
		}
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
