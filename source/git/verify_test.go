package git

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/source"
	st "github.com/grantd/grantd/source/internal/sourcetest"
)

// signer is a key that git signs with.
type signer struct{ format, id, public string }

func (r *repo) sshSigner() signer {
	key := r.sshKey("ed25519", "")
	return signer{"ssh", key, st.Text(r.t, key+".pub")}
}

func (r *repo) pgpSigners(names ...string) []signer {
	t := r.t
	home, err := os.MkdirTemp("", "gpg") // t.TempDir is too long for the agent's socket
	st.Must(t, err)
	r.env = append(r.env, "GNUPGHOME="+home)
	stop := exec.Command(testenv.Tool(t, "gpgconf"), "--homedir", home, "--kill", "gpg-agent") //nolint:noctx // it runs after the test's context ends
	t.Cleanup(func() {
		st.Output(t, stop)
		st.Must(t, os.RemoveAll(home))
	})
	var signers []signer
	for _, name := range names {
		id := name + "@example.com"
		st.Output(t, r.command("gpg", "--batch", "--passphrase", "", "--quick-generate-key", id, "ed25519", "sign"))
		signers = append(signers, signer{"openpgp", id, st.Output(t, r.command("gpg", "--export", "--armor", id)) + "\n"})
	}
	return signers
}

func (r *repo) signAs(s signer) {
	r.git("config", "gpg.format", s.format)
	r.git("config", "user.signingkey", s.id)
}

func eachKind(t *testing.T, test func(t *testing.T, r *repo, cfg config.Git, ours, other signer)) {
	t.Helper()
	t.Run("ssh", func(t *testing.T) {
		t.Parallel()
		r := newRepo(t)
		test(t, r, config.Git{URL: r.dir}, r.sshSigner(), r.sshSigner())
	})
	t.Run("pgp", func(t *testing.T) {
		t.Parallel()
		r := newRepo(t)
		signers := r.pgpSigners("release", "other")
		test(t, r, serveHTTP(r, nil).config, signers[0], signers[1])
	})
}

func TestOnlyCommitsThatAListedKeySignedAreTaken(t *testing.T) {
	eachKind(t, func(t *testing.T, r *repo, cfg config.Git, ours, other signer) {
		keys := st.File(t, ours.public)
		s := open(t, cfg, keys)
		r.commit(st.Files{"a.yaml": "1"})
		st.Refuses(t, s, source.Known{}, "it is not signed")
		// Being known, from before verify was turned on, is no excuse.
		st.Refuses(t, s, st.Known(st.Fetch(t, open(t, cfg))), "it is not signed")

		r.signAs(ours)
		r.commit(st.Files{"a.yaml": "2"}, "-S")
		good := st.Holds(t, s, st.Files{"a.yaml": "2"})
		st.Unchanged(t, s, good)
		st.Unchanged(t, open(t, cfg, keys), good)

		forge := r.command("git", "hash-object", "-t", "commit", "-w", "--stdin")
		forge.Stdin = strings.NewReader(strings.Replace(r.git("cat-file", "commit", "HEAD"), r.git("rev-parse", "HEAD^{tree}"), r.git("rev-parse", "HEAD~^{tree}"), 1) + "\n")
		r.git("reset", "--hard", st.Output(t, forge))
		st.Refuses(t, s, st.Known(good), "has a bad signature")

		r.signAs(other)
		r.commit(st.Files{"a.yaml": "3"}, "-S")
		st.Refuses(t, s, source.Known{}, "unknown")
		st.Must(t, os.WriteFile(keys, []byte("\ufeff"+strings.ReplaceAll(ours.public+other.public, "\n", "\r\n")), 0o600))
		latest := st.Holds(t, s, st.Files{"a.yaml": "3"})
		st.Must(t, os.WriteFile(keys, []byte(ours.public), 0o600))
		st.Refuses(t, s, st.Known(latest), "unknown")
	})
}

func TestSignedTagVouchesForItsOwnCommitUnderItsOwnName(t *testing.T) {
	eachKind(t, func(t *testing.T, r *repo, cfg config.Git, ours, other signer) {
		cfg.Semver = "*"
		keys := st.File(t, ours.public)
		s := open(t, cfg, keys)
		r.commit(st.Files{"a.yaml": "1"})
		r.signAs(ours)
		r.git("tag", "-s", "-m", "Release", "v1.0.0")
		st.Unchanged(t, s, st.Holds(t, s, st.Files{"a.yaml": "1"}))

		unsigned := plumbing.NewHash(r.commit(st.Files{"a.yaml": "2"}))
		r.git("tag", "-a", "-m", "Release", "v1.1.0")
		st.Refuses(t, s, source.Known{}, "the tag v1.1.0 is not signed")
		r.signAs(other)
		r.git("tag", "-s", "-m", "Release", "v1.2.0")
		st.Refuses(t, s, source.Known{}, "the tag v1.2.0 is signed by")
		r.git("update-ref", "refs/tags/v9.0.0", "refs/tags/v1.0.0")
		st.Refuses(t, s, source.Known{}, `was signed under the name "v1.0.0"`)

		// A server may list any commit beside a tag.
		store, err := openLocal(r.dir)
		st.Must(t, err)
		defer store.close()
		ring, err := readKeys([]string{keys})
		st.Must(t, err)
		commit, err := readCommit(store, unsigned)
		st.Must(t, err)
		lie := tip{ref: "refs/tags/v1.0.0", object: plumbing.NewHash(r.git("rev-parse", "v1.0.0")), commit: unsigned}
		st.Says(t, ring.verify(store, lie, commit), "was signed for another commit")
	})
}

func TestExpiredPGPKeyIsRefused(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	key := r.pgpSigners("release")[0]
	r.signAs(key)
	r.commit(st.Files{"a.yaml": "a"}, "-S")
	st.Fetch(t, open(t, config.Git{URL: r.dir}, st.File(t, key.public)))
	_, fingerprint, _ := strings.Cut(st.Output(t, r.command("gpg", "--with-colons", "--list-keys")), "fpr:::::::::")
	st.Output(t, r.command("gpg", "--quick-set-expire", fingerprint[:40], "seconds=1"))
	binary := filepath.Join(t.TempDir(), "release.gpg")
	st.Output(t, r.command("gpg", "--output", binary, "--export"))
	testenv.Eventually(t, func() error {
		if _, err := open(t, config.Git{URL: r.dir}, binary).Fetch(t.Context(), source.Known{}); !source.IsRefused(err) || !strings.Contains(err.Error(), "key expired") {
			return fmt.Errorf("got %w, want a refusal for an expired key", err)
		}
		return nil
	})
}

func TestKeyFilesAreTakenAsPeopleKeepThem(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	ours := r.sshSigner()
	r.signAs(ours)
	r.commit(st.Files{"a.yaml": "a"}, "-S")
	with := func(keys string) source.Source { return open(t, config.Git{URL: r.dir}, st.File(t, keys)) }
	for _, prefix := range []string{"# release keys\n\n", "ci@example.com ", `ci@example.com,ops@example.com namespaces="git" `} {
		st.Fetch(t, with(prefix+ours.public))
	}
	st.Fails(t, with(`ci@example.com valid-before="20200101" `+ours.public), "line 1")
	st.Fails(t, with("cert-authority "+ours.public), "line 1")
	st.Fails(t, with(st.Text(t, ours.id)), "holds a private key")
	st.Fails(t, with(""), "holds no public key")
}
