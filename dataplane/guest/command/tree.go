package command

import (
	"os"
	"strconv"
	"syscall"

	"github.com/paddock-sandbox/paddock/dataplane/procfs"
)

// kin is a process's place in the tree.
type kin struct {
	parent, session int
}

// killTree stands in for a cgroup. It kills the members of leader's session,
// their descendants, and the members of any session that those began. It stops
// them all first, so that none forks or is orphaned unseen.
func killTree(leader int) error {
	tree := map[int]bool{leader: true}
	_ = syscall.Kill(leader, syscall.SIGSTOP) // any of them may have gone already
	defer func() {
		for pid := range tree {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}()
	for size := 0; size < len(tree); {
		size = len(tree)
		all, err := listProcesses()
		if err != nil {
			return err
		}
		for pid, k := range all {
			if !tree[pid] && (tree[k.parent] || tree[k.session]) {
				tree[pid] = true
				_ = syscall.Kill(pid, syscall.SIGSTOP)
			}
		}
	}
	return nil
}

func listProcesses() (map[int]kin, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	all := map[int]kin{}
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + e.Name() + "/stat")
		if err != nil {
			continue // it has exited
		}
		if s, ok := procfs.ParseStat(stat); ok {
			all[pid] = kin{s.Parent, s.Session}
		}
	}
	return all, nil
}
