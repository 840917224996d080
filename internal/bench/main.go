// Command bench times the grantd binary on real servers, beside the plain script that would do the
// same job, and prints a Markdown table. It runs on Linux, from the module's root: see make bench.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// fewestTenants is the least that makes every scenario what it says. Fewer removals are never held.
const fewestTenants = 5

// options are the flags.
type options struct {
	pattern *regexp.Regexp // nil picks the quick scenarios
	sizes   []int          // nil leaves each scenario its own
	large   bool
	repeat  int // 0 leaves each scenario its own
	binary  string
	idle    time.Duration
	keep    moment
	list    bool
}

func parseFlags(args []string) (o options) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Func("run", "run the scenarios that match this `regexp`; . is all (default: the quick ones)", func(s string) (err error) {
		o.pattern, err = regexp.Compile(s)
		return err
	})
	flags.Func("n", "tenant `counts`, as 10,1000 (default: each scenario's own)", func(s string) error {
		for field := range strings.SplitSeq(s, ",") {
			n, err := strconv.Atoi(field)
			if err != nil || n < fewestTenants {
				return fmt.Errorf("%q is not a number of at least %d", field, fewestTenants)
			}
			o.sizes = append(o.sizes, n)
		}
		return nil
	})
	flags.Func("keep", "stop `before` the first timed run of grantd, or after the first scenario, and leave its server and site up", func(s string) error {
		if o.keep = moment(s); o.keep != before && o.keep != after {
			return errors.New("want before or after")
		}
		return nil
	})
	flags.BoolVar(&o.large, "large", false, "also run at 10,000 tenants")
	flags.IntVar(&o.repeat, "repeat", 0, "runs behind each median (default: each scenario's own)")
	flags.StringVar(&o.binary, "binary", "", "the grantd `file` to time (default: what make build makes)")
	flags.DurationVar(&o.idle, "idle", 30*time.Second, "how long to watch the idle daemon")
	flags.BoolVar(&o.list, "list", false, "list the scenarios, and run none")
	_ = flags.Parse(args) // it exits on an error
	return o
}

func main() {
	o := parseFlags(os.Args[1:])
	if o.list {
		listScenarios(os.Stdout)
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run fails if a scenario could not be carried out. A missed target is only reported.
func run(ctx context.Context, o options) (err error) {
	picked := o.pick()
	if len(picked) == 0 {
		return errors.New("no scenario matches -run; see -list")
	}
	if o.binary, err = o.build(ctx); err != nil {
		return err
	}
	var sizes []int
	for _, s := range picked {
		sizes = append(sizes, o.sizesOf(s)...)
	}
	slices.Sort(sizes)

	fmt.Printf("`%s` on %s.\n\n", commandLine(os.Args[1:]), machine())
	results := newTable(os.Stdout)
	for _, n := range slices.Compact(sizes) {
		st := &stage{ctx: ctx, options: o, n: n, table: results}
		for _, s := range picked {
			if ctx.Err() == nil && slices.Contains(o.sizesOf(s), n) {
				st.play(s)
			}
		}
		st.close()
	}
	if ctx.Err() != nil && o.keep == "" {
		return errors.New("interrupted")
	}
	return results.finish()
}

func (o options) pick() []scenario {
	return slices.DeleteFunc(scenarios(), func(s scenario) bool {
		if o.pattern == nil {
			return !s.quick
		}
		return !o.pattern.MatchString(s.name)
	})
}

func (o options) sizesOf(s scenario) []int {
	sizes := s.sizes
	if o.sizes != nil {
		sizes = o.sizes
	}
	if o.large && s.large {
		return append(slices.Clone(sizes), largeSize)
	}
	return sizes
}

// build returns the binary's absolute path.
func (o options) build(ctx context.Context) (string, error) {
	if o.binary != "" {
		return filepath.Abs(o.binary)
	}
	cmd := exec.CommandContext(ctx, "make", "build")
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("make build: %w", err)
	}
	return filepath.Abs("bin/grantd")
}

// commandLine returns how to make this run again.
func commandLine(args []string) string {
	if len(args) == 0 {
		return "make bench"
	}
	quoted := slices.Clone(args)
	for i, arg := range args {
		if regexp.QuoteMeta(arg) != arg {
			quoted[i] = "'" + arg + "'"
		}
	}
	return "go run ./internal/bench " + strings.Join(quoted, " ")
}
