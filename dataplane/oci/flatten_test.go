package oci

import (
	"archive/tar"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/tests/registry"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

func TestMain(m *testing.M) {
	// The fuzz target opens no socket, and its workers could not each make the rig's namespaces.
	if flag.Parse(); flag.Lookup("test.fuzz").Value.String() != "" {
		os.Exit(m.Run())
	}
	rig.Main(m)
}

var (
	file, symlink = registry.Regular, registry.Symlink
	shell         = file("bin/sh", "a shell")
)

func hardLink(name, target string) registry.File {
	return registry.File{Header: tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: target}}
}

func projectWith(t testing.TB, keys string) *policy.Project {
	return rig.Must(policy.Parse("policy", []byte("version = 1\nproject \"p\" {\nimages {\nmax_size_mb = 8\n"+keys+"\n}\n}")))(t).Projects[0]
}

func saved(t testing.TB, image v1.Image) []byte {
	var archive bytes.Buffer
	rig.Check(t, tarball.Write(name.MustParseReference("example.com/app"), image, &archive))
	return archive.Bytes()
}

func zipped(t testing.TB, content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	rig.Must(w.Write(content))(t)
	rig.Check(t, w.Close())
	return out.Bytes()
}

// flatten returns the path of an image's root, having checked that nothing else is left.
func flatten(t testing.TB, image *Image, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer image.Close()
	root := filepath.Join(t.TempDir(), "root")
	err = image.Flatten(t.Context(), root, func(string) {})
	if left := rig.Must(os.ReadDir(filepath.Dir(root)))(t); err != nil && len(left) > 0 || len(left) > 1 {
		t.Errorf("left behind: %v", left)
	}
	return root, err
}

func flattenArchive(t testing.TB, archive []byte) (string, error) {
	path := filepath.Join(t.TempDir(), "archive")
	rig.Check(t, os.WriteFile(path, archive, 0o600))
	image, err := OpenArchive(t.Context(), projectWith(t, ""), path, t.TempDir())
	return flatten(t, image, err)
}

func wantRefusal(t *testing.T, err error, kind refusal.Kind, text string) {
	t.Helper()
	if refusal.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (kind %d), want kind %d with %q", err, refusal.KindOf(err), kind, text)
	}
}

// extract has erofs-utils check and unpack a root. Setting owners takes root, which the rig checks for.
func extract(t *testing.T, root string) string {
	rig.Outside(t)
	dir := t.TempDir()
	if out, err := exec.Command("fsck.erofs", "--extract="+dir+"/root", "--preserve", root).CombinedOutput(); err != nil {
		t.Fatalf("fsck.erofs: %v\n%s", err, out)
	}
	return dir + "/root"
}

func TestLayersStack(t *testing.T) {
	large := strings.Repeat("0123456789", 1000)
	lower := []registry.File{
		file("usr/bin/sh", "a shell"), symlink("bin", "usr/bin"), symlink("var/run", "/run"), file("run/x", ""),
		file("gone", "a removed secret"), file("opaque/old", ""), file("opaque/sub/old", ""), file("kept", "first"), hardLink("twin", "kept"), file("dir/a", ""),
		file("etc/passwd", "root:x:0:0::/root:/bin/sh\nubuntu:x:1000:1000::/home/ubuntu:/bin/sh"), symlink("etc/resolv.conf", "../run/resolver"),
		{Header: tar.Header{Name: "usr/bin/su", Mode: 0o4755, Uid: 70000, Gid: 7}, Content: large},
		{Header: tar.Header{Name: "device", Typeflag: tar.TypeBlock}},
	}
	for i := range 500 { // a directory of many blocks, with names that sort before "."
		lower = append(lower, file(fmt.Sprintf("many/%c%s%d", " -a"[i%3], strings.Repeat("n", i%200), i), ""))
	}
	upper := registry.Tar(t, file(".wh.gone", ""), file("opaque/sub/new", "new"), file("opaque/.wh..wh..opq", ""), file("kept", "second"),
		file("/bin/tool", "through a link"), file("var/run/pid", "1"), file("dir", "now a file"), file("same", "stays"), file(".wh.same", ""))
	image := registry.Image(t, v1.Config{}, registry.Tar(t, lower...), rig.Must(zstd.NewWriter(nil))(t).EncodeAll(upper, nil))
	root := rig.Must(flattenArchive(t, saved(t, image)))(t)
	packed := rig.Must(os.ReadFile(root))(t)
	if bytes.Contains(packed, []byte("a removed secret")) {
		t.Error("the root holds a removed file's content")
	}
	dir := extract(t, root)
	for path, want := range map[string]string{
		"usr/bin/tool": "through a link", "run/pid": "1", "kept": "second", "twin": "first", "opaque/sub/new": "new", "dir": "now a file",
		"same": "stays", "usr/bin/su": large, "etc/resolv.conf": "",
		"etc/passwd": "root:x:0:0::/root:/bin/sh\nubuntu:x:1000:1000::/home/ubuntu:/bin/sh\nuser:x:1001:1001::/home/user:/bin/sh\n",
	} {
		if got, err := os.ReadFile(filepath.Join(dir, path)); err != nil || string(got) != want {
			t.Errorf("%s: got %.200q, %v; want %.200q", path, got, err, want)
		}
	}
	for _, path := range []string{"gone", "opaque/old", "opaque/sub/old", "device", ".wh.gone"} {
		if _, err := os.Lstat(filepath.Join(dir, path)); err == nil {
			t.Errorf("%s is there", path)
		}
	}
	if stat := rig.Must(os.Stat(dir + "/usr/bin/su"))(t).Sys().(*syscall.Stat_t); stat.Uid != 70000 || stat.Gid != 7 {
		t.Errorf("got the owner %d:%d", stat.Uid, stat.Gid)
	}
	if got := len(rig.Must(os.ReadDir(dir + "/many"))(t)); got != 500 {
		t.Errorf("got %d files of 500", got)
	}

	// The same image in OCI's layout, compressed, beside one for another platform.
	layoutDir := rig.Must(layout.Write(t.TempDir(), empty.Index))(t)
	rig.Check(t, layoutDir.AppendImage(registry.Image(t, v1.Config{}), layout.WithPlatform(v1.Platform{OS: "linux", Architecture: "arm64"})))
	rig.Check(t, layoutDir.AppendImage(image, layout.WithPlatform(platform)))
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	rig.Check(t, w.AddFS(os.DirFS(string(layoutDir))))
	rig.Check(t, w.Close())
	if again := rig.Must(flattenArchive(t, zipped(t, archive.Bytes())))(t); !bytes.Equal(rig.Must(os.ReadFile(again))(t), packed) {
		t.Error("the same image gave another root")
	}
}

