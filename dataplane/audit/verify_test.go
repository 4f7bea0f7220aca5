package audit

import (
	"archive/tar"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/pki"
)

var update = flag.Bool("update", false, "write the sample export of the current format, if there is none")

func init() {
	_ = flag.Set("rapid.seed", "20") // the command line may still choose another
	_ = flag.Set("rapid.nofailfile", "true")
}

// history is a plane with a host that has stopped, one that crashed and runs on under a new root, and attachments.
func history(tb testing.TB) (*plane, *Log) {
	p := newPlane(tb)
	a, b := p.start("host-a"), p.start("host-b")
	p.ship(a, "one", "two", "three")
	p.ship(b, "four")
	check(tb, a.RecordWith(tb.Context(), Event{Type: "command.output", Sandbox: "s1", Message: "the command's output"}, "text/plain", []byte("hello\nworld\n")))
	p.ship(a, "five")
	p.ship(a)
	check(tb, a.Close())
	p.ship(b, "six")
	p.record(b, "seven")
	p.rotate()
	b = p.start("host-b")
	p.record(b, "eight, with ünïcode and \x1b[2J", "nine")
	return p, b
}

func with(files fstest.MapFS, name string, data []byte) fstest.MapFS {
	files = maps.Clone(files)
	if files[name] = (&fstest.MapFile{Data: data}); data == nil {
		delete(files, name)
	}
	return files
}

// signedNames leaves out the one file of an export that proves nothing.
func signedNames(files fstest.MapFS) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return name == attributesName })
}

// Each run draws a log, and then tries every edit, deletion, swap and truncation of its records.
func TestEveryChangeOfARecordIsNamed(t *testing.T) {
	check(t, flag.Set("rapid.checks", "6"))
	rapid.Check(t, func(rt *rapid.T) {
		p := newPlane(t)
		l := p.start("a")
		for _, messages := range rapid.SliceOfN(rapid.SliceOfN(rapid.String(), 0, 6), 2, 4).Draw(rt, "segments") {
			p.ship(l, messages...)
		}
		files, first := inMemory(t, p.export(l)), int64(0)
		for _, name := range signedNames(files) {
			if path.Ext(name) != recordsExt {
				continue
			}
			lines := slices.Collect(bytes.Lines(files[name].Data))
			want := func(change, kind string, at int, changed ...[]byte) {
				report, err := verify(with(files, name, append([]byte{}, bytes.Join(changed, nil)...)), trustRoots(p.roots))
				got, _ := errors.AsType[Problem](err)
				if got.Kind != kind || got.File != name || got.Line != at+1 || got.Index == nil || *got.Index != first+int64(at) || report.Hosts[0].Records != first {
					rt.Fatalf("%s line %d of %s: got %v and %+v, want it named as %s", change, at+1, name, err, report.Hosts, kind)
				}
			}
			for i, line := range lines {
				edited := slices.Clone(lines)
				edited[i] = slices.Clone(line)
				edited[i][rapid.IntRange(0, len(line)-2).Draw(rt, "byte")] ^= 1 << rapid.IntRange(0, 2).Draw(rt, "bit")
				want("editing", Edited, i, edited...)
				want("deleting", Missing, i, slices.Delete(slices.Clone(lines), i, i+1)...)
				want("cutting before", Missing, i, lines[:i]...)
				want("cutting within", Missing, i, append(slices.Clone(lines[:i]), line[:rapid.IntRange(1, len(line)-2).Draw(rt, "length")])...)
				want("inserting before", Unproven, i, slices.Insert(slices.Clone(lines), i, []byte("{\"v\":1}\n"))...)
				for j := i + 1; j < len(lines); j++ {
					swapped := slices.Clone(lines)
					swapped[i], swapped[j] = lines[j], lines[i]
					want("swapping", Reordered, i, swapped...)
				}
			}
			first += int64(len(lines))
		}
	})
}

