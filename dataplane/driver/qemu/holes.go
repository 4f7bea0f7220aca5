package qemu

import (
	"fmt"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in the kernel's struct seccomp_data.
const (
	callAt           = 0
	secondArgumentAt = 24
)

// forbidHoles keeps the processes that the calling thread starts from punching holes in files.
//
// To give back a page that a guest has freed, QEMU punches a hole in the memory file, which other guests
// share, and only if that succeeds drops its own copy. So punching must do nothing, and succeed.
// QEMU may also try to zero part of a disk by punching a hole and then allocating it. Allocating fails, so it writes zeros instead.
func forbidHoles() error {
	program, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: callAt, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_FALLOCATE, SkipFalse: 5},
		bpf.LoadAbsolute{Off: secondArgumentAt, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.FALLOC_FL_PUNCH_HOLE, SkipFalse: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO}, // of zero
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 0, SkipFalse: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)},
		bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW},
	})
	if err != nil {
		return err
	}
	var filter []unix.SockFilter
	for _, step := range program {
		filter = append(filter, unix.SockFilter{Code: step.Op, Jt: step.Jt, Jf: step.Jf, K: step.K})
	}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		return fmt.Errorf("installing a seccomp filter: %w", errno)
	}
	return nil
}
