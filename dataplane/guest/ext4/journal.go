package ext4

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
)

const (
	journalMagic = 0xC03B3998
	// journalHeader is a block's magic, type and transaction.
	journalHeader = 12
	// maxJournalBlocks is four times the most that mkfs.ext4 gives a journal by default.
	maxJournalBlocks = 1 << 20

	typeDescriptor, typeCommit, typeRevoke = 1, 2, 5

	journalRevoke, journal64Bit, journalChecksumV3 = 0x1, 0x2, 0x10

	tagEscaped, tagSameUUID, tagLast = 0x1, 0x2, 0x8
)

var be = binary.BigEndian

// journalBlock is where on the disk the journal has a block's content.
type journalBlock struct {
	at uint64
	// escaped content began with journalMagic, which was zeroed.
	escaped bool
}

// replay notes the blocks that committed transactions wrote. It leaves the disk as it is.
func (d *disk) replay(journalInode uint32) error {
	node, err := d.inode(journalInode)
	if err != nil {
		return err
	}
	var blocks []uint64
	err = d.extents(node.inline(), maxTreeDepth, func(_, physical, count uint64) error {
		if len(blocks)+int(count) > maxJournalBlocks {
			return errors.New("it is too large")
		}
		for i := range count {
			blocks = append(blocks, physical+i)
		}
		return nil
	})
	if err != nil {
		return err
	}
	super, err := d.block(blocks[0])
	if err != nil {
		return err
	}
	length, first, transaction, at := be.Uint32(super[0x10:]), be.Uint32(super[0x14:]), be.Uint32(super[0x18:]), be.Uint32(super[0x1C:])
	features := be.Uint32(super[0x28:])
	if be.Uint32(super) != journalMagic || features&^(journalRevoke|journal64Bit|journalChecksumV3) != 0 {
		return fmt.Errorf("it is corrupt, or has unknown features (%#x)", features)
	}
	if at == 0 {
		return nil // it is empty
	}
	left := len(blocks)
	next := func() uint64 {
		number := blocks[at]
		if left, at = left-1, at+1; at == length {
			at = first
		}
		return number
	}
	committed, pending := map[uint64]journalBlock{}, map[uint64]journalBlock{}
	var revoked []uint64
	for left > 0 {
		block, err := d.block(next())
		if err != nil {
			return err
		}
		if be.Uint32(block) != journalMagic || be.Uint32(block[8:]) != transaction {
			break
		}
		switch be.Uint32(block[4:]) {
		case typeDescriptor:
			eachTag(block, features, func(number uint64, escaped bool) { pending[number] = journalBlock{next(), escaped} })
		case typeRevoke:
			for list := block[journalHeader+4 : be.Uint32(block[journalHeader:])]; len(list) > 0; {
				if features&journal64Bit != 0 {
					revoked, list = append(revoked, be.Uint64(list)), list[8:]
				} else {
					revoked, list = append(revoked, uint64(be.Uint32(list))), list[4:]
				}
			}
		case typeCommit:
			maps.Copy(committed, pending)
			for _, number := range revoked {
				delete(committed, number)
			}
			clear(pending)
			revoked, transaction = nil, transaction+1
		default:
			return errors.New("it has a block of an unknown type")
		}
	}
	d.replayed = committed
	return nil
}

// eachTag visits the blocks whose content follows a descriptor.
func eachTag(descriptor []byte, features uint32, visit func(number uint64, escaped bool)) {
	const uuidSize, tailSize = 16, 4
	tags, size := descriptor[journalHeader:], 8
	if features&journalChecksumV3 != 0 {
		tags, size = tags[:len(tags)-tailSize], 16
	} else if features&journal64Bit != 0 {
		size = 12
	}
	for len(tags) >= size {
		number, flags := uint64(be.Uint32(tags)), be.Uint16(tags[6:])
		if features&journal64Bit != 0 {
			number |= uint64(be.Uint32(tags[8:])) << 32
		}
		visit(number, flags&tagEscaped != 0)
		if flags&tagLast != 0 {
			return
		}
		if tags = tags[size:]; flags&tagSameUUID == 0 {
			tags = tags[uuidSize:]
		}
	}
}
