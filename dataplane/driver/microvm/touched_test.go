package microvm

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTouched(t *testing.T) {
	const far = 8 << 20 // beyond what the kernel maps around a fault
	file, err := os.Create(t.TempDir() + "/memory")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(4 * far); err != nil {
		t.Fatal(err)
	}
	memory, err := unix.Mmap(int(file.Fd()), far, 3*far, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(memory) }()
	memory[0], memory[pageSize], memory[2*far] = 1, 1, 1
	for limit, want := range map[int64][]extent{
		maxPrefetch: {{far, far + 2*pageSize}, {3 * far, 3*far + pageSize}},
		pageSize:    {{far, far + pageSize}},
	} {
		if got, err := touched(os.Getpid(), file.Name(), limit); err != nil || !slices.Equal(got, want) {
			t.Errorf("up to %d bytes: got %v (%v), want %v", limit, got, err, want)
		}
	}
}