func TestEveryChangeOfAFileIsNamed(t *testing.T) {
	p, l := history(t)
	files := inMemory(t, p.export(l))
	must(verify(files, trustRoots(p.roots)))(t)
	names := signedNames(files)
	named := func(t interface{ Fatalf(string, ...any) }, change string, changed fstest.MapFS, names ...string) {
		if _, err := verify(changed, trustRoots(p.roots)); err == nil || !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(err.Error(), name) }) {
			t.Fatalf("%s %s: got %v", change, names, err)
		}
	}
	for i, name := range names {
		named(t, "deleting", with(files, name, nil), name)
		named(t, "adding a line to", with(files, name, append(slices.Clone(files[name].Data), '\n')), name)
		named(t, "cutting the last byte of", with(files, name, files[name].Data[:len(files[name].Data)-1]), name)
		for _, other := range names[:i] {
			if path.Ext(name) == path.Ext(other) {
				named(t, "swapping", with(with(files, name, files[other].Data), other, files[name].Data), name, other)
			}
		}
	}
	check(t, flag.Set("rapid.checks", "300"))
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(names).Draw(t, "file")
		data := slices.Clone(files[name].Data)
		// Signatures differ in length from run to run, so the place is drawn as a share.
		switch at := len(data) * rapid.IntRange(0, 9999).Draw(t, "place") / 10000; rapid.IntRange(0, 3).Draw(t, "change") {
		case 0:
			data[at] ^= rapid.ByteMin(1).Draw(t, "bits")
		case 1:
			data = slices.Delete(data, at, at+1)
		case 2:
			data = slices.Insert(data, at, rapid.Byte().Draw(t, "byte"))
		default:
			data = data[:at]
		}
		named(t, "changing", with(files, name, data), name)
	})
}

func TestNothingUnsignedPasses(t *testing.T) {
	p, l := history(t)
	files := inMemory(t, p.export(l))
	record := files["host-a/000000000001.jsonl"].Data
	for _, name := range []string{
		"extra.jsonl", "host-a/extra.JSONL", "host-a/000000000003.jsonl", "host-b/000000000099.jsonl", "host-c/000000000001.jsonl", "a/b/c.jsonl.gz",
		attachmentName("host-a", digestOf(record)),
	} {
		_, err := verify(with(files, name, record), trustRoots(p.roots))
		wantProblem(t, err, Unproven, name)
	}
	_, err := verify(with(files, "host-a/000000000001.jsonl", slices.Concat(record, record)), trustRoots(p.roots))
	wantProblem(t, err, Unproven, "host-a/000000000001.jsonl")
	must(verify(with(files, ".DS_Store", record), trustRoots(p.roots)))(t)
}

func TestWindowsForms(t *testing.T) {
	p, l := history(t)
	files := inMemory(t, p.export(l))
	for _, name := range signedNames(files) {
		data := files[name].Data
		for want, changed := range map[string][]byte{"CRLF": bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")), "byte-order mark": append([]byte("\ufeff"), data...)} {
			_, err := verify(with(files, name, changed), trustRoots(p.roots))
			if wantProblem(t, err, Edited, name); !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s named", err, want)
			}
		}
	}
}

func TestRoots(t *testing.T) {
	p, l := history(t)
	dir := p.export(l)
	_, err := Verify(dir, p.roots[:1])
	wantProblem(t, err, Untrusted, "host-a/000000000001.checkpoint")
	for _, roots := range [][]*x509.Certificate{p.roots[1:], nil, newPlane(t).roots} {
		_, err = Verify(dir, roots)
		wantProblem(t, err, Untrusted, manifestName)
	}
	must(Inspect(dir))(t)

	issuer := must(pki.NewIssuer(p.roots[0], p.key, "a"))(t)
	for kind, certify := range map[string]func(time.Time) (*tls.Certificate, error){
		"tunnel":  func(time.Time) (*tls.Certificate, error) { return issuer.TunnelCertificate(nil) },
		"serving": func(time.Time) (*tls.Certificate, error) { return issuer.ServingCertificate(nil) },
		"peer":    func(time.Time) (*tls.Certificate, error) { return issuer.PeerConfig(nil, "").GetCertificate(nil) },
		"early":   func(now time.Time) (*tls.Certificate, error) { return issuer.IssueAudit(now.Add(time.Hour)) },
	} {
		t.Run(kind, func(t *testing.T) {
			forged := newPlane(t)
			forged.config.Certify = certify
			forged.ship(forged.start("a"))
			_, err := Verify(forged.copyBucket(), p.roots)
			wantProblem(t, err, Untrusted, "a/000000000001.checkpoint")
		})
	}
	if _, err := pki.VerifyTunnel(must(issuer.IssueAudit(time.Now()))(t).Leaf, p.roots); err == nil {
		t.Error("an audit certificate opens a tunnel")
	}
}

