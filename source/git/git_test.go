package git

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source"
	st "github.com/grantd/grantd/source/internal/sourcetest"
)

func TestScope(t *testing.T) {
	t.Parallel()
	st.Scope(t, func(t *testing.T, folder string, cfg config.Source) source.Source {
		t.Helper()
		initRepo(t, folder).commit(nil)
		cfg.Git = &config.Git{URL: folder}
		s, err := New(cfg)
		st.Must(t, err)
		return s
	})
}

func TestFollowsCommitsAndForcePushesReadingOnlyWhatChanged(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *repo, cfg config.Git) {
		s := open(t, cfg)
		st.Fails(t, s, "the first commit")
		files := st.Files{"a.yaml": "a", "t/b.yaml": "b"}
		id := r.commit(files)
		first := st.Holds(t, s, files)
		if first.ID != id || first.Author != author || fmt.Sprint(first.Time.Unix()) != r.git("log", "--format=%ct") {
			t.Fatalf("got %s by %s at %s", first.ID, first.Author, first.Time)
		}
		st.Unchanged(t, s, first)

		id = r.commit(st.Files{"t/b.yaml": "c"})
		st.Write(t, r.dir, st.Files{"t/b.yaml": "not committed"})
		second, err := s.Fetch(t.Context(), st.Known(first))
		st.Must(t, err)
		if second.ID != id || second.Files[0].Data != nil || string(second.Files[1].Data) != "c" {
			t.Fatalf("got %s with %q", second.ID, second.Files)
		}

		r.git("reset", "--hard", first.ID)
		r.git("gc", "--prune=now")
		back, err := s.Fetch(t.Context(), st.Known(second))
		st.Must(t, err)
		if back.ID != first.ID || string(back.Files[1].Data) != "b" {
			t.Fatalf("got %s with %q", back.ID, back.Files)
		}
	})
}

func TestBranchTagRangeAndCommitEachPickTheirRevision(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *repo, cfg config.Git) {
		ids := r.importCommits(st.Files{"a.yaml": "0"}, st.Files{"a.yaml": "1"}, st.Files{"a.yaml": "2"}, st.Files{"a.yaml": "3"}, st.Files{"a.yaml": "4"})
		r.git("tag", "v1.9.0", ids[1])
		r.git("tag", "-a", "-m", "Release", "v1.10.0", ids[2])
		r.git("tag", "-a", "-m", "Release", "v2.0.0", ids[4])
		r.git("branch", "env/prod", ids[3])
		with := func(c config.Git) source.Source {
			cfg.Branch, cfg.Tag, cfg.Semver, cfg.Commit = c.Branch, c.Tag, c.Semver, c.Commit
			return open(t, cfg)
		}
		for c, want := range map[config.Git]int{
			{Branch: "env/prod"}: 3, {Tag: "v1.9.0"}: 1, {Tag: "v1.10.0"}: 2, {Semver: "1.x"}: 2, {Commit: ids[0]}: 0, {Commit: strings.ToUpper(ids[2])}: 2,
		} {
			s := with(c)
			revision := st.Holds(t, s, st.Files{"a.yaml": fmt.Sprint(want)})
			if revision.ID != ids[want] {
				t.Errorf("%+v: got %s, want %s", c, revision.ID, ids[want])
			}
			st.Unchanged(t, s, revision)
		}
		st.Fails(t, with(config.Git{Branch: "master"}), `there is no branch "master"`)
		st.Fails(t, with(config.Git{Semver: "3.x"}), `none of the 3 tags is in the semver range "3.x"`)
		st.Fails(t, with(config.Git{Commit: strings.Repeat("1", 40)}), "no such commit")
		r.git("config", "uploadpack.allowReachableSHA1InWant", "true")
		st.Holds(t, with(config.Git{Commit: ids[0]}), st.Files{"a.yaml": "0"})
	})
}

func TestSHA256RepositoryIsNamedAsSuch(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *repo, cfg config.Git) {
		r.commit(st.Files{"a.yaml": "a"})
		st.Fails(t, open(t, cfg), "names its objects by SHA-256")
	}, "--object-format=sha256")
}

