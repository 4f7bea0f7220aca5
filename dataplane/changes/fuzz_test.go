package changes

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api/guestv1"
)

// scripted makes a stream of lines of "type,change,name,content". A mutated tar would only fail its checksums.
func scripted(script string) []byte {
	var buf bytes.Buffer
	archive := tar.NewWriter(&buf)
	for line := range strings.SplitSeq(script, ";") {
		if f := strings.SplitN(line, ",", 4); len(f) == 4 && f[0] != "" {
			header := &tar.Header{Typeflag: f[0][0], Name: f[2], Mode: 0o6755, Linkname: "/etc", Size: int64(len(f[3])), PAXRecords: map[string]string{guestv1.PAXChange: f[1]}}
			if archive.WriteHeader(header) == nil {
				_, _ = io.WriteString(archive, f[3]) // not every type takes content
			}
		}
	}
	archive.Close()
	return buf.Bytes()
}

func FuzzStream(f *testing.F) {
	f.Add("5,modified,new/./,;0,,old/a,x\ny\n;0,modified,new/a,x\nz;0,,old/b,b;0,deleted,new/b,;0,added,new/\"c\n,\x00;0,,end,")
	f.Add("2,added,new/l,;0,added,new/l/passwd,x;5,added,new/d/,;3,added,new/d/null,;1,added,new/h,;0,,end,")
	f.Add("0,deleted,new/d/.wh..opq,;0,,end,")
	f.Add("0,added,new/.wh.a,;0,added,new/../a,;0,,error,why")
	f.Fuzz(func(t *testing.T, script string) {
		data := scripted(script)
		list, err := List(bytes.NewReader(data), true)
		walked, walkErr := Walk(bytes.NewReader(data), func(string, fs.FileInfo, io.Reader) error { return nil })
		if !slices.Equal(list, walked) || (err == nil) != (walkErr == nil) {
			t.Errorf("listed %q (%v), but walked %q (%v)", list, err, walked, walkErr)
		}
		for _, c := range list {
			if !path.IsAbs(c.Path) || path.Clean(c.Path) != c.Path || !isText([]byte(c.Diff)) {
				t.Errorf("got %q", c)
			}
		}
		var layer bytes.Buffer
		if WriteLayer(&layer, bytes.NewReader(data), 1<<20) != nil {
			return
		}
		var links []string
		for archive := tar.NewReader(&layer); ; {
			h, err := archive.Next()
			if err == io.EOF {
				return
			} else if err != nil {
				t.Fatal(err)
			}
			throughLink := slices.ContainsFunc(links, func(link string) bool { return strings.HasPrefix(h.Name+"/", link+"/") })
			if throughLink || !filepath.IsLocal(h.Name) || h.Mode&0o6000 != 0 || path.Base(h.Name) == ".wh..wh..opq" ||
				!slices.Contains([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink}, h.Typeflag) {
				t.Errorf("the layer has %+v", h)
			}
			if h.Typeflag == tar.TypeSymlink {
				links = append(links, h.Name)
			}
		}
	})
}
