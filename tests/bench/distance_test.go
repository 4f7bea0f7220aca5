//go:build bench

package bench

import (
	"bytes"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/paddock-sandbox/paddock/tests/rig"
)

// A place is where a host is. Brokers and clients are in the benchmarks' own namespace.
type place struct {
	// enter runs a function there.
	enter func(func() error) error
	// brokerIP is the benchmarks' address, as seen from there.
	brokerIP string
}

var nearby = place{enter: func(f func() error) error { return f() }, brokerIP: "127.0.0.1"}

const (
	// delayedMTU is that of a cloud's network. At 1,500 the relay would take most of a core.
	delayedMTU = 9000
	// delayedPackets is far more than any window, so the link loses nothing.
	delayedPackets = 1 << 14
	// delayedCongestion is Linux's default, whatever this machine's is. BBR cuts every connection to four packets for a moment
	// each 10 s, busy or idle, and a p99 would show only which load's turn that fell in.
	delayedCongestion = "cubic"
)

// faraway returns a namespace whose link has that round trip, and no limit on its speed. Not every kernel has netem,
// so a relay holds each packet between two TUN devices. TCP runs from end to end, and so feels the delay.
func faraway(b *testing.B, roundTrip time.Duration) place {
	const hereIP, thereIP = "10.78.0.1", "10.78.0.2"
	node := rig.NewLAN(b).NewNode(b)
	here := rig.Must(openTUN(b, hereIP))(b)
	var there *os.File
	rig.Check(b, node.Enter(func() (err error) {
		there, err = openTUN(b, thereIP)
		return err
	}))
	go delayPackets(here, there, roundTrip/2)
	go delayPackets(there, here, roundTrip/2)
	return place{enter: node.Enter, brokerIP: hereIP}
}

func openTUN(b *testing.B, ip string) (*os.File, error) {
	link := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: "far0"}, Mode: netlink.TUNTAP_MODE_TUN, Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true,
	}
	if err := netlink.LinkAdd(link); err != nil {
		return nil, err
	}
	b.Cleanup(func() { link.Fds[0].Close() })
	mask := net.CIDRMask(30, 32)
	return link.Fds[0], errors.Join(
		netlink.LinkSetMTU(link, delayedMTU), netlink.LinkSetTxQLen(link, delayedPackets), netlink.LinkSetUp(link),
		netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(ip), Mask: mask}}),
		netlink.RouteReplace(&netlink.Route{
			LinkIndex: link.Index, Scope: netlink.SCOPE_LINK, Dst: &net.IPNet{IP: net.ParseIP(ip).Mask(mask), Mask: mask}, Congctl: delayedCongestion,
		}))
}

// delayPackets copies packets, each after the delay, until from is closed.
func delayPackets(from, to *os.File, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	line := make(chan packet, delayedPackets)
	defer close(line)
	go func() {
		for p := range line {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // TCP makes up for a loss
		}
	}()
	for buf := make([]byte, delayedMTU); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		line <- packet{bytes.Clone(buf[:n]), time.Now().Add(delay)}
	}
}
