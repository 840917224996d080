package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/net/proxy"

	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/source/internal/network"
)

const maxServerMessage = 1024

// sshSession runs git-upload-pack over a connection of its own making, because go-git's dial and
// handshake heed no context.
type sshSession struct {
	stdin    io.Writer
	stdout   io.Reader
	stderr   io.Reader
	asked    bool
	cleanups []func()
}

func dialSSH(ctx context.Context, addr *address, dialer network.Dialer) (session, error) {
	s := &sshSession{}
	if err := s.start(ctx, addr, dialer); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// own closes c with the session, or as soon as the context ends.
func (s *sshSession) own(ctx context.Context, c io.Closer) {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	s.cleanups = append(s.cleanups, func() { stop(); _ = c.Close() })
}

func (s *sshSession) start(ctx context.Context, addr *address, dialer network.Dialer) error {
	host := net.JoinHostPort(strings.Trim(addr.endpoint.Host, "[]"), strconv.Itoa(cmp.Or(addr.endpoint.Port, gitssh.DefaultPort)))
	settings := &ssh.ClientConfig{User: cmp.Or(addr.user, addr.Username, defaultUser)}
	if err := checkHostKeys(settings, addr.KnownHostsFile, host); err != nil {
		return err
	}
	auth, err := s.auth(ctx, addr, dialer)
	if err != nil {
		return err
	}
	settings.Auth = []ssh.AuthMethod{auth}
	conn, err := dialThrough(ctx, addr, dialer, host)
	if err != nil {
		return err
	}
	s.own(ctx, conn)
	secured, channels, requests, err := ssh.NewClientConn(conn, host, settings)
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") {
		return fmt.Errorf("the server refused the SSH key for the user %q: give its public half read access to the repository", settings.User)
	} else if err != nil {
		return err
	}
	command, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return err
	}
	var errs [3]error
	s.stdin, errs[0] = command.StdinPipe()
	s.stdout, errs[1] = command.StdoutPipe()
	s.stderr, errs[2] = command.StderrPipe()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	path := addr.endpoint.Path
	if strings.HasPrefix(path, "/~") { // git's spelling of a path from a home folder
		path = path[1:]
	}
	return command.Start("git-upload-pack '" + strings.NewReplacer(`'`, `'\''`, `!`, `'\!'`).Replace(path) + "'")
}

func dialThrough(ctx context.Context, addr *address, dialer network.Dialer, host string) (net.Conn, error) {
	route := proxy.FromEnvironmentUsing(dialer)
	if addr.proxy != nil {
		var err error
		if route, err = proxy.FromURL(addr.proxy, dialer); err != nil {
			return nil, err
		}
	}
	withContext, ok := route.(proxy.ContextDialer)
	if !ok {
		return nil, errors.New("SSH goes only through a socks5:// proxy")
	}
	return withContext.DialContext(ctx, "tcp", host)
}

// checkHostKeys makes settings accept only the keys that known_hosts lists for the host, and ask
// for their types: the server would otherwise show its favourite, which may not be listed.
func checkHostKeys(settings *ssh.ClientConfig, file, host string) error {
	var files []string
	where := "~/.ssh/known_hosts or /etc/ssh/ssh_known_hosts"
	if file != "" {
		if _, err := os.Stat(file); err != nil {
			return fmt.Errorf("source.git.knownHostsFile: %w", err)
		}
		files, where = []string{file}, file
	}
	name, port, _ := net.SplitHostPort(host)
	mend := fmt.Sprintf("check the output of `ssh-keyscan -p %s %s`, and put it in source.git.knownHostsFile", port, name)
	hosts, err := gitssh.NewKnownHostsDb(files...)
	if err != nil {
		return fmt.Errorf("read %s: %w: %s", where, err, mend)
	}
	settings.HostKeyAlgorithms = hosts.HostKeyAlgorithms(host)
	settings.HostKeyCallback = func(host string, remote net.Addr, key ssh.PublicKey) error {
		err := hosts.HostKeyCallback()(host, remote, key)
		mismatch, ok := errors.AsType[*knownhosts.KeyError](err)
		switch {
		case !ok:
			return err
		case len(mismatch.Want) == 0:
			return fmt.Errorf("the host's key %s is not in %s: %s", ssh.FingerprintSHA256(key), where, mend)
		}
		return fmt.Errorf("the host's key %s differs from the one at %s:%d: unless it was really changed, this is another server",
			ssh.FingerprintSHA256(key), mismatch.Want[0].Filename, mismatch.Want[0].Line)
	}
	return nil
}

func (s *sshSession) auth(ctx context.Context, addr *address, dialer network.Dialer) (ssh.AuthMethod, error) {
	if addr.SSHKeyFile != "" {
		signer, err := readSSHKey(addr)
		if err != nil {
			return nil, fmt.Errorf("source.git.sshKeyFile: %w", err)
		}
		return ssh.PublicKeys(signer), nil
	}
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil, errors.New("SSH needs a private key: set source.git.sshKeyFile")
	}
	conn, err := dialer.DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("source.git.sshKeyFile is not set, and the SSH agent does not answer: %w", err)
	}
	s.own(ctx, conn)
	return ssh.PublicKeysCallback(agent.NewClient(conn).Signers), nil
}

func readSSHKey(addr *address) (ssh.Signer, error) {
	data, err := text.ReadFile(addr.SSHKeyFile)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(data)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); !locked {
		if err != nil {
			return nil, fmt.Errorf("%s holds no private key: %w", addr.SSHKeyFile, err)
		}
		return signer, nil
	}
	if !addr.Password.IsSet() {
		return nil, fmt.Errorf("%s has a passphrase: give it in source.git.passwordFile or passwordEnv", addr.SSHKeyFile)
	}
	passphrase, err := addr.Password.Read()
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKeyWithPassphrase(data, []byte(passphrase.Reveal()))
}

func (s *sshSession) refs(context.Context) (*packp.AdvRefs, error) {
	refs := packp.NewAdvRefs()
	err := refs.Decode(s.stdout)
	if errors.Is(err, packp.ErrEmptyInput) {
		message, _ := io.ReadAll(io.LimitReader(s.stderr, maxServerMessage))
		return nil, fmt.Errorf("the server sent no refs: %s", cmp.Or(strings.Join(strings.Fields(string(message)), " "), "the connection ended"))
	} else if err == nil && refs.IsEmpty() {
		err = packp.ErrEmptyAdvRefs
	}
	return refs, err
}

func (s *sshSession) pack(_ context.Context, request *packp.UploadPackRequest) (io.ReadCloser, error) {
	s.asked = true
	var message bytes.Buffer
	if err := errors.Join(request.UploadRequest.Encode(&message), pktline.NewEncoder(&message).EncodeString("done\n")); err != nil {
		return nil, err
	}
	if _, err := message.WriteTo(s.stdin); err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(io.NopCloser(s.stdout))
}

func (s *sshSession) close() {
	if s.stdin != nil && !s.asked {
		_, _ = s.stdin.Write(pktline.FlushPkt) // or the server logs each poll as a client that hung up
	}
	for _, cleanup := range s.cleanups {
		cleanup()
	}
}
