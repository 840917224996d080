package etcd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
)

// An entry is two keys. The record is filed under its instance, so that one range leaves an
// instance's records out. The head is filed under the ID alone, and says where the record is.
const (
	recordPrefix = reservedPrefix + "records/" // INSTANCE/ID = the counter, a space, the body
	headPrefix   = reservedPrefix + "heads/"   // ID = a head, as JSON

	// By default etcd takes 128 operations and 1.5 MiB in a transaction. An entry needs up to three
	// operations.
	maxTxnOps     = 128
	entriesPerTxn = maxTxnOps / 3
	bytesPerTxn   = 1 << 20
)

type head struct {
	Instance string `json:"instance"`
	Counter  int64  `json:"counter"`
	// Write tells a write whose reply was lost from someone else's with the same counter.
	Write string `json:"write"`
}

func instancePrefix(instance string) string { return recordPrefix + url.PathEscape(instance) + "/" }

// ReadLedger implements drivers.Ledger.
func (s *session) ReadLedger(ctx context.Context, scope drivers.Scope) ([]drivers.Entry, error) {
	all, own := prefixSpan(recordPrefix), prefixSpan(instancePrefix(s.Instance))
	spans := []span{{all.key, own.key}, {own.end, all.end}}
	if scope == drivers.AllInstances {
		spans = []span{all}
		s.cache.startSweep()
	}
	found, err := s.get(ctx, spans)
	if err != nil {
		return nil, fmt.Errorf("read ledger: %w", err)
	}
	var entries []drivers.Entry
	for _, kv := range slices.Concat(found...) {
		entry, err := decodeRecord(kv)
		if err != nil {
			return nil, fmt.Errorf("read ledger: key %q is damaged: %w", kv.Key, err)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func decodeRecord(kv *mvccpb.KeyValue) (entry drivers.Entry, err error) {
	instance, id, _ := strings.Cut(strings.TrimPrefix(string(kv.Key), recordPrefix), "/")
	counter, body, _ := strings.Cut(string(kv.Value), " ")
	entry = drivers.Entry{ID: id, Body: []byte(body)}
	if entry.Instance, err = url.PathUnescape(instance); err != nil {
		return entry, err
	}
	entry.Counter, err = strconv.ParseInt(counter, 10, 64)
	return entry, err
}

// get returns the keys of each span, in as few transactions as etcd allows.
func (s *session) get(ctx context.Context, spans []span, options ...clientv3.OpOption) ([][]*mvccpb.KeyValue, error) {
	found := make([][]*mvccpb.KeyValue, 0, len(spans))
	for chunk := range slices.Chunk(spans, maxTxnOps) {
		ops := make([]clientv3.Op, len(chunk))
		for i, keys := range chunk {
			ops[i] = clientv3.OpGet(keys.key, append([]clientv3.OpOption{clientv3.WithRange(keys.end)}, options...)...)
		}
		reply, err := s.kv.Txn(ctx).Then(ops...).Commit()
		if err != nil {
			return nil, err
		}
		for _, response := range reply.Responses {
			found = append(found, response.GetResponseRange().Kvs)
		}
	}
	return found, nil
}

// WriteLedger implements drivers.Ledger.
func (s *session) WriteLedger(ctx context.Context, entries []drivers.Entry) error {
	var result error
	for len(entries) > 0 {
		n := fitInTxn(entries)
		stale, err := s.writeEntries(ctx, entries[:n])
		if err != nil {
			return fmt.Errorf("write ledger: %w", err)
		}
		if stale {
			result = drivers.ErrStale
		}
		entries = entries[n:]
	}
	return result
}

// fitInTxn returns how many of the first entries can share a transaction, and at least one. A
// transaction may write a key only once.
func fitInTxn(entries []drivers.Entry) int {
	size := 0
	for n, entry := range entries {
		size += len(entry.Body)
		repeated := slices.ContainsFunc(entries[:n], func(e drivers.Entry) bool { return e.ID == entry.ID })
		if n > 0 && (n == entriesPerTxn || size > bytesPerTxn || repeated) {
			return n
		}
	}
	return len(entries)
}

// writeEntries writes those entries that are newer than their heads, and starts again if a head
// changes in the meantime.
func (s *session) writeEntries(ctx context.Context, entries []drivers.Entry) (stale bool, err error) {
	write := rand.Text()
	keys := make([]span, len(entries))
	for i, entry := range entries {
		keys[i] = span{key: headPrefix + entry.ID}
	}
	for done := false; !done; {
		heads, err := s.get(ctx, keys)
		if err != nil {
			return false, err
		}
		var unchanged []clientv3.Cmp
		var ops []clientv3.Op
		for i, entry := range entries {
			var stored head
			var modified int64
			for _, kv := range heads[i] {
				if err := json.Unmarshal(kv.Value, &stored); err != nil {
					return false, fmt.Errorf("key %q is damaged: %w", kv.Key, err)
				}
				modified = kv.ModRevision
			}
			if modified != 0 && entry.Counter <= stored.Counter {
				stale = stale || stored.Write != write
				continue
			}
			value, err := json.Marshal(head{Instance: entry.Instance, Counter: entry.Counter, Write: write})
			if err != nil {
				return false, err
			}
			unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(keys[i].key), "=", modified))
			ops = append(ops, clientv3.OpPut(keys[i].key, string(value)),
				clientv3.OpPut(instancePrefix(entry.Instance)+entry.ID, fmt.Sprintf("%d %s", entry.Counter, entry.Body)))
			if modified != 0 && stored.Instance != entry.Instance {
				ops = append(ops, clientv3.OpDelete(instancePrefix(stored.Instance)+entry.ID))
			}
		}
		if done, err = s.commit(ctx, unchanged, ops...); err != nil {
			return false, err
		}
	}
	return stale, nil
}
