package changes

import (
	"archive/tar"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

const (
	// whiteout, before a name, marks its deletion in an OCI layer.
	whiteout = ".wh."
	// opaque is the name whose whiteout empties its whole directory.
	opaque = whiteout + ".opq"
)

// WriteLayer writes a stream's changes as an OCI layer of at most maxBytes of content.
//
// People will unpack it, so it has only directories, regular files and symbolic
// links, nothing below a link, and no set-ID bits.
func WriteLayer(w io.Writer, stream io.Reader, maxBytes int64) error {
	layer := tar.NewWriter(w)
	left := maxBytes
	leaves := map[string]bool{} // paths that are not directories
	for e, err := range entries(stream) {
		if err != nil {
			return err
		}
		if e.Path == "/" || leaves[e.Path] || below(leaves, e.Path) {
			continue // gone with its directory
		}
		in := e.header
		out := &tar.Header{Name: e.Path[1:], Typeflag: in.Typeflag, Mode: in.Mode & 0o1777, Uid: in.Uid, Gid: in.Gid, ModTime: in.ModTime}
		switch {
		case e.Kind == guestv1.ChangeDeleted && path.Base(e.Path) == opaque:
			return refusal.Conflict.Errorf("the deletion of %q would empty its directory in an OCI layer: put the file back", e.Path)
		case e.Kind == guestv1.ChangeDeleted:
			dir, name := path.Split(out.Name)
			out = &tar.Header{Name: dir + whiteout + name, Typeflag: tar.TypeReg}
		case strings.HasPrefix(path.Base(e.Path), whiteout):
			return refusal.Conflict.Errorf("%q would read as a deletion in an OCI layer: rename it", e.Path)
		case in.Typeflag == tar.TypeDir:
			out.Name += "/"
		case in.Typeflag == tar.TypeSymlink:
			out.Linkname = in.Linkname
		case in.Typeflag == tar.TypeReg:
			out.Size = in.Size
		default:
			continue
		}
		if out.Typeflag != tar.TypeDir {
			leaves[e.Path] = true
		}
		if left -= out.Size; left < 0 {
			return refusal.TooLarge.Errorf("the changed files are past the limit of %d MiB at %q", maxBytes>>20, e.Path)
		}
		if err := layer.WriteHeader(out); err != nil {
			return fmt.Errorf("writing %q: %w", e.Path, err)
		}
		if _, err := io.CopyN(layer, e.content, out.Size); err != nil {
			return fmt.Errorf("writing %q: %w", e.Path, err)
		}
	}
	return layer.Close()
}

func below(leaves map[string]bool, name string) bool {
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if leaves[dir] {
			return true
		}
	}
	return false
}
