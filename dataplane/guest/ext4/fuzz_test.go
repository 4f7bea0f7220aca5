package ext4_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/dataplane/guest/archive"
	"github.com/paddock-sandbox/paddock/dataplane/guest/ext4"
)

const (
	rowBytes = 32
	// recordBytes is a row's 32-bit number and its content.
	recordBytes = 4 + rowBytes
)

// compact lists the rows of a disk that are neither blank nor a bitmap's padding, which is short enough to mutate.
func compact(image []byte) (records []byte) {
	for at := 0; at < len(image); at += rowBytes {
		if row := image[at : at+rowBytes]; bytes.Count(row, []byte{0}) < rowBytes && bytes.Count(row, []byte{0xff}) < rowBytes {
			records = append(binary.BigEndian.AppendUint32(records, uint32(at/rowBytes)), row...)
		}
	}
	return records
}

// compacted is such a disk. It gives only so many bytes, since a forged disk may ask for any number.
type compacted struct {
	records []byte
	left    int
}

func (c *compacted) ReadAt(p []byte, offset int64) (int, error) {
	if c.left -= len(p); c.left < 0 || offset < 0 {
		return 0, errors.New("the disk has no more to give")
	}
	clear(p)
	for record := range slices.Chunk(c.records[:len(c.records)/recordBytes*recordBytes], recordBytes) {
		if at := int64(binary.BigEndian.Uint32(record))*rowBytes - offset; at >= 0 && at < int64(len(p)) {
			copy(p[at:], record[4:])
		}
	}
	return len(p), nil
}

// contract is a sink that checks what archive.Sink promises.
type contract struct {
	tb      testing.TB
	latest  archive.Entry
	entries int
}

func (c *contract) Add(e archive.Entry) (bool, error) {
	deepest := c.latest.Depth
	if c.latest.Mode&unix.S_IFMT == unix.S_IFDIR {
		deepest++
	}
	if e.Depth > deepest || (e.Depth == 0) != (c.entries == 0) || e.Name == "." || e.Name == ".." {
		c.tb.Errorf("got %+v after %+v", e, c.latest)
	}
	c.latest, c.entries = e, c.entries+1
	return true, nil
}

func (c *contract) Content(offset int64, data []byte) error {
	if c.latest.Mode&unix.S_IFMT != unix.S_IFREG || offset < 0 || offset+int64(len(data)) > c.latest.Size {
		c.tb.Errorf("got %d bytes at %d for %+v", len(data), offset, c.latest)
	}
	return nil
}

func FuzzRead(f *testing.F) {
	walk := func(tb testing.TB, records []byte) (entries int, err error) {
		sink := &contract{tb: tb}
		err = ext4.Read(&compacted{records, 1 << 20}, "upper", sink)
		return sink.entries, err
	}
	for _, script := range []string{
		`printf 'cd upper\nsymlink short note\nsymlink long %0100d\nmknod null c 1 3\nmkdir dir\nea_set note user.a b\nea_set other user.b %0200d\n' 1 2 | debugfs -w -f - disk`,
		`printf 'jo\njw -b 3000,3001 root/upper/holes\njw -r 3000 /dev/null\njc\n' | debugfs -w -f - disk`,
		`printf 'jo -c -v 3\njw -b 3000 root/upper/holes\njc\n' | debugfs -w -f - disk`,
	} {
		image, _ := makeDisk(f, script)
		seed := compact(image)
		if entries, err := walk(f, seed); err != nil || entries < 4 {
			f.Fatalf("a seed has %d entries: %v", entries, err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		_, _ = walk(t, records) // any error will do
	})
}