func TestLocalRepositoryOfEveryLayoutIsRead(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	files := st.Files{"a.yaml": "a", "big.yaml": strings.Repeat("# padding\n", 20_000)}
	r.commit(files)
	r.git("gc")
	files["big.yaml"] += "# more\n"
	r.commit(files)
	base := t.TempDir()
	r.git("clone", "--bare", "--no-local", ".", base+"/bare.git")
	r.git("clone", "--shared", ".", base+"/shared")
	r.git("clone", "--sparse", "--depth=1", "file://"+r.dir, base+"/sparse")
	r.git("worktree", "add", base+"/linked")
	st.Write(t, base, st.Files{"alias": "-> " + r.dir})
	for _, url := range []string{r.dir + "/.git", "file://" + r.dir, base + "/bare.git", base + "/shared", base + "/sparse", base + "/linked", base + "/alias"} {
		t.Log(url)
		st.Holds(t, open(t, config.Git{URL: url}), files)
	}
	st.Fails(t, open(t, config.Git{URL: base}), "no Git repository is there")
}

func TestSubmoduleInPlaceOfDeclarationsIsRefused(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	id := r.commit(st.Files{"prod/a.yaml": "a"})
	s := open(t, config.Git{URL: r.dir})
	known := st.Known(st.Fetch(t, s))
	r.git("rm", "-r", "prod")
	r.git("update-index", "--add", "--cacheinfo", "160000,"+id+",prod")
	r.git("commit", "-m", "Move tenants out")
	st.Refuses(t, s, known, "prod is a submodule")
}

func TestRevisionPastALimitIsRefusedOnceAndTheNextClearsIt(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	h := serveHTTP(r, nil)
	local, remote := open(t, config.Git{URL: r.dir}), open(t, h.config)
	grow := func(size int64, names ...string) {
		for _, name := range names {
			st.Must(t, os.Truncate(filepath.Join(st.Write(t, r.dir, st.Files{name: ""}), name), size))
		}
		r.commit(nil)
	}
	grow(source.MaxFileSize+1, "a.yaml")
	st.Refuses(t, local, source.Known{}, "a.yaml is 67108865 bytes, past the limit of 64 MiB")
	st.Must(t, os.Remove(filepath.Join(r.dir, "a.yaml")))

	// Copies of one blob are small on the wire. The earlier ones count although they are known.
	many := st.Files{}
	for i := range 256 {
		many[fmt.Sprintf("t/%03d.yaml", i)] = ""
	}
	st.Must(t, os.Truncate(filepath.Join(st.Write(t, r.dir, st.Files{"blob": ""}), "blob"), 1<<20))
	blob, known := r.git("hash-object", "-w", "blob"), source.Known{Hashes: map[string]string{}}
	index := []string{"update-index", "--add"}
	for name := range many {
		index, known.Hashes[name] = append(index, "--cacheinfo", "100644,"+blob+","+name), blob
	}
	grow(1, "z.yaml")
	r.git(index...)
	r.git("commit", "-m", "Add copies")
	for _, s := range []source.Source{local, remote, remote} {
		st.Refuses(t, s, known, "z.yaml takes the revision past the limit of 256 MiB")
	}
	if got := h.requests.Load(); got != 3 {
		t.Errorf("two polls made %d requests, want two for refs and one for the pack", got)
	}
	r.commit(st.Files{"z.yaml": "z"})
	st.Holds(t, remote, st.Files{"z.yaml": "z"})
}

func TestTenThousandTenantsLoad(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	files := st.Tenants(10_000)
	r.importCommits(files)
	st.Holds(t, open(t, config.Git{URL: r.dir}), files)
	st.Holds(t, open(t, serveHTTP(r, nil).config), files)
}

