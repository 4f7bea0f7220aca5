package sandbox

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	sampleEvery = 5 * time.Second
	// samplesKept is half an hour's worth.
	samplesKept = 360
)

// Sample is what a guest said of its resources at one time. Sizes are in bytes.
type Sample struct {
	Time                        time.Time
	CPUs                        int
	CPUPercent                  float64
	MemUsed, MemTotal, MemCache int64
	DiskUsed, DiskTotal         int64
}

type samples struct {
	taking atomic.Bool

	mu   sync.Mutex
	kept []Sample
}

func (s *samples) add(sample Sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept = append(s.kept[max(0, len(s.kept)+1-samplesKept):], sample)
}

func (s *samples) all() []Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.kept)
}

// sample takes a sample, and reports whether the guest answered. One that does not leaves a gap.
func (inst *instance) sample(ctx context.Context) bool {
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, sampleEvery)
	defer cancel()
	got, err := inst.link.Metrics(ctx)
	if err != nil || math.IsNaN(got.GetCpuUsedPct()) {
		return err == nil
	}
	inst.samples.add(Sample{
		Time: asked.UTC(), CPUs: int(got.GetCpuCount()), CPUPercent: min(max(got.GetCpuUsedPct(), 0), 100),
		MemUsed: got.GetMemUsed(), MemTotal: got.GetMemTotal(), MemCache: got.GetMemCache(),
		DiskUsed: got.GetDiskUsed(), DiskTotal: got.GetDiskTotal(),
	})
	return true
}

func (m *Manager) sampleLoop(ctx context.Context) {
	every(ctx, sampleEvery, func() {
		for _, inst := range m.instances() {
			if inst.gate.Load() != nil && inst.samples.taking.CompareAndSwap(false, true) {
				go func() {
					defer inst.samples.taking.Store(false)
					_ = m.flushNames(ctx, inst) // the next round tries again
					if !inst.sample(ctx) {
						m.nudge(ctx, inst)
					}
				}()
			}
		}
	})
}

// nudge lets a silent guest continue, in case its VMM suspended it, as QEMU does while the host's disk is full.
func (m *Manager) nudge(ctx context.Context, inst *instance) {
	ctx, cancel := context.WithTimeout(ctx, sampleEvery)
	defer cancel()
	id := inst.current().ID
	if unlock, err := m.locks.lock(ctx, id); err == nil {
		defer unlock()
		if m.instance(id) == inst {
			_ = inst.guest.Continue(ctx) // a guest that has ended is noticed by itself
		}
	}
}

// Metrics returns a sandbox's samples since this daemon has run its guest, oldest first. A paused one has none.
func (m *Manager) Metrics(ctx context.Context, project, id string) ([]Sample, error) {
	row, err := m.Get(ctx, project, id)
	if err != nil {
		return nil, err
	}
	inst := m.instance(id)
	if inst == nil && row.Held() && row.Owner != m.HostID {
		return nil, ErrElsewhere
	} else if inst == nil {
		return nil, nil
	}
	if len(inst.samples.all()) == 0 {
		inst.sample(ctx)
	}
	return inst.samples.all(), nil
}
