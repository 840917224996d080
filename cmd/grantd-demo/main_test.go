package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
)

// isolate leaves the demo no program to run, and returns the folder for its scratch files.
func isolate(t *testing.T) string {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	t.Setenv("PATH", "")
	return scratch
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestDemoShowsIsolationAndRepairAndCleansUp(t *testing.T) {
	scratch := isolate(t)
	var out strings.Builder
	if err := run(t.Context(), &out, false); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	story := regexp.MustCompile(`(?s)` + strings.Join([]string{
		`create login "acme_app"`,
		`acme_app +put /acme/greeting hello +OK`,
		`acme_app +get /globex/plans +permission denied`,
		`acme_app +get /globex/plans +"secret"`,
		`revoke read on prefix "/globex/"`,
		`acme_app +get /globex/plans +permission denied`,
	}, ".*"))
	if !story.MatchString(out.String()) || strings.Contains(out.String(), "g7_") {
		t.Errorf("the demo told another story, or showed a password:\n%s", &out)
	}
	wantEmpty(t, scratch)
}

func TestKeptDemoAppliesOnesOwnCommitsUntilInterrupted(t *testing.T) {
	scratch := isolate(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	shown, out := io.Pipe()
	defer shown.Close()
	result := make(chan error, 1)
	go func() {
		err := run(ctx, out, true)
		out.CloseWithError(err)
		result <- err
	}()
	lines := bufio.NewScanner(shown)
	await := func(words string) string {
		t.Helper()
		for lines.Scan() {
			if _, rest, found := strings.Cut(lines.Text(), words); found {
				return rest
			}
		}
		t.Fatalf("the demo ended without saying %q: %v", words, lines.Err())
		return ""
	}

	repo := &repository{path: strings.Trim(await(indent+"cd "), `"`)}
	await("Ctrl-C")
	opened, err := git.PlainOpen(repo.path)
	if err == nil {
		repo.tree, err = opened.Worktree()
	}
	if err != nil {
		t.Fatal(err)
	}
	commit := func(f file) {
		t.Helper()
		if _, err := repo.commit("Declare a tenant", f); err != nil {
			t.Fatal(err)
		}
	}

	initech := declaration("initech")
	commit(file{initech.name, strings.Replace(initech.content, "readwrite", "readwirte", 1)})
	await(`"readwirte" is not one of`)
	commit(initech)
	await("deliver the credential")
	if _, err := os.Stat(filepath.Join(repo.path, "../credentials/initech/app.env")); err != nil {
		t.Error(err)
	}

	interrupt()
	if _, err := io.Copy(io.Discard, shown); err != nil || <-result != nil {
		t.Errorf("the demo ended with %v", err)
	}
	wantEmpty(t, scratch)
}
