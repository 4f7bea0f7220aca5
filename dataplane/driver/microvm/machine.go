package microvm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/driver/cgroup"
	"github.com/paddock-sandbox/paddock/dataplane/driver/console"
	"github.com/paddock-sandbox/paddock/dataplane/driver/guestdir"
	"github.com/paddock-sandbox/paddock/dataplane/netns"
)

// Machine is one microVM. It implements driver.Guest.
type Machine struct {
	guestdir.Place

	vmm     VMM
	net     *netns.Namespace
	console *console.Console
	process *cgroup.Process
	done    chan struct{}
}

// Exec starts the VMM in the guest's directory, namespace and cgroup, with the
// console as its output. The process must be the VMM or turn into it: the guest has ended when it has.
// Each of prepare runs first, on the thread that starts it, which is then discarded.
func (m *Machine) Exec(cmd *exec.Cmd, prepare ...func() error) error {
	out, err := m.console.Writer()
	if err != nil {
		return err
	}
	defer out.Close()
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = m.Dir, []string{}, out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // signals meant for the daemon must not reach it
	err = m.net.Do(func() error {
		for _, step := range prepare {
			if err := step(); err != nil {
				return err
			}
		}
		return m.Group.Start(cmd)
	})
	if err != nil {
		return err
	}
	process, err := cgroup.OpenProcess(cmd.Process.Pid) // an unreaped child's ID cannot be reused
	if err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	m.watch(process)
	return cmd.Process.Release()
}

func (m *Machine) watch(process *cgroup.Process) {
	m.process = process
	go func() {
		process.Wait()
		close(m.done)
	}()
}

// endedSoon reports whether the VMM has ended, giving one that is on its way out a moment.
func (m *Machine) endedSoon() bool {
	if m.process == nil {
		return false
	}
	select {
	case <-m.done:
		return true
	case <-time.After(250 * time.Millisecond):
		return false
	}
}

// DialSocket connects to a Unix socket at a path below Dir, however long that
// is, and waits for the VMM to open it.
func (m *Machine) DialSocket(ctx context.Context, path string) (*net.UnixConn, error) {
	dir, err := os.Open(filepath.Dir(filepath.Join(m.Dir, path)))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	addr := &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))}
	for start := time.Now(); ; {
		conn, err := net.DialUnix("unix", nil, addr)
		if err == nil {
			return conn, nil
		}
		select {
		case <-m.done:
			return nil, errors.New("the VMM has ended")
		case <-ctx.Done():
			return nil, fmt.Errorf("connecting to the VMM: %w (last try: %w)", context.Cause(ctx), err)
		case <-time.After(time.Millisecond + time.Since(start)/20):
		}
	}
}

// Net implements driver.Guest.
func (m *Machine) Net() *netns.Namespace { return m.net }

// Done implements driver.Guest.
func (m *Machine) Done() <-chan struct{} { return m.done }

// Save implements driver.Guest.
func (m *Machine) Save(ctx context.Context, dir string, memory bool) error {
	if err := m.vmm.Suspend(ctx, m); err != nil {
		return fmt.Errorf("suspending the guest: %w", err)
	}
	if memory {
		if err := m.vmm.SaveMemory(ctx, m, dir); err != nil {
			return fmt.Errorf("saving the guest's memory: %w", err)
		}
	}
	if err := Clone(filepath.Join(m.Dir, DiskFile), filepath.Join(dir, DiskFile)); err != nil {
		return fmt.Errorf("saving the guest's disk: %w", err)
	}
	return nil
}

// Continue implements driver.Guest.
func (m *Machine) Continue(ctx context.Context) error { return m.vmm.Continue(ctx, m) }

// Exit implements driver.Guest.
func (m *Machine) Exit() *driver.Exit {
	exit := &driver.Exit{Cause: driver.Crashed}
	if m.console != nil {
		exit.Console = m.console.LastWords()
	}
	_, panicked, _ := strings.Cut(exit.Console, console.KernelPanic)
	if reason, _, _ := strings.Cut(panicked, "\n"); m.Group.OOMKilled() || strings.Contains(reason, "memory") {
		exit.Cause = driver.OutOfMemory
	}
	return exit
}

// Stop implements driver.Guest.
func (m *Machine) Stop() error {
	if m.process != nil {
		m.process.Kill()
		<-m.done
	}
	m.release()
	return m.Clear()
}

// release closes this process's handles on the guest.
func (m *Machine) release() {
	if m.process != nil {
		m.process.Close()
	}
	if m.net != nil {
		m.net.Close()
	}
	if m.console != nil {
		m.console.Close()
	}
}
