package git

import (
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source"
)

// ErrUnknownRevision says that an expression names no commit.
var ErrUnknownRevision = errors.New("no such branch, tag or commit")

var errNotEnclosed = errors.New("is not inside a Git repository")

var (
	expressionPattern = regexp.MustCompile(`^([^~^:{}]+)((?:[~^][0-9]{0,6})*)(?:\^\{(?:commit)?\})?$`)
	stepPattern       = regexp.MustCompile(`[~^][0-9]*`)
	shortHashPattern  = regexp.MustCompile(`^[0-9a-f]{4,40}$`)
)

// At returns a source that holds the folder from.Dir as it is at one revision of the repository
// around it. The expression is a ref or a hash, short or full, followed by any of git's ~N and ^N.
func At(from config.Source, expression string) (source.Source, error) {
	root, inside, err := enclosing(from.Dir)
	if err != nil {
		return nil, err
	}
	repo, err := openLocal(root)
	if err != nil {
		return nil, fmt.Errorf("git %s: %w", root, err)
	}
	defer repo.close()
	hash, err := repo.resolve(expression)
	if err != nil {
		return nil, fmt.Errorf("git %s: %q: %w", root, expression, err)
	}
	return newSource(config.Source{Git: &config.Git{URL: root, Commit: hash.String()}, Paths: from.Paths, Exclude: from.Exclude}, inside)
}

// Root returns the root of the repository around a folder, or nothing if there is none.
func Root(folder string) string {
	root, _, _ := enclosing(folder)
	return root
}

// enclosing returns the root of the repository around folder, and the way from there to folder.
func enclosing(folder string) (root, inside string, err error) {
	if folder, err = filepath.Abs(folder); err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err != nil {
		return "", "", err
	}
	for root = folder; ; root = filepath.Dir(root) {
		if _, err := gitFolder(root); err == nil {
			inside, err = filepath.Rel(root, folder)
			return root, filepath.ToSlash(inside), err
		}
		if root == filepath.Dir(root) {
			return "", "", fmt.Errorf("%s %w", folder, errNotEnclosed)
		}
	}
}

// resolve stands in for go-git's ResolveRevision, which ignores the parts of an expression that it
// does not know, prefers a hash to a branch of the same name, and picks any of two ambiguous hashes.
func (l *local) resolve(expression string) (plumbing.Hash, error) {
	parts := expressionPattern.FindStringSubmatch(expression)
	if parts == nil {
		return plumbing.ZeroHash, fmt.Errorf("%w: only ~ and ^ may follow a name; `git rev-parse` turns the rest into a hash", ErrUnknownRevision)
	}
	hash, err := l.lookUp(parts[1])
	if err != nil {
		return hash, err
	}
	for _, step := range stepPattern.FindAllString(parts[2], -1) {
		count, err := strconv.Atoi(step[1:])
		if err != nil {
			count = 1
		}
		generations, parent := count, 1
		if step[0] == '^' {
			generations, parent = min(count, 1), count
		}
		for range generations {
			if hash, err = l.parent(hash, parent); err != nil {
				return hash, err
			}
		}
	}
	return hash, nil
}

func (l *local) parent(hash plumbing.Hash, number int) (plumbing.Hash, error) {
	commit, err := readCommit(l, hash)
	if err != nil {
		return hash, err
	}
	if number > len(commit.ParentHashes) {
		return hash, fmt.Errorf("%w: %.12s has no parent %d", ErrUnknownRevision, hash, number)
	}
	parent := commit.ParentHashes[number-1]
	if _, err := l.get(parent); err != nil {
		return hash, fmt.Errorf("the parent of %.12s is not in this shallow clone: run `git fetch --unshallow`", hash)
	}
	return parent, nil
}

func (l *local) lookUp(name string) (plumbing.Hash, error) {
	if name == "@" {
		name = "HEAD"
	}
	for _, rule := range plumbing.RefRevParseRules {
		full := plumbing.ReferenceName(fmt.Sprintf(rule, name))
		if !strings.HasSuffix(full.String(), "HEAD") && full.Validate() != nil {
			continue
		}
		if t, err := l.ref(full); err == nil && !t.commit.IsZero() {
			return t.commit, nil
		}
	}
	return l.expand(strings.ToLower(name))
}

// expand returns the one commit whose hash, or whose tag's hash, begins so.
func (l *local) expand(short string) (plumbing.Hash, error) {
	if !shortHashPattern.MatchString(short) {
		return plumbing.ZeroHash, ErrUnknownRevision
	}
	candidates := []plumbing.Hash{plumbing.NewHash(short)}
	if !plumbing.IsHash(short) {
		prefix, err := hex.DecodeString(short[:len(short)&^1])
		if err == nil {
			candidates, err = l.storage.HashesWithPrefix(prefix)
		}
		if err != nil {
			return plumbing.ZeroHash, err
		}
	}
	var found plumbing.Hash
	for _, candidate := range candidates {
		hash, err := peel(l, candidate)
		if err != nil || !strings.HasPrefix(candidate.String(), short) {
			continue
		}
		if _, err := readCommit(l, hash); err != nil {
			continue
		}
		if !found.IsZero() && found != hash {
			return found, errors.New("more than one commit begins so: type more of the hash")
		}
		found = hash
	}
	if found.IsZero() {
		return found, ErrUnknownRevision
	}
	return found, nil
}
