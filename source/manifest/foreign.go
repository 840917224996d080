package manifest

import "github.com/grantd/grantd/source"

// WithoutForeign returns the files that a daemon needs, or none if nothing is declared. What belongs
// to something else may hold its secrets, and is left out. A file that could be a damaged declaration
// stays, but empty, so that a daemon which knew a tenant there holds its removal.
func WithoutForeign(sources []source.File) ([]source.File, error) {
	files, err := Read(nil, &source.Revision{Files: sources})
	if err != nil {
		return nil, err
	}
	var kept []source.File
	declares := false
	for i, file := range files {
		if file.Ours {
			kept, declares = append(kept, sources[i]), true
			continue
		}
		suspect, err := Read([]*File{{Path: file.Path, Ours: true}}, &source.Revision{Files: sources[i : i+1]})
		if err != nil {
			return nil, err
		}
		if suspect[0].Ours {
			kept = append(kept, source.File{Path: file.Path, Hash: source.Hash(nil)})
		}
	}
	if !declares {
		return nil, nil
	}
	return kept, nil
}