func TestLossInTheBucket(t *testing.T) {
	for name, c := range map[string]struct {
		lose       []string
		kind, file string
	}{
		"a host":    {[]string{"host-a"}, Missing, "host-a/000000000001.checkpoint"},
		"a tail":    {[]string{"host-a/000000000004.tar.gz"}, Missing, "host-a/000000000004.checkpoint"},
		"a middle":  {[]string{"host-a/000000000002.tar.gz"}, Missing, "host-a/000000000002.checkpoint"},
		"the start": {[]string{"host-b/000000000001.tar.gz"}, Missing, "host-b/000000000001.checkpoint"},
	} {
		t.Run(name, func(t *testing.T) {
			p, l := history(t)
			for _, key := range c.lose {
				check(t, os.RemoveAll(filepath.Join(string(p.bucket.Folder), key)))
			}
			for _, dir := range []string{p.copyBucket(), p.export(l)} {
				_, err := Verify(dir, p.roots)
				wantProblem(t, err, c.kind, c.file)
			}
		})
	}
	t.Run("damage", func(t *testing.T) {
		p, l := history(t)
		check(t, os.Truncate(filepath.Join(string(p.bucket.Folder), "host-a/000000000002.tar.gz"), 100))
		_, err := Verify(p.export(l), p.roots)
		wantProblem(t, err, Edited, "host-a/000000000002.damaged")
	})
	t.Run("a log signed anew", func(t *testing.T) {
		p, _ := history(t)
		check(t, errors.Join(os.RemoveAll(filepath.Join(string(p.bucket.Folder), "host-a")), os.RemoveAll(filepath.Join(p.dir, "host-a"))))
		again := p.start("host-a")
		for range 4 {
			p.ship(again, "nothing happened")
		}
		report, err := Verify(p.copyBucket(), p.roots)
		if wantProblem(t, err, Edited, "host-a/000000000001.checkpoint"); !report.Hosts[0].Until.IsZero() {
			t.Errorf("got %+v, want nothing of it proven", report.Hosts[0])
		}
	})
}

func TestExportWhileHostsShip(t *testing.T) {
	p := newPlane(t)
	a, b := p.start("a"), p.start("b")
	p.ship(a, "one")
	p.ship(b)
	p.bucket.listed = func(string) {
		p.bucket.listed = nil
		p.ship(a, "two")
		p.ship(p.start("c"), "three")
		p.ship(b)
	}
	dir := p.copyBucket()
	must(Verify(dir, p.roots))(t)
	wantNotes(t, notes(t, Exported(dir)), "one", "two", "three")
}

func TestExportSince(t *testing.T) {
	p, l := history(t)
	p.ship(l)
	since := p.now()
	p.ship(l, "recent")
	// As a bucket's retention ends.
	check(t, os.Remove(filepath.Join(string(p.bucket.Folder), "host-b/000000000001.tar.gz")))
	dir := t.TempDir()
	check(t, l.ExportTo(t.Context(), dir, since))
	report := must(Verify(dir, p.roots))(t)
	if wantNotes(t, notes(t, Exported(dir)), "recent"); report.Hosts[1].From.After(since) || !report.Since.Equal(since) {
		t.Errorf("got %+v, want it proven from before %s", report, since)
	}
	files := inMemory(t, dir)
	anchor := signedNames(files)[2]
	_, err := verify(with(files, anchor, nil), trustRoots(p.roots))
	wantProblem(t, err, Missing, anchor)
}

func TestUnpackRefuses(t *testing.T) {
	p, l := history(t)
	var whole bytes.Buffer
	check(t, l.Export(t.Context(), &whole, time.Time{}))
	holding := func(name string) []byte {
		var out bytes.Buffer
		archive := tar.NewWriter(&out)
		check(t, errors.Join(file{name, nil}.writeTo(archive, time.Now()), file{manifestName, nil}.writeTo(archive, time.Now()), archive.Close()))
		return out.Bytes()
	}
	for _, data := range [][]byte{whole.Bytes()[:whole.Len()/2], whole.Bytes()[:512], nil, holding("../000000000001.jsonl"), holding("a/run.sh"), holding(manifestName)} {
		dir := t.TempDir()
		if err := Unpack(dir, bytes.NewReader(data)); err == nil || len(must(os.ReadDir(dir))(t)) > 0 {
			t.Errorf("for %.30q got %v, want an error and nothing left", data, err)
		}
	}
	dir := p.export(l)
	if err := Unpack(dir, &whole); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("got %v", err)
	}
	must(Verify(dir, p.roots))(t)
}

