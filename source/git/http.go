package git

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/grantd/grantd/source/internal/network"
)

// defaultUser goes with a token when no name is given. GitHub, GitLab and Gitea take any name with one.
const defaultUser = "git"

type httpSession struct {
	upload    transport.UploadPackSession
	transport *http.Transport
}

func dialHTTP(addr *address, dialer network.Dialer) (session, error) {
	password, err := addr.Password.Read()
	if err != nil {
		return nil, err
	}
	var auth transport.AuthMethod
	if user := cmp.Or(addr.Username, addr.user); user != "" || password != "" {
		auth = &githttp.BasicAuth{Username: cmp.Or(user, defaultUser), Password: password.Reveal()}
	}
	s := &httpSession{}
	if s.transport, err = dialer.Transport(addr.CAFile, addr.proxy); err != nil {
		return nil, err
	}
	endpoint := addr.endpoint // go-git writes redirects into it
	s.upload, err = githttp.NewClient(&http.Client{Transport: s.transport}).NewUploadPackSession(&endpoint, auth)
	return s, err
}

func (s *httpSession) refs(ctx context.Context) (*packp.AdvRefs, error) {
	refs, err := s.upload.AdvertisedReferencesContext(ctx)
	return refs, explainHTTP(err)
}

func (s *httpSession) pack(ctx context.Context, request *packp.UploadPackRequest) (io.ReadCloser, error) {
	response, err := s.upload.UploadPack(ctx, request)
	if err != nil {
		return nil, explainHTTP(err)
	}
	return response, nil
}

func (s *httpSession) close() { s.transport.CloseIdleConnections() }

// explainHTTP also drops the page that go-git quotes in its errors.
func explainHTTP(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, transport.ErrAuthenticationRequired):
		return errors.New("the server wants a valid login (401): check source.git.username, and the token in passwordFile or passwordEnv")
	case errors.Is(err, transport.ErrAuthorizationFailed):
		return errors.New("the server refused access (403): check that the token may read this repository")
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return errors.New("no repository is there (404): check the URL, and that the token may read it")
	case errors.Is(err, pktline.ErrInvalidPktLen), strings.Contains(err.Error(), "http redirect: target"):
		return errors.New("the answer is not Git's smart HTTP protocol: check that the URL is the one to clone, and leads to no sign-in page")
	}
	return err
}
