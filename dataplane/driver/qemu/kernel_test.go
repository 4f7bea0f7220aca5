package qemu_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/driver/drivertest"
)

func TestKernelSuitsTheEmulator(t *testing.T) {
	g := drivertest.NewRig(t, drivertest.QEMU).Start(t, driver.Spec{})
	t.Run("ItCanStopItsTick", func(t *testing.T) { g.Want(t, `awk '/\.nohz / {print $3}' /proc/timer_list`, "1") })
	t.Run("OnlyProgramsUseCMPXCHG16B", func(t *testing.T) {
		g.Want(t, "grep -c cx16 /proc/cpuinfo; ld.so --help | grep -c 'x86-64-v2 (supported'", "0\n1")
	})
}
