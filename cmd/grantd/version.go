package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/report"
)

// version is set by the linker in a packaged build.
var version string //nolint:gochecknoglobals // the linker can only set a variable

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionOf() build {
	b := build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok && b.Version == "" {
		b.Version = info.Main.Version
	}
	return b
}

// program tells this binary from any other, even one of the same version. It is empty if it cannot.
func program() string {
	info, err := os.Stat("/proc/self/exe") // unlike its path, this is not replaced by an upgrade
	if err != nil {
		return ""
	}
	return fmt.Sprint(versionOf().Version, " ", info.Size(), " ", info.ModTime().UnixNano())
}

func versionCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Show the version", Args: cobra.NoArgs}
	output := outputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return show(a, output, versionOf(), func(p *report.Printer, b build) {
			p.Linef(report.Plain, "grantd %s (%s, %s)", b.Version, b.Go, b.Platform)
		})
	}
	return cmd
}
