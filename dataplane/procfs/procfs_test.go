package procfs

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

func TestThisKernelsFilesAreRead(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile("/proc/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	if s, ok := ParseStat([]byte(read("self/stat"))); !ok || s.ID != os.Getpid() || s.Parent != os.Getppid() || s.ResidentPages == 0 {
		t.Errorf("got %+v for this process", s)
	}
	if total, err := Figure(read("meminfo"), "MemTotal"); err != nil || total < 64<<20 {
		t.Errorf("got %d bytes of memory and %v", total, err)
	}
	if busy, total, err := Ticks("cpu  1 2 4 8 16 32 64 128 256 512\n"); err != nil || busy != 103 || total != 255 {
		t.Errorf("got %d of %d ticks and %v, want 103 of 255", busy, total, err)
	}
	if got := fmt.Sprint(Controllers("3:cpu,cpuacct:/a:b\n0::/\n")); got != "map[cpu:[cpu cpuacct] cpuacct:[cpu cpuacct]]" {
		t.Errorf("got %s", got)
	}
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"a) Z 1 1 1 (\n", "cpu  1 2 3 4 5 6 7 8 9\n", "SwapCached: 1 kB\nCached:  2 kB\n", "Cached 3\n", "3:cpu,cpuacct:/\n0::/a\n"} {
		f.Add(seed, uint32(7))
	}
	f.Fuzz(func(t *testing.T, text string, n uint32) {
		// A process chooses its name, and must not choose its other fields with it.
		stat := fmt.Appendf(nil, "12 (%s) S 3 4 5 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 99 4096 %d 0\n", text, n)
		if got, ok := ParseStat(stat); !ok || got != (Stat{ID: 12, Parent: 3, Session: 5, State: "S", ResidentPages: int64(n)}) {
			t.Errorf("got %+v from %q", got, stat)
		}
		if got, ok := ParseStat([]byte(text)); ok && got.State == "" {
			t.Errorf("got %+v", got)
		}
		if got, err := Figure(fmt.Sprintf("SwapCached: 1 kB\nCached: %d kB\n%s", n, text), "Cached"); err != nil || got != int64(n)<<10 {
			t.Errorf("got %d and %v, want %d KiB", got, err, n)
		}
		if got, _ := Figure(text, "Cached"); got < 0 {
			t.Errorf("got the figure %d", got)
		}
		if busy, total, _ := Ticks(text); busy < 0 || busy > total {
			t.Errorf("got %d of %d ticks", busy, total)
		}
		for name, mount := range Controllers(text) {
			if !slices.Contains(mount, name) {
				t.Errorf("%q is not in its own mount, %q", name, mount)
			}
		}
	})
}
