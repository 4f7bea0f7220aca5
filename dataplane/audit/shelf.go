package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sort"

	"golang.org/x/sync/errgroup"
)

const (
	// Most bundles are tiny, so they are fetched several at a time, within these bounds.
	fetchCount = 16
	fetchBytes = 1 << 20
)

// shelf is one host's bundles in a bucket.
type shelf struct {
	bucket Bucket
	host   string
}

func hostsIn(ctx context.Context, bucket Bucket) ([]string, error) {
	folders, err := bucket.Folders(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the audit bucket: %w", err)
	}
	slices.Sort(folders)
	return slices.DeleteFunc(folders, func(folder string) bool { return !hostPattern.MatchString(folder) }), nil
}

// list returns the bundles after a number, up to limit of them unless that is zero. It fetches none.
func (s shelf) list(ctx context.Context, after int64, limit int) (bundles []bundle, _ error) {
	for object, err := range s.bucket.List(ctx, s.host, fileName(s.host, after, bundleExt)) {
		if err != nil {
			return nil, fmt.Errorf("listing the audit bucket: %w", err)
		}
		if number, ok := numberOf(object.Key, s.host, bundleExt); ok && number > after {
			if bundles = append(bundles, bundle{Object: object, host: s.host, number: number}); len(bundles) == limit {
				break
			}
		}
	}
	return bundles, nil
}

// last returns the host's last checkpoint if that is after a number, and otherwise none. It gallops over a long log.
func (s shelf) last(ctx context.Context, after int64) (checkpoint, error) {
	const page = 500
	var found []bundle
	for skip := int64(0); ; {
		bundles, err := s.list(ctx, after+skip, page)
		if err != nil {
			return checkpoint{}, err
		}
		if len(bundles) == 0 && skip > 0 {
			skip = skip / 2 / page * page
			continue
		}
		if len(bundles) > 0 {
			found = bundles[len(bundles)-1:]
			after, skip = found[0].number, 2*skip+page
		}
		if len(found) == 0 {
			return checkpoint{}, nil
		} else if len(bundles) < page {
			return s.checkpoint(ctx, found[0])
		}
	}
}

func (s shelf) fetch(ctx context.Context, b *bundle) error {
	body, err := s.bucket.Open(ctx, b.Object)
	if err == nil {
		defer body.Close()
		b.packed, err = io.ReadAll(io.LimitReader(body, maxBundle))
	}
	if err != nil {
		return fmt.Errorf("reading %s from the audit bucket: %w", b.Key, err)
	}
	return nil
}

func (s shelf) checkpoint(ctx context.Context, b bundle) (checkpoint, error) {
	if err := s.fetch(ctx, &b); err != nil {
		return checkpoint{}, err
	}
	return b.checkpoint()
}

// bisect returns how many of the bundles have a checkpoint that is early. Those must come first.
func (s shelf) bisect(ctx context.Context, bundles []bundle, early func(checkpoint) bool) (n int, failure error) {
	n = sort.Search(len(bundles), func(i int) bool {
		c, err := s.checkpoint(ctx, bundles[i])
		for ; errors.Is(err, errDamaged) && i+1 < len(bundles); i++ { // damage is early if what follows it is
			c, err = s.checkpoint(ctx, bundles[i+1])
		}
		if err != nil && !errors.Is(err, errDamaged) { // whoever reads on will meet the damage
			failure = err
		}
		return err != nil || !early(c)
	})
	return n, failure
}

// fetched yields the bundles with their content. It ends after an error.
func (s shelf) fetched(ctx context.Context, bundles []bundle) iter.Seq2[bundle, error] {
	return func(yield func(bundle, error) bool) {
		for rest := bundles; len(rest) > 0; {
			n := 1
			for size := rest[0].Size; n < min(len(rest), fetchCount) && size+rest[n].Size <= fetchBytes; n++ {
				size += rest[n].Size
			}
			batch := slices.Clone(rest[:n])
			rest = rest[n:]
			var fetches errgroup.Group
			for i := range batch {
				fetches.Go(func() error { return s.fetch(ctx, &batch[i]) })
			}
			if err := errors.Join(fetches.Wait(), ctx.Err()); err != nil {
				yield(bundle{}, err)
				return
			}
			for _, b := range batch {
				if !yield(b, nil) {
					return
				}
			}
		}
	}
}
