package console

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/envd/filesystem"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

const (
	maxEntries = 5000
	// maxListings is how many directories of one project a host reads at once. Each can take many times maxListing
	// of memory, and the holder of a link could ask for any number.
	maxListings = 2
)

// listings has each project's slots for directories that are being read.
type listings struct{ byProject sync.Map }

// inTurn calls read once the project has a slot free.
func (l *listings) inTurn(ctx context.Context, project string, read func() error) error {
	entry, _ := l.byProject.LoadOrStore(project, semaphore.NewWeighted(maxListings))
	slots := entry.(*semaphore.Weighted)
	if slots.Acquire(ctx, 1) != nil {
		return refusal.Unavailable.Errorf("the project's other directories are taking too long to list: a host reads %d at once", maxListings)
	}
	defer slots.Release(1)
	return read()
}

type fileEntry struct {
	Name        string    `json:"name"`
	Path        string    `json:"path"`
	Type        string    `json:"type"`
	Size        int64     `json:"size"`
	Permissions string    `json:"permissions"`
	Owner       string    `json:"owner"`
	ModifiedAt  time.Time `json:"modifiedAt,omitzero"`
	LinkTarget  string    `json:"linkTarget,omitempty"`
}

func describeEntry(e *filesystem.EntryInfo) fileEntry {
	entry := fileEntry{Name: e.GetName(), Path: e.GetPath(), Type: "other", Size: e.GetSize(), Permissions: e.GetPermissions(), Owner: e.GetOwner(), LinkTarget: e.GetSymlinkTarget()}
	if e.GetType() == filesystem.FileType_FILE_TYPE_DIRECTORY {
		entry.Type = "directory"
	} else if e.GetType() == filesystem.FileType_FILE_TYPE_FILE && (e.GetIsSymlink() || strings.HasPrefix(e.GetPermissions(), "-")) {
		entry.Type = "file"
	}
	if e.GetModifiedTime().IsValid() {
		entry.ModifiedAt = e.GetModifiedTime().AsTime()
	}
	return entry
}

type listing struct {
	Path      string      `json:"path"`
	Entries   []fileEntry `json:"entries"`
	Truncated bool        `json:"truncated,omitempty"`
}

func (c *Console) listFiles(r *call) error {
	guest, err := r.guest(maxGuestMessage)
	if err != nil {
		return err
	}
	var dir listing
	if dir.Path, err = r.locate(guest); err != nil {
		return err
	}
	if guest, err = r.guest(maxListing); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), guestPatience)
	defer cancel()
	err = c.listings.inTurn(ctx, r.Project, func() error { return dir.read(ctx, guest) })
	return r.reply(dir, err)
}

// read fills in the first entries, directories before the rest.
func (l *listing) read(ctx context.Context, guest *client.Sandbox) error {
	reply, err := guest.Files.ListDir(ctx, client.As(fileUser, &filesystem.ListDirRequest{Path: l.Path}))
	if err != nil {
		return guestError(err)
	}
	all := reply.Msg.GetEntries()
	rank := func(e *filesystem.EntryInfo) int {
		if e.GetType() == filesystem.FileType_FILE_TYPE_DIRECTORY {
			return 0
		}
		return 1
	}
	slices.SortFunc(all, func(a, b *filesystem.EntryInfo) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.GetName(), b.GetName()))
	})
	l.Entries, l.Truncated = make([]fileEntry, min(len(all), maxEntries)), len(all) > maxEntries
	for i := range l.Entries {
		l.Entries[i] = describeEntry(all[i])
	}
	return nil
}
