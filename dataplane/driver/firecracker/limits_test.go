package firecracker

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"

	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/driver/drivertest"
)

func TestLimitOfReplies(t *testing.T) {
	const head, tail = "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\n\r\n{", `"fault_message": "read to its end"}`
	for extra, want := range []string{"read to its end", "over 16384 bytes"} {
		near, vmm := net.Pipe()
		go func() {
			if request, err := http.ReadRequest(bufio.NewReader(vmm)); err == nil {
				_, _ = io.Copy(io.Discard, request.Body)
				_, _ = io.WriteString(vmm, head+strings.Repeat(" ", 16<<10+extra-len(head+tail))+tail)
			}
		}()
		err := converse(t.Context(), func(context.Context) (net.Conn, error) { return near, nil },
			func(ctx context.Context, a api) error { return a.setState(ctx, models.VMStatePaused) })
		if vmm.Close(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d bytes: got %v, want %s", 16<<10+extra, err, want)
		}
	}
}

// TestProbe goes past a shorter trial, since a process runs on no fake clock. The qemu package checks the rest of a microVM's cgroup.
func TestLimitsAreTheManuals(t *testing.T) {
	if overhead := new(VMM).OverheadMB(256); probeTimeout != 10*time.Second || overhead != 128 {
		t.Errorf("the trial takes up to %s, and the VMM up to %d MiB", probeTimeout, overhead)
	}
}

// Firecracker itself keeps this limit.
func TestLimitOfVCPUs(t *testing.T) {
	r := drivertest.NewRig(t, opener(t))
	spec := driver.Spec{ID: drivertest.NewID(), Image: r.Image, Resources: drivertest.Resources}
	spec.Resources.CPUs = 33
	guest, err := r.Driver.Start(t.Context(), spec)
	if err == nil {
		must(t, guest.Stop())
	}
	wantError(t, err, "vCPU")
}
