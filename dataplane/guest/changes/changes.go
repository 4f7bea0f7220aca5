// Package changes compares two states of an overlay filesystem, given as the
// plain directories of their layers, and writes the differences as the tar
// that package guestv1 describes.
//
// The upper layers are hostile. Every lookup is of one name in an open
// directory, no link is followed, and only regular files are opened.
package changes

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api/guestv1"
)

const (
	// maxDepth is as deep as a path of PATH_MAX bytes can go. It bounds open
	// descriptors, and ends a cycle in a corrupt filesystem.
	maxDepth = 2048

	bufferSize = 256 << 10
)

// Layers names the directories to compare. An upper layer that does not exist
// is empty, like that of a disk which was never booted.
type Layers struct {
	Lower    string // the root image, common to both states
	Upper    string // the newer state's changes to it
	OldUpper string // the older state's; if empty, that state is Lower alone
}

// Content selects the file content that goes into the tar.
type Content int

const (
	AllContent   Content = iota
	SmallContent         // of files up to guestv1.ChangesSmallSize
	NoContent
)

// ParseContent reads a value of guestv1.ChangesContentParam.
func ParseContent(value string) (Content, error) {
	content, ok := map[string]Content{"": AllContent, guestv1.ChangesContentSmall: SmallContent, guestv1.ChangesContentNone: NoContent}[value]
	if !ok {
		return 0, fmt.Errorf("content %q is neither none nor small", value)
	}
	return content, nil
}

// WriteError writes the tar of a comparison that could not begin.
func WriteError(w io.Writer, cause error) error {
	return (&comparison{tar: tar.NewWriter(w)}).finish(guestv1.ChangesError, cause.Error())
}

// Write writes the tar to w. After an error the tar has no end entry, and has
// an error entry if one could still be written.
func Write(ctx context.Context, w io.Writer, layers Layers, content Content) error {
	c := &comparison{
		tar:     tar.NewWriter(w),
		content: content,
		bufs:    [2][]byte{make([]byte, bufferSize), make([]byte, bufferSize)},
	}
	if err := c.roots(ctx, layers); err != nil {
		err = fmt.Errorf("comparing %q: %w", "/"+strings.Join(c.path, "/"), err)
		return errors.Join(err, c.finish(guestv1.ChangesError, err.Error()))
	}
	return c.finish(guestv1.ChangesEnd, "")
}

type comparison struct {
	tar     *tar.Writer
	content Content
	path    []string // of the node in hand; an error leaves it there
	bufs    [2][]byte
}

func (c *comparison) roots(ctx context.Context, layers Layers) error {
	before, beforeNode, err := openRoot(layers.Lower, layers.OldUpper)
	if err != nil {
		return err
	}
	defer before.close()
	after, afterNode, err := openRoot(layers.Lower, layers.Upper)
	if err != nil {
		return err
	}
	defer after.close()
	if !sameAttributes(beforeNode, afterNode) {
		c.path = []string{"."}
		if err := c.report(guestv1.ChangeModified, beforeNode, afterNode); err != nil {
			return err
		}
		c.path = nil
	}
	return c.dirs(ctx, before, after)
}

func (c *comparison) dirs(ctx context.Context, before, after dir) error {
	if len(c.path) > maxDepth {
		return fmt.Errorf("directories nest more than %d deep", maxDepth)
	}
	// What only the lower layer has is the same wherever both states show it.
	sources := []*os.File{before.upper, after.upper}
	if (before.lower == nil) != (after.lower == nil) {
		sources = append(sources, before.lower, after.lower)
	}
	var names []string
	for _, source := range sources {
		if source == nil {
			continue
		}
		more, err := source.Readdirnames(-1)
		if err != nil {
			return err
		}
		names = append(names, more...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		c.path = append(c.path, name)
		if err := c.child(ctx, before, after, name); err != nil {
			return err
		}
		c.path = c.path[:len(c.path)-1]
	}
	return nil
}

func (c *comparison) child(ctx context.Context, beforeDir, afterDir dir, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	before, err := beforeDir.lookup(name)
	if err != nil {
		return err
	}
	after, err := afterDir.lookup(name)
	if err != nil {
		return err
	}
	change, err := c.classify(ctx, before, after)
	if err != nil {
		return err
	}
	if change != "" {
		if err := c.report(change, before, after); err != nil {
			return err
		}
	}
	if !before.is(unix.S_IFDIR) && !after.is(unix.S_IFDIR) {
		return nil
	}
	beforeSub, err := beforeDir.enter(before)
	if err != nil {
		return err
	}
	defer beforeSub.close()
	afterSub, err := afterDir.enter(after)
	if err != nil {
		return err
	}
	defer afterSub.close()
	return c.dirs(ctx, beforeSub, afterSub)
}

// classify names the change from before to after, or gives "" for none.
func (c *comparison) classify(ctx context.Context, before, after *node) (string, error) {
	switch {
	case before == nil && after == nil:
		return "", nil
	case before == nil:
		return guestv1.ChangeAdded, nil
	case after == nil:
		return guestv1.ChangeDeleted, nil
	case !sameAttributes(before, after):
		return guestv1.ChangeModified, nil
	case after.is(unix.S_IFREG):
		if same, err := c.sameContent(ctx, before, after); !same {
			return guestv1.ChangeModified, err
		}
	}
	return "", nil
}

func sameAttributes(a, b *node) bool {
	return a.stat.Mode == b.stat.Mode && a.stat.Uid == b.stat.Uid && a.stat.Gid == b.stat.Gid &&
		a.stat.Rdev == b.stat.Rdev && a.target == b.target
}

// sameContent reads both files: a workload can forge any time stamp.
func (c *comparison) sameContent(ctx context.Context, a, b *node) (bool, error) {
	if a.stat.Size != b.stat.Size {
		return false, nil
	}
	fa, err := a.open()
	if err != nil {
		return false, err
	}
	defer fa.Close()
	fb, err := b.open()
	if err != nil {
		return false, err
	}
	defer fb.Close()
	for left := a.stat.Size; left > 0; left -= bufferSize {
		n := min(left, bufferSize)
		_, errA := io.ReadFull(fa, c.bufs[0][:n])
		_, errB := io.ReadFull(fb, c.bufs[1][:n])
		if err := errors.Join(errA, errB, ctx.Err()); err != nil {
			return false, err
		}
		if !bytes.Equal(c.bufs[0][:n], c.bufs[1][:n]) {
			return false, nil
		}
	}
	return true, nil
}
