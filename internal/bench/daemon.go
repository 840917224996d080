package main

import (
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"

	"github.com/grantd/grantd/internal/testenv"
)

// daemon is grantd run, with the default intervals, a webhook and the status page.
type daemon struct {
	*site
	process      *testenv.Process
	pid          int
	listen, page string
}

func (s *site) startDaemon() *daemon {
	d := &daemon{site: s, listen: testenv.FreeAddress(s), page: testenv.FreeAddress(s)}
	s.settings = fmt.Sprintf("http: {listen: %q, statusPage: %q, webhookSecretFile: ../password}\n", d.listen, d.page)
	cmd := s.grantd("run")
	s.stage.hold(before, s, "run")
	syscall.Sync()
	d.process = testenv.Spawn(s, cmd)
	d.pid = cmd.Process.Pid
	must(d.process.Await(s.ctx, func() error { return testenv.Listening(s.ctx, d.page) }))
	return d
}

// sweep makes the daemon sweep, and waits until it has nothing left to do.
func (d *daemon) sweep() { d.run("sync", "--timeout=1h") }

func (d *daemon) stop() { must(d.process.Stop(syscall.SIGTERM)) }

func (d *daemon) request(method, url string, want int) string {
	request := got(http.NewRequestWithContext(d.ctx, method, url, nil))
	request.Header.Set("Authorization", "Bearer "+d.server.Password)
	response, err := http.DefaultClient.Do(request)
	must(err)
	defer response.Body.Close()
	if response.StatusCode != want {
		failf("%s %s: %s", method, url, response.Status)
	}
	return string(got(io.ReadAll(response.Body)))
}

// timeFromPoll makes the daemon poll, and returns the time until something holds.
func (d *daemon) timeFromPoll(holds func() bool) sample {
	start := time.Now()
	d.request(http.MethodPost, "http://"+d.listen+"/webhook", http.StatusAccepted)
	d.await(holds)
	return sample{took: time.Since(start), peak: peakMiB(d.pid)}
}

// await looks often, as its lateness is part of a figure.
func (d *daemon) await(holds func() bool) {
	const limit = 10 * time.Minute
	for deadline := time.After(limit); !holds(); {
		select {
		case <-time.After(2 * time.Millisecond):
		case <-d.process.Ended():
			must(d.process.Await(d.ctx, func() error { return io.EOF })) // for the end of its log
		case <-deadline:
			failf("the daemon has not done it in %s", limit)
		}
	}
}

func commitToCredential(st *stage) {
	script := st.yardstick()
	d := st.applied().startDaemon()
	d.sweep()
	var runs series
	for range st.rounds() {
		name := d.add(1)
		syscall.Sync()
		runs.add(d.timeFromPoll(func() bool {
			l, err := d.delivered(name, owner)
			if err != nil {
				return false
			}
			db := got(d.openSQL(l))
			defer db.Close()
			must(db.PingContext(d.ctx))
			return true
		}))
		d.sweep()
	}
	d.stop()
	d.checkLogins()
	st.report(row{series: runs, against: script, targets: []target{ratio(usualSize, 0.01), under(largeSize, 1), lean()}})
}

// idleDaemon watches for less than the time between sweeps, so it adds the cost of one, spread over that time.
func idleDaemon(st *stage) {
	const sweepInterval = 5 * time.Minute
	d := st.applied().startDaemon()
	d.sweep()
	var cpu, memory series
	for range st.rounds() {
		atStart := cpuTime(d.pid)
		d.sweep()
		swept := cpuTime(d.pid)
		select {
		case <-time.After(st.idle):
		case <-st.ctx.Done():
		}
		share := (swept-atStart).Seconds()/sweepInterval.Seconds() + (cpuTime(d.pid)-swept).Seconds()/st.idle.Seconds()
		cpu.values, memory.values = append(cpu.values, 100*share), append(memory.values, residentMiB(d.pid))
	}
	memory.peak = peakMiB(d.pid)
	d.stop()
	st.report(row{name: "CPU", series: cpu, unit: ofACore, targets: []target{under(usualSize, 1)}, note: "with a sweep every 5 minutes"})
	st.report(row{name: "memory", series: memory, unit: mebibytes, targets: []target{under(usualSize, 80)}, note: st.idle.String() + " after a sweep"})
}
