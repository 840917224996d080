package testenv

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"path"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"

	"github.com/grantd/grantd/internal/tenant"
)

// message is one unit of what a client sends.
type message struct {
	bytes   []byte
	request string // the statement or call that it asks for, if any
	awaited bool   // the client waits for the answer before it goes on
	stream  uint32 // gRPC: where the answer comes
}

// wire splits one connection's bytes into messages.
type wire interface {
	request(r *bufio.Reader) (message, error)
	// reply returns what the server sends next, and the gRPC stream that this answers, if any.
	reply(r *bufio.Reader) (data []byte, stream uint32, err error)
}

func newWire(kind tenant.Kind) wire {
	switch kind {
	case tenant.Postgres:
		return &postgresWire{statements: map[string]string{}}
	case tenant.MySQL:
		return &mysqlWire{}
	case tenant.Etcd:
		return &grpcWire{headers: hpack.NewDecoder(4096, nil), methods: map[uint32]string{}}
	}
	return opaqueWire{}
}

// opaqueWire knows no protocol, and takes whatever arrives at once for one request.
type opaqueWire struct{}

func (w opaqueWire) request(r *bufio.Reader) (message, error) {
	data, _, err := w.reply(r)
	return message{bytes: data, request: "(unreadable)", awaited: true}, err
}

func (opaqueWire) reply(r *bufio.Reader) ([]byte, uint32, error) {
	if _, err := r.Peek(1); err != nil {
		return nil, 0, err
	}
	data, err := readBytes(r, r.Buffered())
	return data, 0, err
}

func readBytes(r io.Reader, n int) ([]byte, error) {
	data := make([]byte, n)
	_, err := io.ReadFull(r, data)
	return data, err
}

// readFrame reads a frame whose header gives its whole size.
func readFrame(r *bufio.Reader, headerSize int, size func(header []byte) int) ([]byte, error) {
	header, err := r.Peek(headerSize)
	if err != nil {
		return nil, err
	}
	return readBytes(r, size(header))
}

// postgresWire takes each Query and each Execute for a request, except that reads in a pipeline join
// the request after them: neither side could tell a cut at one from a cut at the next.
type postgresWire struct {
	opaqueWire
	statements map[string]string // by the name that they were prepared under
	bound      string
	pipelined  []string
}

func (w *postgresWire) request(r *bufio.Reader) (message, error) {
	first, err := r.Peek(1)
	if err != nil {
		return message{}, err
	}
	kind, start := first[0], 1
	if kind == 0 { // a start-up message has no type, and begins with its length's high byte
		start = 0
	}
	data, err := readFrame(r, start+4, func(h []byte) int { return start + int(binary.BigEndian.Uint32(h[start:])) })
	if err != nil {
		return message{}, err
	}
	m := message{bytes: data}
	fields := append(bytes.SplitN(data[start+4:], []byte{0}, 3), nil)
	switch kind {
	case 'Q':
		if m.awaited = true; string(fields[0]) != "-- ping" { // how pgx tries a connection; it is no statement
			m.request = string(fields[0])
		}
	case 'P':
		w.statements[string(fields[0])] = string(fields[1])
	case 'B':
		w.bound = w.statements[string(fields[1])]
	case 'S':
		m.request, m.awaited = w.takePipelined(), true
	case 'E':
		w.pipelined = append(w.pipelined, w.bound)
		// A statement outside a transaction block commits at the Sync that follows it.
		if next, _ := r.Peek(1); string(next) == "S" {
			sync, err := readBytes(r, 5)
			return message{bytes: append(data, sync...), request: w.takePipelined(), awaited: true}, err
		}
		if Writes(w.bound) || Commits(w.bound) {
			m.request = w.takePipelined()
		}
	}
	return m, nil
}

func (w *postgresWire) takePipelined() string {
	request := strings.Join(w.pipelined, ";\n")
	w.pipelined = nil
	return request
}

