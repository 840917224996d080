package main

import (
	"os"
	"path/filepath"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// repository is the scratch Git repository.
type repository struct {
	path string
	tree *git.Worktree
}

type file struct{ name, content string }

func newRepository(dir string) (*repository, error) {
	path := filepath.Join(dir, "tenants")
	repo, err := git.PlainInitWithOptions(path, &git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.Main}})
	if err != nil {
		return nil, err
	}
	r := &repository{path: path}
	if r.tree, err = repo.Worktree(); err != nil {
		return nil, err
	}
	_, err = r.commit("Start", file{"README.md", "Each YAML file here declares a tenant.\n"})
	return r, err
}

// commit returns the new commit's hash.
func (r *repository) commit(message string, files ...file) (string, error) {
	for _, f := range files {
		if err := os.WriteFile(filepath.Join(r.path, f.name), []byte(f.content), 0o600); err != nil {
			return "", err
		}
		if _, err := r.tree.Add(f.name); err != nil {
			return "", err
		}
	}
	author := &object.Signature{Name: "Platform Team", Email: "platform@example.com", When: time.Now()}
	hash, err := r.tree.Commit(message, &git.CommitOptions{Author: author})
	return hash.String(), err
}
