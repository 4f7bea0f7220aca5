package tunnel

import (
	"cmp"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// inspect asks the kernel for the state of a TCP socket.
func inspect(socket syscall.RawConn) (state socketState, err error) {
	closed := socket.Control(func(fd uintptr) { state, err = inspectFD(fd) })
	return state, cmp.Or(closed, err)
}

func inspectFD(fd uintptr) (socketState, error) {
	tcp, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return socketState{}, err
	}
	var memory [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(memory))
	if _, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&memory)), uintptr(unsafe.Pointer(&size)), 0); errno != 0 {
		return socketState{}, errno
	}
	buffer, used := int(memory[unix.SK_MEMINFO_SNDBUF]), int(memory[unix.SK_MEMINFO_WMEM_QUEUED])
	if used > buffer*2/3 {
		// The kernel grows a buffer only once a write or a poll has found it this full. The answer does not matter.
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
	}
	inFlight := max(0, int(tcp.Bytes_sent-tcp.Bytes_retrans-tcp.Bytes_acked))
	return socketState{
		acked: tcp.Bytes_acked, inFlight: inFlight, unsent: int(tcp.Notsent_bytes),
		rate: tcp.Pacing_rate, roundTrip: time.Duration(tcp.Min_rtt) * time.Microsecond,
		slowStart:       tcp.Snd_cwnd < tcp.Snd_ssthresh && tcp.Snd_wnd > 0, // kernels before 5.4 give no window
		peerSpare:       int(tcp.Snd_wnd)*7/8 - inFlight,
		congestionSpare: (int(tcp.Snd_cwnd)*3/4 - int(tcp.Unacked)) * int(tcp.Snd_mss),
		bufferSpare:     buffer*7/8 - used,
	}, nil
}
