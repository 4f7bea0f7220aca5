package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/dataplane/procfs"
)

const (
	mountPoint = "/sys/fs/cgroup"
	// parent holds every guest's group. It is outside the daemon's own group,
	// so a service manager that stops the daemon does not take the guests too.
	parent = "paddock"
)

var controllers = []string{"cpu", "memory", "pids"}

// Hierarchy is where guests' groups are made, under cgroup v1 or v2.
type Hierarchy struct {
	unified bool
	dirs    map[string]string // the parent's directory for each controller
}

// Group returns the group of that name.
func (h *Hierarchy) Group(id string) Group { return Group{h: h, id: id} }

// Open finds the machine's cgroups and prepares the parent group.
var Open = sync.OnceValues(func() (*Hierarchy, error) {
	h, err := open()
	if err != nil {
		return nil, fmt.Errorf("setting up cgroups, without which guests cannot be capped: %w", err)
	}
	return h, nil
})

func open() (*Hierarchy, error) {
	self, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	v1 := procfs.Controllers(string(self))
	h := &Hierarchy{unified: v1["memory"] == nil, dirs: map[string]string{}}
	if h.unified {
		return h, h.prepareUnified()
	}
	for _, controller := range controllers {
		if !slices.Contains(v1[controller], controller) {
			return nil, fmt.Errorf("the %s controller is not in use", controller)
		}
		root, err := mounted(filepath.Join(mountPoint, controller), "cgroup", v1[controller])
		if err != nil {
			return nil, err
		}
		h.dirs[controller] = filepath.Join(root, parent)
		if err := os.MkdirAll(h.dirs[controller], 0o755); err != nil {
			return nil, err
		}
	}
	return h, nil
}

func (h *Hierarchy) prepareUnified() error {
	root, err := mounted(mountPoint, "cgroup2", nil)
	if err != nil {
		return err
	}
	dir := filepath.Join(root, parent)
	for _, controller := range controllers {
		h.dirs[controller] = dir
	}
	enable := []byte("+" + strings.Join(controllers, " +"))
	return errors.Join(
		os.WriteFile(filepath.Join(root, "cgroup.subtree_control"), enable, 0),
		os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), enable, 0))
}

// mounted returns path if a hierarchy is mounted there. If not, as under
// `ip netns exec`, it returns a mount that only this process can see.
func mounted(path, fsType string, flags []string) (string, error) {
	if _, err := os.Stat(filepath.Join(path, "cgroup.procs")); err == nil {
		return path, nil
	}
	config, err := unix.Fsopen(fsType, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return "", fmt.Errorf("nothing is mounted at %s: %w", path, err)
	}
	defer unix.Close(config)
	for _, flag := range flags {
		err = errors.Join(err, unix.FsconfigSetFlag(config, flag))
	}
	err = errors.Join(err, unix.FsconfigCreate(config))
	mount, mountErr := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err = errors.Join(err, mountErr); err != nil {
		return "", fmt.Errorf("nothing is mounted at %s: %w", path, err)
	}
	return fmt.Sprintf("/proc/self/fd/%d", mount), nil
}