func TestBadArchivesAreRefused(t *testing.T) {
	layer := func(files ...registry.File) []byte {
		return saved(t, registry.Image(t, v1.Config{}, registry.Tar(t, append(files, shell)...)))
	}
	handMade := func(config string, files ...registry.File) []byte {
		return registry.Tar(t, append(files, file("manifest.json", `[{"Config":"c","Layers":["l"]}]`), file("c", config))...)
	}
	config := string(rig.Must(registry.Image(t, v1.Config{}, registry.Tar(t, shell)).RawConfigFile())(t))
	var tiny []registry.File
	for i := range 2100 {
		tiny = append(tiny, file(fmt.Sprint(i), "x"))
	}
	huge := strings.Repeat("\x00", 9<<20)
	for what, c := range map[string]struct {
		archive []byte
		kind    refusal.Kind
		text    string
	}{
		"a name that climbs":        {layer(file("a/../../x", "")), refusal.Invalid, `layer 1: "a/../../x": it leads out`},
		"a write through a link":    {layer(symlink("up", "../.."), file("up/x", "")), refusal.Invalid, "leads out"},
		"a hard link that climbs":   {layer(hardLink("x", "../etc/passwd")), refusal.Invalid, "leads out"},
		"a hard link to the host":   {layer(hardLink("x", "/etc/passwd")), refusal.Invalid, "a hard link to"},
		"a loop of links":           {layer(symlink("a", "a"), file("a/x", "")), refusal.Invalid, "too many levels"},
		"a large file":              {layer(file("x", huge)), refusal.TooLarge, "limit of 8 MiB"},
		"files that take blocks":    {layer(tiny...), refusal.TooLarge, "limit of 8 MiB"},
		"padding after a layer":     {handMade(config, file("l", string(zipped(t, []byte(huge))))), refusal.TooLarge, "limit of 8 MiB"},
		"an archive that expands":   {zipped(t, []byte(huge)), refusal.TooLarge, "limit of 8 MiB"},
		"a member that climbs":      {registry.Tar(t, file("../x", "")), refusal.Invalid, "leads out"},
		"a member's link that does": {handMade(config, symlink("l", "../../etc/passwd")), refusal.Invalid, "leads out"},
		"a missing layer":           {handMade(config), refusal.Invalid, `lacks "l"`},
		"another layer":             {handMade(config, file("l", string(registry.Tar(t, file("bin/sh", "other"))))), refusal.Invalid, "its digest is"},
		"another platform":          {handMade(strings.Replace(config, "amd64", "arm64", 1), file("l", "")), refusal.Invalid, `"linux/arm64"`},
		"no shell":                  {saved(t, registry.Image(t, v1.Config{}, registry.Tar(t, file("app", "")))), refusal.Invalid, "needs a shell"},
		"a root file system":        {registry.Tar(t, shell), refusal.Invalid, "docker save"},
		"a cut archive":             {layer()[:700], refusal.Invalid, "damaged"},
	} {
		t.Run(what, func(t *testing.T) {
			_, err := flattenArchive(t, c.archive)
			wantRefusal(t, err, c.kind, c.text)
		})
	}
}

// FuzzArchive takes its input both as an archive and as a layer. Whatever fails must fail as a refusal.
func FuzzArchive(f *testing.F) {
	seed := registry.Tar(f, shell, symlink("a", "/bin"), file("a/.wh.b", ""), hardLink("c", "a/sh"))
	f.Add(seed)
	f.Add(saved(f, registry.Image(f, v1.Config{}, seed)))
	config := rig.Must(registry.Image(f, v1.Config{}, seed).RawConfigFile())(f)
	f.Add(registry.Tar(f, shell, file("etc/passwd", "root:x:0:0::/root:/bin/sh\na:x:1000:1000::/:\n"), file("etc/group", "a:x:1000:\n"), file("etc/os-release", "ID=debian\nVERSION_CODENAME=a\n")))
	project := projectWith(f, "")
	f.Fuzz(func(t *testing.T, input []byte) {
		open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(input)), nil }
		image := rig.Must(newImage(project, config, []layer{{open: open, size: int64(len(input))}}))(t)
		image.close = func() {}
		_, asLayer := flatten(t, image, nil)
		_, asArchive := flattenArchive(t, input)
		for _, err := range []error{asLayer, asArchive} {
			if err != nil && refusal.KindOf(err) == 0 {
				t.Error(err)
			}
		}
	})
}
