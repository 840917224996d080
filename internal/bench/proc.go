package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// procField returns the value of a "key: value" line of a file in /proc, or "" if there is none.
func procField(file, key string) string {
	data, _ := os.ReadFile("/proc/" + file) // a process that has ended has no file
	for line := range strings.Lines(string(data)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// procMiB is procField for an amount of memory.
func procMiB(file, key string) float64 {
	kiB, _ := strconv.ParseFloat(strings.TrimSuffix(procField(file, key), " kB"), 64) // none is 0
	return kiB / 1024
}

func residentMiB(pid int) float64 { return procMiB(fmt.Sprint(pid, "/status"), "VmRSS") }

func peakMiB(pid int) float64 { return procMiB(fmt.Sprint(pid, "/status"), "VmHWM") }

// cpuTime returns what a running process has used so far.
func cpuTime(pid int) time.Duration {
	const tick, utime, stime = 10 * time.Millisecond, 11, 12 // counted from the field after the name
	stat := string(got(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	return tick * time.Duration(got(strconv.Atoi(fields[utime]))+got(strconv.Atoi(fields[stime])))
}

func machine() string {
	load, _, _ := strings.Cut(string(got(os.ReadFile("/proc/loadavg"))), " ")
	model := procField("cpuinfo", "model name")
	return fmt.Sprintf("%d cores of %s, %.0f GiB, with a load of %s at the start",
		runtime.NumCPU(), strings.TrimSpace(model+" "+runtime.GOARCH), procMiB("meminfo", "MemTotal")/1024, load)
}

// measure runs a command, and returns its time and peak memory.
func measure(cmd *exec.Cmd) (sample, error) {
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return sample{}, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	var peak float64
	for {
		select {
		case <-ticker.C:
			peak = max(peak, peakMiB(cmd.Process.Pid))
		case err := <-ended:
			took := time.Since(start)
			// The kernel's exact figure starts from the parent's peak, so it tells only of a higher one.
			if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok && float64(usage.Maxrss)/1024 > peakMiB(os.Getpid()) {
				peak = float64(usage.Maxrss) / 1024
			}
			return sample{start, took, peak}, err
		}
	}
}
