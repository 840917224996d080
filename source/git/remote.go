package git

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/grantd/grantd/source/internal/network"
)

// allowAnyHash is the capability of servers that send any commit that is asked for, as GitHub does.
const allowAnyHash = capability.AllowReachableSHA1InWant

// session is one conversation with git-upload-pack: the refs, then at most one pack.
type session interface {
	refs(ctx context.Context) (*packp.AdvRefs, error)
	pack(ctx context.Context, request *packp.UploadPackRequest) (io.ReadCloser, error)
	close()
}

// remote is a repository on a server.
type remote struct {
	session
	advertised *packp.AdvRefs
}

func openRemote(ctx context.Context, addr *address, dialer network.Dialer) (repository, error) {
	var s session
	var err error
	if addr.endpoint.Protocol == "ssh" {
		s, err = dialSSH(ctx, addr, dialer)
	} else {
		s, err = dialHTTP(addr, dialer)
	}
	if err != nil {
		return nil, err
	}
	advertised, err := s.refs(ctx)
	if err == nil && slices.Contains(advertised.Capabilities.Get(capability.ObjectFormat), "sha256") {
		err = errSHA256
	}
	if err != nil {
		s.close()
		return nil, explainRefs(err)
	}
	return &remote{s, advertised}, nil
}

func explainRefs(err error) error {
	if errors.Is(err, transport.ErrEmptyRemoteRepository) || errors.Is(err, packp.ErrEmptyAdvRefs) {
		return errors.New("the repository is empty: push the first commit")
	}
	// go-git reads 40 digits of the first hash, and is surprised by the rest.
	if unexpected, ok := errors.AsType[*packp.ErrUnexpectedData](err); ok && strings.Contains(string(unexpected.Data), "object-format=sha256") {
		return errSHA256
	}
	return err
}

func (r *remote) ref(name plumbing.ReferenceName) (tip, error) {
	hash, ok := r.advertised.References[name.String()]
	if name == plumbing.HEAD && r.advertised.Head != nil {
		hash, ok = *r.advertised.Head, true
	}
	if !ok {
		return tip{}, plumbing.ErrReferenceNotFound
	}
	t := tip{ref: name, object: hash, commit: hash}
	if commit, ok := r.advertised.Peeled[name.String()]; ok {
		t.commit = commit
	}
	return t, nil
}

func (r *remote) tags() ([]string, error) {
	var tags []string
	for name := range r.advertised.References {
		if tag, ok := strings.CutPrefix(name, "refs/tags/"); ok {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}

func (r *remote) objects(ctx context.Context, t tip) (objects, error) {
	request, err := r.request(t)
	if err != nil {
		return nil, err
	}
	response, err := r.pack(ctx, request)
	if err != nil {
		return nil, err
	}
	defer response.Close()
	var stream io.Reader = response
	if request.Capabilities.Supports(capability.Sideband64k) {
		stream = sideband.NewDemuxer(sideband.Sideband64k, response)
	} else if request.Capabilities.Supports(capability.Sideband) {
		stream = sideband.NewDemuxer(sideband.Sideband, response)
	}
	return readPack(ctx, stream, request.Depth.IsZero())
}

// request asks for the tip alone. A server that sends only what its refs name is asked for the
// history of its branches and tags, if the tip is none of those.
func (r *remote) request(t tip) (*packp.UploadPackRequest, error) {
	offered := r.advertised.Capabilities
	request := packp.NewUploadPackRequestFromCapabilities(offered)
	request.Capabilities.Delete(capability.ThinPack)
	var asked []capability.Capability
	if offered.Supports(capability.NoProgress) {
		asked = append(asked, capability.NoProgress)
	}
	// Azure DevOps insists on multi_ack, which go-git strikes from the offer. no-done implies it,
	// and it changes nothing for a client that has no commits to tell of.
	if offered.Supports(capability.NoDone) {
		asked = append(asked, capability.MultiACKDetailed)
	}
	want, ok := r.wantFor(t)
	if !ok {
		request.Wants = r.branchesAndTags()
	} else if request.Wants = []plumbing.Hash{want}; offered.Supports(capability.Shallow) {
		request.Depth = packp.DepthCommits(1)
		asked = append(asked, capability.Shallow)
	}
	for _, c := range asked {
		if err := request.Capabilities.Set(c); err != nil {
			return nil, err
		}
	}
	return request, nil
}

func (r *remote) wantFor(t tip) (plumbing.Hash, bool) {
	if t.ref != "" || r.advertised.Capabilities.Supports(allowAnyHash) {
		return t.object, true
	}
	for name, hash := range r.advertised.References {
		if hash == t.commit || r.advertised.Peeled[name] == t.commit {
			return hash, true
		}
	}
	return plumbing.ZeroHash, false
}

func (r *remote) branchesAndTags() []plumbing.Hash {
	hashes := map[plumbing.Hash]bool{}
	for name, hash := range r.advertised.References {
		if ref := plumbing.ReferenceName(name); ref.IsBranch() || ref.IsTag() {
			hashes[hash] = true
		}
	}
	return slices.Collect(maps.Keys(hashes))
}
