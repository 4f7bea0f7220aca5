// Package procfs parses the text that Linux and gVisor give in /proc and in cgroup files.
package procfs

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Stat is a process or a thread, as /proc/ID/stat has it.
type Stat struct {
	ID, Parent, Session int
	// State is one letter, such as R for running.
	State         string
	ResidentPages int64
}

// ParseStat reports false for text that is not whole, as is that of a process that has exited.
func ParseStat(text []byte) (Stat, bool) {
	// The name, in parentheses, can hold anything. These fields are counted from its end.
	const state, parent, session, resident = 0, 1, 3, 21
	id, _, _ := bytes.Cut(text, []byte(" "))
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= resident {
		return Stat{}, false
	}
	s := Stat{State: fields[state]}
	var errs [4]error
	s.ID, errs[0] = strconv.Atoi(string(id))
	s.Parent, errs[1] = strconv.Atoi(fields[parent])
	s.Session, errs[2] = strconv.Atoi(fields[session])
	s.ResidentPages, errs[3] = strconv.ParseInt(fields[resident], 10, 64)
	return s, errors.Join(errs[:]...) == nil
}

// Figure returns the number on the line that has that name, in bytes if it is given in kB, or 0 if there is no such line.
// It reads /proc/meminfo and a cgroup's counts of events.
func Figure(text, name string) (int64, error) {
	for line := range strings.Lines(text) {
		if !strings.Contains(line, name) { // gVisor's keeper asks several times a second
			continue
		}
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.TrimSuffix(fields[0], ":") != name {
			continue
		}
		shift := 0
		if fields[len(fields)-1] == "kB" {
			shift = 10
		}
		number, err := strconv.ParseUint(fields[1], 10, 63-shift)
		if err != nil {
			return 0, fmt.Errorf("parsing %s: %w", name, err)
		}
		return int64(number << shift), nil
	}
	return 0, nil
}

// Ticks returns the time that all processors were busy, and their time in all, from the first line of /proc/stat.
func Ticks(line string) (busy, total int64, err error) {
	const idle, iowait, steal = 3, 4, 7 // columns after the label
	columns := strings.Fields(strings.TrimPrefix(line, "cpu"))
	for i, column := range columns[:min(len(columns), steal+1)] {
		ticks, err := strconv.ParseUint(column, 10, 60) // so that the sum fits
		if err != nil {
			return 0, 0, fmt.Errorf("parsing /proc/stat: %w", err)
		}
		total += int64(ticks)
		if i != idle && i != iowait && i != steal {
			busy += int64(ticks)
		}
	}
	return busy, total, nil
}

// Controllers returns each cgroup v1 controller in /proc/ID/cgroup, with all those that share its mount.
func Controllers(text string) map[string][]string {
	mounts := map[string][]string{}
	for line := range strings.Lines(text) {
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 && fields[1] != "" {
			names := strings.Split(fields[1], ",")
			for _, name := range names {
				mounts[name] = names
			}
		}
	}
	return mounts
}
