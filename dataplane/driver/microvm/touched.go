package microvm

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096
	// A process's pagemap has an entry for each page of its address space.
	pagemapEntry = 8
	pagePresent  = 1 << 63
)

// extent is a range of a file's bytes.
type extent struct{ start, end int64 }

// touched returns the parts of a file that a process has mapped and used, up to a limit in bytes.
func touched(pid int, path string, limit int64) (extents []extent, err error) {
	var file unix.Stat_t
	if err := unix.Stat(path, &file); err != nil {
		return nil, err
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil, err
	}
	mappings, err := process.ProcMaps()
	if err != nil {
		return nil, err
	}
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	if err != nil {
		return nil, err
	}
	defer pagemap.Close()
	unseen := file.Size // a VMM that has been taken over could map it without end
	for _, m := range mappings {
		if m.Inode != file.Ino { // on some file systems the device is not the one that stat gives
			continue
		}
		size := min(int64(m.EndAddr-m.StartAddr), unseen)
		unseen -= size
		entries := bufio.NewReaderSize(io.NewSectionReader(pagemap, int64(m.StartAddr)/pageSize*pagemapEntry, size/pageSize*pagemapEntry), 64<<10)
		var entry [pagemapEntry]byte
		for at := m.Offset; at < m.Offset+size && limit > 0; at += pageSize {
			if _, err := io.ReadFull(entries, entry[:]); err != nil {
				return nil, err
			} else if binary.NativeEndian.Uint64(entry[:])&pagePresent == 0 {
				continue
			}
			if n := len(extents); n == 0 || extents[n-1].end != at {
				extents = append(extents, extent{start: at})
			}
			extents[len(extents)-1].end = at + pageSize
			limit -= pageSize
		}
	}
	return extents, nil
}
