// Package usage reads the kernel's figures for processors, memory and disk.
package usage

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/dataplane/procfs"
)

// Memory is in bytes.
type Memory struct {
	Total     int64
	Available int64 // free, or held by caches that can be dropped
	Cache     int64
}

// ReadMemory reads the machine's memory figures.
func ReadMemory() (m Memory, err error) {
	err = readMeminfo(map[string]*int64{"MemTotal": &m.Total, "MemAvailable": &m.Available, "Cached": &m.Cache})
	return m, err
}

// ReadHostedMemory is ReadMemory for gVisor. It leaves out the files of every tmpfs, among which gVisor counts a restored disk's.
func ReadHostedMemory() (m Memory, err error) {
	var anonymousAndTmpfs, cacheAndTmpfs, active, inactive int64
	err = readMeminfo(map[string]*int64{
		"MemTotal": &m.Total, "Active(anon)": &anonymousAndTmpfs, "Cached": &cacheAndTmpfs, "Active(file)": &active, "Inactive(file)": &inactive,
	})
	m.Cache = active + inactive
	m.Available = max(m.Total-(anonymousAndTmpfs-(cacheAndTmpfs-m.Cache))-m.Cache, 0)
	return m, err
}

// readMeminfo makes three system calls, where os.ReadFile makes a dozen: an idle sandbox on gVisor does little else.
func readMeminfo(fields map[string]*int64) error {
	const path = "/proc/meminfo"
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var buf [4 << 10]byte // the figures that are wanted come first
	n, err := unix.Read(fd, buf[:])
	if err != nil {
		return &os.PathError{Op: "read", Path: path, Err: err}
	}
	text := string(buf[:n])
	for name, field := range fields {
		if *field, err = procfs.Figure(text, name); err != nil {
			return err
		}
	}
	return nil
}

// ReadDisk gives the bytes used and in all on the root filesystem.
func ReadDisk() (used, total int64, err error) { return ReadDiskAt("/") }

// ReadDiskAt is ReadDisk for another mount of it.
func ReadDiskAt(path string) (used, total int64, err error) {
	var st unix.Statfs_t
	if err := unix.Statfs(path, &st); err != nil {
		return 0, 0, fmt.Errorf("examining the root filesystem: %w", err)
	}
	return int64(st.Blocks-st.Bavail) * st.Bsize, int64(st.Blocks) * st.Bsize, nil
}

// CPU measures processor use between calls. Its zero value starts from boot.
type CPU struct {
	// Accounting is a cpuacct hierarchy to read, for a kernel whose /proc/stat is all zeros.
	Accounting string

	mu          sync.Mutex
	busy, total int64 // in ticks or milliseconds, at the previous sample
}

// Sample gives the use of all processors since the previous sample, from 0 to 100.
func (c *CPU) Sample() (float64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	busy, total, err := c.read()
	if err != nil {
		return 0, err
	}
	percent := 100 * float64(busy-c.busy) / float64(max(total-c.total, 1))
	c.busy, c.total = busy, total
	return min(max(percent, 0), 100), nil
}

var started = time.Now()

func (c *CPU) read() (busy, total int64, err error) {
	if c.Accounting == "" {
		return readTicks()
	}
	text, err := os.ReadFile(c.Accounting + "/cpuacct.usage")
	if err == nil {
		busy, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	}
	return busy / 1e6, time.Since(started).Milliseconds() * int64(runtime.NumCPU()), err
}

func readTicks() (busy, total int64, err error) {
	f, err := os.Open("/proc/stat")
	if err != nil {
		return 0, 0, err
	}
	defer f.Close()
	line, err := bufio.NewReader(f).ReadString('\n')
	if err != nil {
		return 0, 0, fmt.Errorf("reading /proc/stat: %w", err)
	}
	return procfs.Ticks(line)
}