// It counts the whole heap, so it runs beside no other test.
func TestMemoryIsFlatOver500Commits(t *testing.T) {
	r := newRepo(t)
	commits := []st.Files{st.Tenants(10)}
	for i := range 500 {
		commits = append(commits, st.Files{"tenants/t00000.yaml": strings.Repeat(fmt.Sprintf("# %d\n", i), 2000)})
	}
	ids := r.importCommits(commits...)
	for _, cfg := range []config.Git{{URL: r.dir}, serveHTTP(r, nil).config} {
		s := open(t, cfg)
		var known source.Known
		follow := func(ids []string) (heap int64) {
			for _, id := range ids {
				st.Write(t, r.dir, st.Files{".git/refs/heads/main": id + "\n"})
				revision, err := s.Fetch(t.Context(), known)
				st.Must(t, err)
				known = st.Known(revision)
			}
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC() // the second empties the pools
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		before := follow(ids[:20])
		growth := follow(ids[20:]) - before
		runtime.KeepAlive(s)
		if t.Logf("%s: the heap grew by %d bytes", cfg.URL, growth); growth > 256<<10 {
			t.Error("which is more than 256 KiB")
		}
	}
}

func TestExpressionsResolveAsGitResolvesThem(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	first := r.commit(st.Files{"t/a.yaml": "1"})
	r.git("tag", "-a", "-m", "Release", "v1")
	r.git("checkout", "-b", "side")
	r.commit(st.Files{"t/b.yaml": "2"})
	r.git("checkout", "main")
	third := r.commit(st.Files{"t/a.yaml": "3"})
	r.git("merge", "side", "-m", "Merge")
	r.git("update-ref", "refs/remotes/origin/main", third)
	r.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
	r.git("branch", first[:4], third)
	r.git("branch", "config", first)
	inside := filepath.Join(r.dir, "t")
	for _, expression := range []string{
		"HEAD", "@", "HEAD~1", "HEAD~", "HEAD^2", "HEAD^^", "HEAD^0", "main^2~1", "side", "v1", "v1^{commit}", "origin/main", "origin", "refs/heads/side",
		"ORIG_HEAD", "config", first[:7], first[:4], third, r.git("rev-parse", "--short", "v1"),
	} {
		s, err := At(config.Source{Dir: Root(inside)}, expression)
		st.Must(t, err)
		if got, want := st.Fetch(t, s).ID, r.git("rev-parse", strings.TrimSuffix(expression, "^{commit}")+"^{commit}"); got != want {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
	for _, expression := range []string{"", "nope", "HEAD~9", "HEAD^3", "HEAD@{1}", "HEAD:t", "main..side", "../HEAD", "beef1234"} {
		_, err := At(config.Source{Dir: Root(inside)}, expression)
		st.Says(t, err, ErrUnknownRevision.Error())
	}
	shallow := t.TempDir()
	r.git("clone", "--depth=1", "file://"+r.dir, shallow)
	_, err := At(config.Source{Dir: shallow}, "HEAD~1")
	st.Says(t, err, "git fetch --unshallow")
}

func TestOriginIsDirtyUnlessTheFilesAreTheCommitted(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	id := r.commit(st.Files{"t/a.yaml": "a", "t/drafts/b.yaml": "b", "other.yaml": "o"})
	st.Write(t, r.dir, st.Files{"new/a.yaml": "a"})
	for _, c := range []struct{ folder, content, want string }{
		{r.dir + "/t", "a", id}, {r.dir + "/t", "edited", id + "-dirty"}, {r.dir + "/new", "a", id + "-dirty"}, {newRepo(t).dir, "a", ""}, {t.TempDir(), "a", ""},
	} {
		origin, err := Origin(t.Context(), config.Source{Dir: c.folder, Exclude: []string{"/drafts"}}, []source.File{{Path: "a.yaml", Data: []byte(c.content)}})
		st.Must(t, err)
		if origin.ID != c.want || (origin.Author == author) != (c.want != "") {
			t.Errorf("%+v: got %+v", c, origin)
		}
	}
}

func BenchmarkLocalRepositoryOf1000Files(b *testing.B) {
	r := newRepo(b)
	r.commit(st.Tenants(1000))
	cfg := config.Git{URL: r.dir}
	s := open(b, cfg)
	before := st.Known(st.Fetch(b, s))
	r.commit(st.Files{"tenants/new.yaml": "new"})
	for _, layout := range []string{"loose", "packed"} {
		b.Run(layout+"/first", func(b *testing.B) {
			for b.Loop() {
				st.Fetch(b, open(b, cfg))
			}
		})
		b.Run(layout+"/commit", func(b *testing.B) {
			for b.Loop() {
				_, err := s.Fetch(b.Context(), before)
				st.Must(b, err)
			}
		})
		r.git("gc")
	}
}
