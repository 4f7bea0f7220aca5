package qemu_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/driver/drivertest"
	"github.com/paddock-sandbox/paddock/dataplane/driver/qemu"
)

func TestLimitsOfAMicroVMsCgroup(t *testing.T) {
	r, id := drivertest.NewRig(t, drivertest.QEMU), drivertest.NewID()
	guest, err := r.Driver.Start(t.Context(), driver.Spec{ID: id, Image: r.Image, Resources: driver.Resources{CPUs: 2, MemoryMB: 256, DiskMB: 64}})
	if err != nil {
		t.Fatal(err)
	}
	for _, limit := range []struct {
		v1, v2 string
		want   int
	}{
		{"cpu/paddock/%s/cpu.cfs_quota_us", "paddock/%s/cpu.max", 225_000},
		{"memory/paddock/%s/memory.limit_in_bytes", "paddock/%s/memory.max", (256 + 256/64 + 512) << 20},
		{"pids/paddock/%s/pids.max", "paddock/%s/pids.max", 256 + 2},
	} {
		data, err := os.ReadFile(filepath.Join("/sys/fs/cgroup", fmt.Sprintf(limit.v1, id)))
		if err != nil {
			data, err = os.ReadFile(filepath.Join("/sys/fs/cgroup", fmt.Sprintf(limit.v2, id)))
		}
		if got, _, _ := strings.Cut(strings.TrimSpace(string(data)), " "); got != fmt.Sprint(limit.want) {
			t.Errorf("%s: got %q and %v, want %d", filepath.Base(limit.v2), data, err, limit.want)
		}
	}
	if err := guest.Stop(); err != nil {
		t.Error(err)
	}
}

func TestLimitOfTheVMMsMemory(t *testing.T) {
	for guest, want := range map[int]int{256: 512, 8 << 10: 896} {
		if got := new(qemu.VMM).OverheadMB(guest); got != want {
			t.Errorf("beside a guest of %d MiB: got %d, want %d", guest, got, want)
		}
	}
}
