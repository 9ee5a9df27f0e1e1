package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	clockTick      = 10 * time.Millisecond // the unit of times in /proc
	sampleInterval = 100 * time.Millisecond
	diskBlockBytes = 512 // the unit of Stat_t.Blocks
)

// members lists the group's processes and their descendants, parents first.
func (g *Group) members() ([]procfs.ProcStat, error) {
	trees, err := treesOf(g.started())
	return slices.Concat(trees...), err
}

// treesOf lists each child's process and then its descendants. The list of a child that has exited is empty.
func treesOf(children []child) ([][]procfs.ProcStat, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	trees := make([][]procfs.ProcStat, len(children))
	byParent := map[int][]procfs.ProcStat{}
	for _, p := range all {
		stat, err := p.Stat()
		if err != nil {
			continue // it has just exited
		}
		byParent[stat.PPID] = append(byParent[stat.PPID], stat)
		// The id of a child that has exited may be another's by now.
		if i := slices.IndexFunc(children, func(c child) bool { return c.command.Process.Pid == stat.PID && !c.hasExited() }); i >= 0 {
			trees[i] = []procfs.ProcStat{stat}
		}
	}
	for t := range trees {
		for i := 0; i < len(trees[t]); i++ {
			trees[t] = append(trees[t], byParent[trees[t][i].PID]...)
		}
	}
	return trees, nil
}

// running is false for a later process with the same id, and for a zombie whose
// threads have all ended, which may linger for ever where there is no init.
func running(was procfs.ProcStat) bool {
	p, err := procfs.NewProc(was.PID)
	if err != nil {
		return false
	}
	now, err := p.Stat()
	return err == nil && now.Starttime == was.Starttime && (now.State != "Z" || now.NumThreads > 1)
}

// CPUTime is the processor time of a group.
type CPUTime struct {
	Total    time.Duration
	Children time.Duration   // the part of Total used by descendants of the group's commands, even finished ones such as Redis's forks
	Nodes    []time.Duration // the part used by each command of StartNodes, with its descendants
}

// CPU returns the processor time used so far.
func (g *Group) CPU() (used CPUTime, err error) {
	children := g.started()
	trees, err := treesOf(children)
	for t, tree := range trees {
		var own, total time.Duration
		for i, m := range tree {
			spent := ownTime(m)
			if total += spent + time.Duration(m.CUTime+m.CSTime)*clockTick; i == 0 {
				own = spent
			}
		}
		used.Total, used.Children = used.Total+total, used.Children+total-own
		if children[t].isNode {
			used.Nodes = append(used.Nodes, total)
		}
	}
	return used, err
}

// Since returns what has been used since an earlier reading.
func (c CPUTime) Since(before CPUTime) CPUTime {
	used := CPUTime{Total: c.Total - before.Total, Children: c.Children - before.Children}
	for i := range min(len(c.Nodes), len(before.Nodes)) {
		used.Nodes = append(used.Nodes, c.Nodes[i]-before.Nodes[i])
	}
	return used
}

// ownTime reads a process's own clock, as clock_getcpuclockid(3) names it. The ticks of /proc are too coarse for a short run.
func ownTime(p procfs.ProcStat) time.Duration {
	const schedulerClock = 2
	var now unix.Timespec
	if unix.ClockGettime(int32(^p.PID<<3|schedulerClock), &now) != nil { // it has just exited
		return time.Duration(p.UTime+p.STime) * clockTick
	}
	return time.Duration(now.Nano())
}

// Written is the bytes that the group's first process has passed to write calls, on files and sockets alike.
func (g *Group) Written() (uint64, error) {
	members, err := g.members()
	if err != nil || len(members) == 0 {
		return 0, errors.Join(errors.New("the server is not running"), err)
	}
	p, err := procfs.NewProc(members[0].PID)
	if err != nil {
		return 0, err
	}
	counts, err := p.IO()
	return counts.WChar, err
}

// OwnCPU is the processor time that this process has used, without its children.
func OwnCPU() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}

// Memory sums proportional set sizes, so a page shared with a fork counts once.
func (g *Group) Memory() (uint64, error) {
	members, err := g.members()
	var total uint64
	for _, m := range members {
		p, err := procfs.NewProc(m.PID)
		if err != nil {
			continue // it has just exited
		}
		if maps, err := p.ProcSMapsRollup(); err == nil {
			total += maps.Pss
		}
	}
	return total, err
}

// PeakMemory samples Memory while work runs, and returns the highest reading.
func (g *Group) PeakMemory(work func()) (peak uint64, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for working := true; working; {
		select {
		case <-done:
			working = false
		case <-time.After(sampleInterval):
		}
		now, sampleErr := g.Memory()
		peak, err = max(peak, now), cmp.Or(err, sampleErr)
	}
	return peak, err
}

// Disk is the space allocated to the files under dir.
func Disk(dir string) (int64, error) {
	var total int64
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		total += stat.Blocks * diskBlockBytes
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil // the server has just deleted it
		}
		return err
	})
	return total, err
}