// mysqlWire takes each COM_QUERY and each COM_STMT_EXECUTE for a request.
type mysqlWire struct {
	opaqueWire
	encrypted bool
	prepared  string
}

func (w *mysqlWire) request(r *bufio.Reader) (message, error) {
	const comQuery, comPrepare, comExecute, sslRequestSize = 0x03, 0x16, 0x17, 4 + 32
	if w.encrypted {
		return w.opaqueWire.request(r)
	}
	data, err := readFrame(r, 4, func(h []byte) int { return 4 + int(binary.LittleEndian.Uint32(h)&0xffffff) })
	if err != nil {
		return message{}, err
	}
	m := message{bytes: data}
	switch sequence := data[3]; {
	case sequence > 0 || len(data) == 4: // part of the handshake, or the rest of a long command
		w.encrypted = sequence == 1 && len(data) == sslRequestSize
	case data[4] == comQuery:
		m.request, m.awaited = string(data[5:]), true
	case data[4] == comPrepare:
		w.prepared, m.awaited = string(data[5:]), true
	case data[4] == comExecute: // database/sql executes what it has just prepared
		m.request, m.awaited = w.prepared, true
	}
	return m, nil
}

// grpcWire takes each call with one message for a request, and names it by its method. Streaming
// calls, such as a lease's keep-alives, come by the clock and are passed over.
type grpcWire struct {
	greeted bool
	headers *hpack.Decoder
	methods map[uint32]string // by stream
}

const http2HeaderSize = 9

func readHTTP2(r *bufio.Reader) ([]byte, http2.FrameHeader, error) {
	data, err := readFrame(r, http2HeaderSize, func(h []byte) int { return http2HeaderSize + int(binary.BigEndian.Uint32(h)>>8) })
	if err != nil {
		return nil, http2.FrameHeader{}, err
	}
	header, err := http2.ReadFrameHeader(bytes.NewReader(data))
	return data, header, err
}

func (w *grpcWire) request(r *bufio.Reader) (message, error) {
	if !w.greeted {
		w.greeted = true
		data, err := readBytes(r, len(http2.ClientPreface))
		return message{bytes: data}, err
	}
	data, header, err := readHTTP2(r)
	m := message{bytes: data, stream: header.StreamID}
	switch {
	case err != nil:
	case header.Type == http2.FrameHeaders:
		var fields []hpack.HeaderField
		fields, err = w.headers.DecodeFull(data[http2HeaderSize:])
		for _, field := range fields {
			if field.Name == ":path" && strings.HasPrefix(field.Value, "/etcdserverpb.") {
				w.methods[m.stream] = path.Base(field.Value)
			}
		}
	case header.Type == http2.FrameData && header.Flags.Has(http2.FlagDataEndStream):
		if header.Length > 0 {
			m.request, m.awaited = w.methods[m.stream], true
		}
		if m.request == "Txn" && onlyRanges(data[http2HeaderSize:]) {
			m.request = "Txn of ranges"
		}
		delete(w.methods, m.stream)
	}
	return m, err
}

// onlyRanges reports whether a gRPC message is a whole transaction that only reads.
func onlyRanges(message []byte) bool {
	const prefixSize = 5
	var txn etcdserverpb.TxnRequest
	if len(message) < prefixSize || int(binary.BigEndian.Uint32(message[1:])) != len(message)-prefixSize ||
		proto.Unmarshal(message[prefixSize:], &txn) != nil {
		return false
	}
	return !slices.ContainsFunc(slices.Concat(txn.GetSuccess(), txn.GetFailure()), func(op *etcdserverpb.RequestOp) bool {
		return op.GetRequestRange() == nil
	})
}

func (*grpcWire) reply(r *bufio.Reader) ([]byte, uint32, error) {
	data, header, err := readHTTP2(r)
	if header.Type != http2.FrameHeaders {
		return data, 0, err
	}
	return data, header.StreamID, err
}
