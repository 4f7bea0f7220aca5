// Package driver defines how the data plane runs a guest, whatever isolates it.
// The packages below it implement that, and drivertest holds them all to one suite.
package driver

import (
	"context"
	"fmt"
	"io"

	"github.com/paddock-sandbox/paddock/dataplane/netns"
)

// BootTries is how often to try a boot that ends in an Exit. Under emulation, a kernel with several CPUs now and then crashes as it starts.
const BootTries = 3

// DiskFile is the disk in a saved state. Its form is the driver's own, an ext4
// image or an archive of files, and every driver boots from both.
const DiskFile = "disk"

// Driver starts guests and finds them again. Guests outlive the process that
// started them. Calls for different IDs may run at the same time.
type Driver interface {
	// Platform says where the memory that this driver saves can be restored.
	Platform() Platform

	// Start runs a new guest. Its daemon may not be listening yet. After an
	// error nothing of the guest is left.
	Start(ctx context.Context, spec Spec) (Guest, error)

	// Adopt takes over a guest that an earlier process started, and lets it
	// continue if it was suspended. If it has ended, the error is an *Exit.
	Adopt(ctx context.Context, id string) (Guest, error)

	// List returns the ID of every guest of which anything is left, running or not.
	List() ([]string, error)

	// Remove ends a guest that was not adopted and deletes all that it had. It is idempotent.
	Remove(id string) error

	// DiskFiles names the files of a saved state that suffice to boot from its disk.
	DiskFiles() []string

	// Changes gives the files that differ between two saved states, as the tar
	// that guestv1 describes. No code from either state runs to produce it.
	Changes(ctx context.Context, spec ChangesSpec) (io.ReadCloser, error)
}

// Guest is a running guest. Save, Continue and Stop must not overlap.
type Guest interface {
	// Net is the guest's network namespace, which lasts until Stop.
	Net() *netns.Namespace

	// Save suspends the guest and writes its state into an empty directory: its
	// disk and, if asked, its memory. The guest stays suspended, even after an error.
	Save(ctx context.Context, dir string, memory bool) error

	// Continue lets a suspended guest run. It does nothing to a running one.
	Continue(ctx context.Context) error

	// Done is closed when the guest has ended, for whatever reason.
	Done() <-chan struct{}

	// Exit says why a guest ended by itself. Call it after Done and before Stop.
	Exit() *Exit

	// Stop ends the guest and deletes all that it had. It is idempotent.
	Stop() error
}

// Copier is a Guest that can be saved for less if it need not stay suspended.
type Copier interface {
	// Copy is Save, except that a running guest goes on running.
	Copy(ctx context.Context, dir string, memory bool) error
}

// Copy saves a guest that is about to continue. It may be left suspended, as by Save.
func Copy(ctx context.Context, guest Guest, dir string, memory bool) error {
	if copier, ok := guest.(Copier); ok {
		return copier.Copy(ctx, dir, memory)
	}
	return guest.Save(ctx, dir, memory)
}

// Reporter is a Guest that can tell of troubles which it has survived.
type Reporter interface {
	// Notices yields a bounded number of sentences for the sandbox's log, in the
	// driver's words and never the guest's. It is closed by Stop.
	Notices() <-chan string
}

// Spec says what to start.
type Spec struct {
	// ID is made of lower-case letters, digits and dashes, and is never used twice.
	ID        string
	Image     Image
	Resources Resources
	// State is a directory that Save wrote, or empty for a blank disk. Start
	// does not change its files, and does not need it once it has returned.
	State string
	// Memory continues from the memory in State. Without it the guest boots.
	Memory bool
	// Shared says that many guests start from State, so that it is worth learning what they need of it first.
	Shared bool
}

// Image gives the paths of the read-only files that a guest starts from.
type Image struct {
	Root    string // an EROFS file system
	Kernel  string // an uncompressed vmlinux
	Modules string // a cpio archive of kernel modules
}

// Resources caps a guest. Saved memory restores only with the CPUs, memory and disk that it had.
type Resources struct {
	CPUs     int `json:"cpus"`
	MemoryMB int `json:"memory_mb"`
	DiskMB   int `json:"disk_mb"`
	// DiskMBps and DiskIOPS limit the rate of each disk, where that is a block device; zero is no limit.
	DiskMBps int `json:"disk_mbps"`
	DiskIOPS int `json:"disk_iops"`
}

// ChangesSpec says what Changes compares.
type ChangesSpec struct {
	// ID names the helper guest, if the driver needs one.
	ID    string
	Image Image
	// State and Against need only hold DiskFiles. An empty Against is the image itself.
	State, Against string
	Content        Content
}

// Content says how much of each changed file Changes includes.
type Content string

// The values of Content.
const (
	ContentNone  Content = "none"
	ContentSmall Content = "small"
	ContentAll   Content = ""
)

// Platform is what saved memory depends on. A driver fills each field only as
// finely as it matters, so memory restores exactly where the platform is equal.
type Platform struct {
	Driver     string `json:"driver"`
	VMM        string `json:"vmm"`
	CPU        string `json:"cpu"`
	HostKernel string `json:"host_kernel"`
}

func (p Platform) String() string {
	return fmt.Sprintf("%s %s (CPU %s, host kernel %s)", p.Driver, p.VMM, p.CPU, p.HostKernel)
}

// Cause is why a guest ended without being stopped.
type Cause string

// The values of Cause.
const (
	Crashed     Cause = "crashed"
	OutOfMemory Cause = "out of memory"
	HostLost    Cause = "host lost"
)

// Exit describes a guest that has ended.
type Exit struct {
	Cause Cause
	// Console is the end of what the guest and its VMM printed. The guest controls it.
	Console string
}

func (e *Exit) Error() string {
	if e.Console == "" {
		return "the guest ended: " + string(e.Cause)
	}
	return fmt.Sprintf("the guest ended: %s; its console ends %q", e.Cause, e.Console)
}
