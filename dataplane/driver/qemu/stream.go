package qemu

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
)

// QEMU can save a copy-on-write guest only as a migration stream, which is slow
// to load and shares no blocks with its parent. So the guest's RAM is taken out
// of the stream into a flat file, which a restore maps. The rest is still a valid stream.
//
// A stream is a header and then sections, each starting with its type. RAM
// comes first, in sections of records. A record starts with a 64-bit address
// whose low bits are flags.
const (
	streamMagic = "QEVM\x00\x00\x00\x03"

	sectionStart  = 0x01 // ID, name, instance, version, records
	sectionPart   = 0x02 // ID, records
	sectionEnd    = 0x03 // ID, records
	sectionFull   = 0x04 // a device's state: no RAM follows
	sectionConfig = 0x07 // 32-bit length, machine type
	sectionCmd    = 0x08 // 16-bit command, 16-bit length, data
	sectionFooter = 0x7e // ID

	flagZero      = 0x02 // a byte that fills the page
	flagSizes     = 0x04 // the address is the total size; each block's name and size follow
	flagPage      = 0x08 // the page's content
	flagEnd       = 0x10 // the section's last record
	flagSameBlock = 0x20 // no block name follows: it is the previous record's

	pageSize     = 4096
	streamBuffer = 1 << 20
)

// splitStream writes a migration stream's RAM to one new file and all else to another.
func splitStream(stream io.Reader, memoryPath, devicesPath string) error {
	memory, err := os.OpenFile(memoryPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	devices, err := os.OpenFile(devicesPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return errors.Join(err, memory.Close())
	}
	size, err := split(stream, memory, devices)
	if err == nil {
		err = memory.Truncate(size)
	}
	return errors.Join(err, memory.Close(), devices.Close())
}

// split returns the size of the RAM, of which it writes only the pages that are not zero.
func split(stream io.Reader, memory io.WriterAt, devices io.Writer) (int64, error) {
	s := &splitter{in: bufio.NewReaderSize(stream, streamBuffer), rest: bufio.NewWriter(devices), memory: memory}
	if magic := s.pass(len(streamMagic)); s.err == nil && string(magic) != streamMagic {
		return 0, errors.New("QEMU's migration stream has an unknown format")
	}
	for s.err == nil {
		switch kind := s.pass(1)[0]; kind {
		case sectionConfig:
			s.pass(int(binary.BigEndian.Uint32(s.pass(4))))
		case sectionCmd:
			s.pass(int(binary.BigEndian.Uint16(s.pass(4)[2:])))
		case sectionFooter:
			s.pass(4)
		case sectionStart:
			s.pass(4)
			if name := s.pass(int(s.pass(1)[0])); string(name) != "ram" {
				s.fail("an iterated section %q", name)
			}
			s.pass(8)
			s.records()
		case sectionPart, sectionEnd:
			s.pass(4)
			s.records()
		case sectionFull:
			s.flushRun()
			_, err := io.Copy(s.rest, s.in)
			return int64(s.size), errors.Join(s.err, err, s.rest.Flush())
		default:
			s.fail("a section of type %#x", kind)
		}
	}
	return 0, s.err
}

// splitter keeps its first error, after which reads give zeros.
type splitter struct {
	in     *bufio.Reader
	rest   *bufio.Writer
	memory io.WriterAt
	err    error

	buf   [pageSize]byte
	block string // the block that the last page was in
	size  uint64 // of ramBlock
	run   []byte // adjacent pages that are not written yet
	runAt uint64
}

func (s *splitter) fail(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("QEMU's migration stream has "+format+", which this release cannot store", args...)
	}
}

// read returns the next n bytes, which are valid until the next call.
func (s *splitter) read(n int) []byte {
	if n < 0 || n > len(s.buf) {
		s.fail("a field of %d bytes", n)
		n = len(s.buf)
	}
	if s.err == nil {
		if _, err := io.ReadFull(s.in, s.buf[:n]); err != nil {
			s.err = fmt.Errorf("reading QEMU's migration stream: %w", err)
		}
	}
	if s.err != nil {
		clear(s.buf[:])
	}
	return s.buf[:n]
}

// pass reads n bytes and keeps them in the stream.
func (s *splitter) pass(n int) []byte {
	data := s.read(n)
	s.keep(data)
	return data
}

func (s *splitter) keep(data []byte) {
	_, _ = s.rest.Write(data) // Flush reports the error
}

func (s *splitter) records() {
	for s.err == nil {
		header := binary.BigEndian.Uint64(s.read(8))
		address, flags := header&^(pageSize-1), header&(pageSize-1)
		switch flags &^ flagSameBlock {
		case flagEnd:
			s.keep(binary.BigEndian.AppendUint64(nil, header))
			return
		case flagSizes:
			s.keep(binary.BigEndian.AppendUint64(nil, header))
			s.sizes(address)
		case flagZero, flagPage:
			s.page(address, flags)
		default:
			s.fail("a record with flags %#x", flags)
		}
	}
}

func (s *splitter) sizes(total uint64) {
	for seen := uint64(0); seen < total && s.err == nil; {
		name := string(s.pass(int(s.pass(1)[0])))
		size := binary.BigEndian.Uint64(s.pass(8))
		if name == ramBlock {
			if s.size != 0 && size != s.size || size%pageSize != 0 || size > math.MaxInt64 {
				s.fail("a memory of %d bytes", size)
			}
			s.size = size
		}
		seen += size
	}
}

func (s *splitter) page(address, flags uint64) {
	if flags&flagSameBlock == 0 {
		s.block = string(s.read(int(s.read(1)[0])))
	}
	length := pageSize
	if flags&flagZero != 0 {
		length = 1
	}
	if s.block != ramBlock { // firmware and tables, which stay; each record names its block, as its neighbours may be gone
		s.keep(binary.BigEndian.AppendUint64(nil, address|flags&^flagSameBlock))
		s.keep(append([]byte{byte(len(s.block))}, s.block...))
		s.pass(length)
		return
	}
	// The guest is suspended, so no page comes twice and a zero page can stay a hole.
	switch content := s.read(length); {
	case address >= s.size:
		s.fail("a page beyond the end of memory")
	case length == pageSize:
		if address != s.runAt+uint64(len(s.run)) || len(s.run) >= streamBuffer {
			s.flushRun()
			s.runAt = address
		}
		s.run = append(s.run, content...)
	case content[0] != 0:
		s.fail("a page filled with %#x", content[0])
	}
}

func (s *splitter) flushRun() {
	if s.err == nil && len(s.run) > 0 {
		_, s.err = s.memory.WriteAt(s.run, int64(s.runAt))
	}
	s.run = s.run[:0]
}
