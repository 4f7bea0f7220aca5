package image

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cavaliergopher/cpio"
	"github.com/klauspost/compress/zstd"
)

// guestModules is what Debian's cloud kernel needs, beyond what is built in, to be a guest.
var guestModules = []string{"virtio_mmio", "virtio_blk", "virtio_net", "virtio_balloon", "erofs", "overlay"}

func kernelDefinition(modules []string) string {
	return digestOf(suite, strings.Join(modules, " "))
}

// Kernel puts Debian's cloud kernel into the cache under a name, with the given
// modules and those that they depend on, unless it is already there.
func (b Builder) Kernel(ctx context.Context, name string, modules []string) (Manifest, error) {
	m := Manifest{Version: manifestVersion, Name: name, Definition: kernelDefinition(modules)}
	err := b.exclusively(func(work string) error {
		if current, err := b.Cache.read("kernels", name); err == nil && current.Definition == m.Definition && !b.Force {
			m = current
			return nil
		}
		root := filepath.Join(work, "root")
		err := b.bootstrap(ctx, "fetching the guest kernel", work, root, "--variant=extract", "--include=linux-image-cloud-amd64")
		if err != nil {
			return err
		}
		vmlinux, archive := filepath.Join(work, "vmlinux"), filepath.Join(work, "modules.cpio")
		if err := errors.Join(unpackKernel(root, vmlinux), packModules(ctx, root, modules, archive)); err != nil {
			return err
		}
		if m.Kernel, err = b.Cache.add(vmlinux); err != nil {
			return err
		}
		if m.Modules, err = b.Cache.add(archive); err != nil {
			return err
		}
		return b.Cache.write("kernels", m)
	})
	if err != nil {
		return m, fmt.Errorf("preparing the kernel: %w", err)
	}
	return m, nil
}

// Offsets in a bzImage, from the x86 boot protocol.
const (
	setupSectorsAt  = 0x1f1
	payloadOffsetAt = 0x248
	payloadLengthAt = 0x24c
)

// unpackKernel writes the ELF kernel inside the packaged bzImage: microVMs have no boot loader to unpack it.
func unpackKernel(root, target string) error {
	found, _ := fs.Glob(os.DirFS(root), "boot/vmlinuz-*")
	if len(found) != 1 {
		return fmt.Errorf("the kernel package holds %d kernels, want 1", len(found))
	}
	packed, err := os.ReadFile(filepath.Join(root, found[0]))
	if err != nil {
		return err
	}
	stream, ok := payload(packed)
	if !ok {
		return fmt.Errorf("%s is not a bzImage", found[0])
	}
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		return err
	}
	defer decoder.Close()
	vmlinux, err := decoder.DecodeAll(stream, nil)
	if err != nil {
		return fmt.Errorf("unpacking %s: %w", found[0], err)
	}
	return os.WriteFile(target, vmlinux, 0o600)
}

// payload returns the compressed kernel in a bzImage.
func payload(packed []byte) (_ []byte, ok bool) {
	if len(packed) < payloadLengthAt+4 {
		return nil, false
	}
	start := (int(packed[setupSectorsAt])+1)*512 + int(binary.LittleEndian.Uint32(packed[payloadOffsetAt:]))
	end := start + int(binary.LittleEndian.Uint32(packed[payloadLengthAt:])) - 4 // the unpacked size follows the stream
	if end < start || end > len(packed) {
		return nil, false
	}
	return packed[start:end], true
}

// packModules writes the modules as modules/NN-name.ko, numbered in the order in which they must be loaded.
func packModules(ctx context.Context, root string, modules []string, target string) error {
	paths := map[string]string{}
	err := filepath.WalkDir(filepath.Join(root, "usr/lib/modules"), func(path string, _ fs.DirEntry, err error) error {
		if name, ok := strings.CutSuffix(filepath.Base(path), ".ko.xz"); ok {
			paths[strings.ReplaceAll(name, "-", "_")] = path
		}
		return err
	})
	if err != nil {
		return err
	}
	var out bytes.Buffer
	archive := cpio.NewWriter(&out)
	if err := archive.WriteHeader(&cpio.Header{Name: "modules", Mode: cpio.TypeDir | 0o755}); err != nil {
		return err
	}
	packed := map[string]bool{}
	var pack func(names []string) error
	pack = func(names []string) error {
		for _, name := range names {
			if name = strings.ReplaceAll(name, "-", "_"); packed[name] {
				continue
			}
			if paths[name] == "" {
				return fmt.Errorf("the kernel has no module %q", name)
			}
			module, err := exec.CommandContext(ctx, "xz", "--decompress", "--stdout", paths[name]).Output()
			if err != nil {
				return fmt.Errorf("unpacking module %s: %w", name, err)
			}
			needs, err := dependencies(module)
			if err != nil {
				return fmt.Errorf("reading module %s: %w", name, err)
			}
			if err := pack(needs); err != nil {
				return err
			}
			header := &cpio.Header{Name: fmt.Sprintf("modules/%02d-%s.ko", len(packed), name), Mode: cpio.TypeReg | 0o644, Size: int64(len(module))}
			packed[name] = true
			if err := archive.WriteHeader(header); err != nil {
				return err
			}
			if _, err := archive.Write(module); err != nil {
				return err
			}
		}
		return nil
	}
	if err := errors.Join(pack(modules), archive.Close()); err != nil {
		return err
	}
	return os.WriteFile(target, out.Bytes(), 0o600)
}

func dependencies(module []byte) ([]string, error) {
	file, err := elf.NewFile(bytes.NewReader(module))
	if err != nil {
		return nil, err
	}
	section := file.Section(".modinfo")
	if section == nil {
		return nil, errors.New("it has no .modinfo section")
	}
	info, err := io.ReadAll(section.Open())
	return dependsField(string(info)), err
}

// dependsField returns the modules that a .modinfo section names.
func dependsField(info string) []string {
	for field := range strings.SplitSeq(info, "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok && list != "" {
			return strings.Split(list, ",")
		}
	}
	return nil
}
