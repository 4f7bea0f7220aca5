package ext4_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/dataplane/guest/archive"
	"github.com/paddock-sandbox/paddock/dataplane/guest/ext4"
)

// files is a sink that keeps small files by name.
type files struct {
	content map[string][]byte
	latest  string
	calls   int
}

func (f *files) Add(e archive.Entry) (bool, error) {
	if f.calls++; f.calls > 1000 || e.Size < 0 || e.Size > 1<<20 {
		return false, errors.New("the tree is too large")
	}
	f.latest, f.content[e.Name] = e.Name, make([]byte, e.Size)
	return true, nil
}

func (f *files) Content(offset int64, data []byte) error {
	copy(f.content[f.latest][offset:], data)
	return nil
}

func read(image []byte) (map[string][]byte, error) {
	sink := &files{content: map[string][]byte{}}
	return sink.content, ext4.Read(bytes.NewReader(image), "upper", sink)
}

func run(t testing.TB, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", "PATH=$PATH:/usr/sbin; "+script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// makeDisk has e2fsprogs make a disk, and then run a script on it. Its file "holes" has too many extents for an inode.
func makeDisk(t testing.TB, script string) (image, holes []byte) {
	dir := t.TempDir()
	run(t, dir, `mkdir -p root/upper; echo old >root/upper/note; echo old >root/upper/other
		for i in 1 3 5 7 9 11 13; do echo $i | dd of=root/upper/holes bs=8K seek=$i conv=notrunc status=none; done
		mkfs.ext4 -q -b 4096 -O ^resize_inode,sparse_super2 -d root disk 16M; `+script)
	image, err := os.ReadFile(filepath.Join(dir, "disk"))
	holes, holesErr := os.ReadFile(filepath.Join(dir, "root/upper/holes"))
	if err = errors.Join(err, holesErr); err != nil {
		t.Fatal(err)
	}
	return image, holes
}

func TestTheJournalIsReplayedAsFarAsItIsCommitted(t *testing.T) {
	for name, test := range map[string]struct{ writes, want string }{
		"committed":   {`jw -b $note new`, "new\nold\n"},
		"twice":       {`jw -b $note new\njw -b $other,$note pair`, "two\none\n"},
		"uncommitted": {`jw -b $note new\njw -c -b $other new`, "new\nold\n"},
		"revoked":     {`jw -b $note,$other pair\njw -r $note /dev/null`, "old\ntwo\n"},
		"escaped":     {`jw -b $note magic`, "\xc0\x3b\x39\x98old\n"},
	} {
		for _, checksums := range []string{"", "-c -v 3"} {
			image, holes := makeDisk(t, fmt.Sprintf(`note=$(debugfs -R 'bmap upper/note 0' disk); other=$(debugfs -R 'bmap upper/other 0' disk)
				echo new >new; echo one >pair; printf '\300\073\071\230' >magic; truncate -s 4K new pair magic; echo two >>pair; truncate -s 8K pair
				printf "jo %s\n%s\njc\n" | debugfs -w -f - disk`, checksums, test.writes))
			got, err := read(image)
			if text := string(got["note"]) + string(got["other"]); err != nil || text != test.want || !bytes.Equal(got["holes"], holes) {
				t.Errorf("%s %s: got %q (%v), want %q, and the file with holes intact", name, checksums, text, err, test.want)
			}
		}
	}
}

func TestDamageIsAnErrorAndNeverAPanic(t *testing.T) {
	image, _ := makeDisk(t, "true")
	var used []int
	for at, b := range image {
		if b != 0 && b != 0xff {
			used = append(used, at)
		}
	}
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 {
		at := used[random.IntN(len(used))]
		was := image[at]
		image[at] = byte(random.Uint32())
		if _, err := read(image); err != nil {
			refused++
		}
		image[at] = was
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
	if _, err := read(make([]byte, 8<<10)); err == nil || !strings.Contains(err.Error(), "neither") {
		t.Errorf("a blank disk: got %v", err)
	}
}