// The samples are never made again: each release must verify those of all before it, long after their certificates end.
func TestStoredFormats(t *testing.T) {
	if dir := fmt.Sprintf("testdata/v%d", Version); *update {
		p, l := history(t)
		check(t, l.ExportTo(t.Context(), dir+"/export", time.Time{}))
		check(t, errors.Join(os.CopyFS(dir+"/bucket", os.DirFS(string(p.bucket.Folder))), os.WriteFile(dir+"/roots.crt", pki.EncodeCertificates(p.roots...), 0o644)))
	}
	roots, fromBucket := must(pki.LoadCertificates("testdata/v1/roots.crt"))(t), t.TempDir()
	check(t, UnpackFrom(fromBucket, func(w io.Writer) error { return Export(t.Context(), Folder("testdata/v1/bucket"), w, time.Time{}) }))
	for _, dir := range []string{"testdata/v1/export", fromBucket} {
		report := must(Verify(dir, roots))(t)
		if a, b := report.Hosts[0], report.Hosts[1]; a.Records != 7 || !a.Closed || b.Records != 7 || b.Closed || len(b.Unclosed) != 1 {
			t.Errorf("got %+v", report)
		}
		wantNotes(t, notes(t, Exported(dir))[:5], "one", "two", "three", "four", "five")
	}

	files := inMemory(t, "testdata/v1/export")
	for _, name := range []string{manifestName, "host-a/000000000001.checkpoint"} {
		_, err := verify(with(files, name, bytes.Replace(files[name].Data, []byte("/v1"), []byte("/v2"), 1)), trustRoots(roots))
		if err == nil || !strings.Contains(err.Error(), "newer than this release") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := parseEvent([]byte(`{"v":2,"time":7}`)); err == nil || !strings.Contains(err.Error(), "newer than this release") {
		t.Errorf("got %v", err)
	}
}

// FuzzExport puts other bytes in the place of one file. No parser may panic, and no other records may verify.
func FuzzExport(f *testing.F) {
	files, roots := inMemory(f, "testdata/v1/export"), must(pki.LoadCertificates("testdata/v1/roots.crt"))(f)
	names := signedNames(files)
	for i, name := range names {
		f.Add(uint8(i), files[name].Data)
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		name := names[int(which)%len(names)]
		changed := with(files, name, data)
		// A whole verification is slow, so it is kept for what parses by itself, and for a sample of the rest.
		var err error
		switch {
		case name == manifestName:
			_, _, err = parseManifest(data)
		case strings.HasSuffix(name, checkpointExt):
			_, _, err = parseCheckpoint(data, hostOf(name))
		default:
			_ = readExported(changed, hostOf(name), Filter{}, func(Event) error { return nil })
			err = errDamaged
		}
		if err != nil && crc32.ChecksumIEEE(data)%32 != 0 {
			return
		}
		// An unsigned manifest is anyone's to write, and ECDSA has two signatures for one text.
		text, _, _ := bytes.Cut(files[name].Data, []byte("\n\n— "))
		if report, err := verify(changed, trustRoots(roots)); err == nil && report.Signer != "" && !bytes.HasPrefix(data, text) {
			t.Errorf("%s verifies as %q", name, data)
		}
	})
}

// FuzzBundle gives bytes to what reads the bucket.
func FuzzBundle(f *testing.F) {
	for _, name := range []string{"host-a/000000000001.tar.gz", "host-a/000000000002.tar.gz"} {
		f.Add(must(os.ReadFile("testdata/v1/bucket/" + name))(f))
	}
	f.Add([]byte("host-a/000000000002.jsonl"))
	f.Add([]byte(strings.Repeat("A", 43) + "=\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if number, ok := numberOf(string(data), "host-a", recordsExt); ok && (number < 1 || hostOf(string(data)) != "host-a") {
			t.Errorf("%q is file %d", data, number)
		}
		if leaves, err := parseHashes(data); err == nil { // each hash has one spelling
			var again []byte
			for _, leaf := range leaves {
				again = append(append(again, leaf.String()...), '\n')
			}
			if !bytes.Equal(again, data) {
				t.Errorf("%q passed for %q", data, again)
			}
		}
		b := bundle{host: "host-a", number: 2, packed: data}
		for file, err := range b.files() {
			if err == nil && !logFilePattern.MatchString(file.name) {
				t.Errorf("a bundle gave %q", file.name)
			}
		}
		if c, err := b.checkpoint(); err == nil && (c.Number != 2 || !c.tree().valid()) {
			t.Errorf("got %+v", c)
		}
	})
}
