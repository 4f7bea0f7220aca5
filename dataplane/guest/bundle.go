package guest

import (
	"bytes"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/paddock-sandbox/paddock/api/guestv1"
)

// maxBundleBytes is many times the size of any distribution's roots.
const maxBundleBytes = 4 << 20

var systemBundles = slices.Concat(guestv1.SystemRootsFiles, []string{guestv1.SpareRootsFile})

// caBundle joins the system's roots and the host's, again only if either has changed.
type caBundle struct {
	// sources are tried in turn.
	sources []string

	// stamps are those of the sources that were tried for file.
	stamps []stamp
	extra  []byte
	file   *guestv1.File
}

// addTo adds guestv1.CABundleFile to files that have guestv1.ExtraCAsFile.
func (b *caBundle) addTo(files []*guestv1.File) []*guestv1.File {
	i := slices.IndexFunc(files, func(f *guestv1.File) bool { return f.GetPath() == guestv1.ExtraCAsFile })
	if i < 0 {
		return files
	}
	if extra := files[i].GetContent(); !b.current(extra) {
		var roots []byte
		b.stamps, b.extra = nil, extra
		for _, path := range b.sources {
			b.stamps = append(b.stamps, stampOf(os.Stat(path)))
			if roots = readBundle(path); roots != nil {
				break
			}
		}
		b.file = &guestv1.File{Path: guestv1.CABundleFile, Content: append(append(roots, '\n'), extra...)}
	}
	return append(slices.Clip(files), b.file)
}

func (b *caBundle) current(extra []byte) bool {
	for i, was := range b.stamps {
		if stampOf(os.Stat(b.sources[i])) != was {
			return false
		}
	}
	return b.file != nil && bytes.Equal(extra, b.extra)
}

// readBundle returns nil unless path is a regular file. The workload may have left anything there, and Init must not wait on it.
func readBundle(path string) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxBundleBytes {
		return nil
	}
	const roomForExtra = 8 << 10
	roots := make([]byte, info.Size(), info.Size()+roomForExtra)
	if _, err := io.ReadFull(file, roots); err != nil {
		return nil
	}
	return roots
}
