package boot

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Machine is a booted kernel. It opens what it needs before any workload runs,
// so that nothing the workload does to /dev or /run can fail a resume.
type Machine struct {
	random *os.File
	root   *os.File
	etc    *os.Root

	mu       sync.Mutex
	hostname string
}

func newMachine() (*Machine, error) {
	m := &Machine{hostname: firstHostname}
	var err error
	if m.random, err = os.OpenFile("/dev/urandom", os.O_WRONLY, 0); err != nil {
		return nil, err
	}
	if m.root, err = os.Open("/"); err != nil {
		return nil, err
	}
	if m.etc, err = os.OpenRoot(etcDir); err != nil {
		return nil, err
	}
	return m, nil
}

// SetClock sets the wall clock.
func (m *Machine) SetClock(unixNanos int64) error {
	ts := unix.NsecToTimespec(unixNanos)
	return unix.ClockSettime(unix.CLOCK_REALTIME, &ts)
}

// Reseed credits entropy to the kernel and makes its generator use it at once.
func (m *Machine) Reseed(entropy []byte) error {
	// struct rand_pool_info: bits credited, bytes given, then the bytes.
	info := binary.NativeEndian.AppendUint32(nil, uint32(8*len(entropy)))
	info = binary.NativeEndian.AppendUint32(info, uint32(len(entropy)))
	info = append(info, entropy...)
	fd := m.random.Fd()
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0]))); errno != 0 {
		return fmt.Errorf("RNDADDENTROPY: %w", errno)
	}
	if err := unix.IoctlSetInt(int(fd), unix.RNDRESEEDCRNG, 0); err != nil {
		return fmt.Errorf("RNDRESEEDCRNG: %w", err)
	}
	return nil
}

// SetHostname names the machine and makes the name resolve without DNS.
func (m *Machine) SetHostname(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if name == m.hostname {
		return nil
	}
	if err := m.edit("hosts", func(hosts string) string { return renameHost(hosts, m.hostname, name) }); err != nil {
		return err
	}
	if err := m.edit("hostname", func(string) string { return name + "\n" }); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte(name)); err != nil {
		return err
	}
	m.hostname = name
	return nil
}

// edit writes over one of etcDir's files, which is thus never empty for a reader, and keeps its page.
func (m *Machine) edit(name string, change func(string) string) error {
	file, err := m.etc.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	old, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	text := change(string(old))
	if _, err := file.WriteAt([]byte(text), 0); err != nil || len(text) >= len(old) {
		return err
	}
	return file.Truncate(int64(len(text)))
}

// Sync writes all dirty data to the writable disk.
func (m *Machine) Sync() error {
	// sync reaches filesystems mounted on files of the root; syncfs reports errors.
	unix.Sync()
	return unix.Syncfs(int(m.root.Fd()))
}
