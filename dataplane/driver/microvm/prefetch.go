package microvm

import (
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// learnAfter allows for a guest's first command.
	learnAfter = 2 * time.Second
	// maxPrefetch bounds what one guest can have its successors read.
	maxPrefetch = 128 << 20
	// maxLearned is how many memory files are remembered.
	maxLearned = 64
	// adviseAtOnce is the kernel's usual window of read-ahead. It ignores the rest of a longer range.
	adviseAtOnce = 128 << 10
)

// hotPages remembers the pages that guests touch first in shared memory files. An unused template's pages
// drop out of the host's page cache, and a guest would then wait for the disk at each one in turn.
//
// It need not outlast the process: the next one checks each file before it uses it, which reads it whole.
type hotPages struct {
	mu sync.Mutex
	// files has the most recently used last.
	files []*learned
}

type learned struct {
	path     string
	learning bool
	extents  []extent
}

// prefetch begins to read a memory file's hot pages. If they are not known, learn takes them from the guest that it is given.
func (h *hotPages) prefetch(path string) (learn func(*Machine)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	file := &learned{path: path}
	if at := slices.IndexFunc(h.files, func(f *learned) bool { return f.path == path }); at >= 0 {
		file = h.files[at]
		h.files = slices.Delete(h.files, at, at+1)
	}
	h.files = append(h.files[max(0, len(h.files)-maxLearned+1):], file)
	if file.extents != nil {
		go readAhead(path, file.extents)
	}
	return func(m *Machine) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if file.extents == nil && !file.learning {
			file.learning = true
			go h.learn(file, m)
		}
	}
}

// learn leaves the file to a later guest if this one ends too soon. Prefetching is only a hint, so no error matters.
func (h *hotPages) learn(file *learned, m *Machine) {
	var extents []extent
	select {
	case <-m.done:
	case <-time.After(learnAfter):
		extents, _ = touched(m.process.PID, file.path, maxPrefetch)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	file.learning, file.extents = false, extents
}

func readAhead(path string, extents []extent) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	for _, e := range extents {
		for at := e.start; at < e.end; at += adviseAtOnce {
			_ = unix.Fadvise(int(file.Fd()), at, min(e.end-at, adviseAtOnce), unix.FADV_WILLNEED)
		}
	}
}
