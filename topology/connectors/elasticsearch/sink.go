package elasticsearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

type sink struct {
	options BoltOptions
	encoder encoder
	client  client
	// removesRows is set if the sink deletes for an updating input, whose rows may never have been written.
	removesRows bool
}

// copy returns a sink with the same options, which is not open.
func (s *sink) copy() *sink {
	return &sink{options: s.options, encoder: s.encoder, client: client{nodes: s.client.nodes}}
}

// Open checks that some node responds. It accepts a 403, since a user who may only write cannot GET /.
func (s *sink) Open(task *topology.Task) error {
	if err := s.client.open(s.options, task.Index()); err != nil {
		return err
	}
	var err error
	for range s.client.nodes {
		err = s.client.call(task.Context(), "/", nil, nil, &struct{}{})
		if err == nil || hasStatus(err, http.StatusForbidden) {
			return nil
		}
	}
	s.client.release()
	if hasStatus(err, http.StatusUnauthorized) || hasStatus(err, http.StatusNotFound) {
		return topology.Permanent(err)
	}
	return err
}

func (s *sink) Close() error {
	s.client.release()
	return nil
}

// item locates one record's lines in the batch's body.
type item struct {
	record, start, end int
	document
}

// bulk holds the state of writing one batch, which may take several bulk requests.
type bulk struct {
	*sink
	body   []byte
	failed topology.RecordErrors
	// retrying has the documents with a change that must be retried. Their later changes are retried too, to keep the
	// order.
	retrying map[document]error
}

func (s *sink) Write(ctx context.Context, records []tuple.Tuple) error {
	return s.write(ctx, records, func(int) string { return "" })
}

// write takes the id that each record gets without the option id. The server generates one in place of "".
func (s *sink) write(ctx context.Context, records []tuple.Tuple, defaultID func(record int) string) error {
	e := s.encoder
	b := &bulk{sink: s, failed: topology.RecordErrors{}, retrying: map[document]error{}}
	var items []item
	for i, t := range records {
		it := item{record: i, start: len(b.body)}
		e.defaultID = defaultID(i)
		var err error
		if b.body, it.document, err = e.append(b.body, t); err != nil {
			b.failed[i] = topology.Permanent(err)
			continue
		}
		it.end = len(b.body)
		if len(items) > 0 && it.end-items[0].start > s.options.MaxRequestBytes {
			b.send(ctx, items)
			items = nil
		}
		items = append(items, it)
	}
	if len(items) > 0 {
		b.send(ctx, items)
	}
	if len(b.failed) == 0 {
		return nil
	}
	return b.failed
}

type bulkResponse struct {
	Items []map[string]result `json:"items"`
}

type result struct {
	Status int         `json:"status"`
	Error  *errorCause `json:"error"`
}

// onlyResult returns an item's result, whatever its action. If an ingest pipeline drops or fails an update, the server
// may report it under the action index.
func onlyResult(byAction map[string]result) result {
	for _, r := range byAction {
		return r
	}
	return result{}
}

// send sends the items in one bulk request, and records their failures.
func (b *bulk) send(ctx context.Context, items []item) {
	query := url.Values{"filter_path": {"items.*.status,items.*.error"}}
	if b.options.Pipeline != "" {
		query.Set("pipeline", b.options.Pipeline)
	}
	var response bulkResponse
	err := b.client.call(ctx, "_bulk", query, b.body[items[0].start:items[len(items)-1].end], &response)
	if err == nil && len(response.Items) != len(items) {
		err = fmt.Errorf("the server gave %d results for %d documents", len(response.Items), len(items))
	}
	// The server rejects a whole request that is too large, or has one invalid item. Bisect it to find the cause.
	refused := hasStatus(err, http.StatusRequestEntityTooLarge) || isInvalid(err)
	if half := len(items) / 2; refused && half > 0 {
		b.send(ctx, items[:half])
		b.send(ctx, items[half:])
		return
	}
	for i, it := range items {
		switch {
		case refused:
			b.failed[it.record] = topology.Permanent(err)
		case err != nil:
			b.retryLater(it, err)
		default:
			r := onlyResult(response.Items[i])
			b.handleResult(it, r.Status, r.Error)
		}
	}
}

func isInvalid(err error) bool {
	r, ok := errors.AsType[*statusError](err)
	return ok && r.Cause != nil && r.Cause.Type == "action_request_validation_exception"
}

func (b *bulk) retryLater(it item, err error) {
	b.failed[it.record] = topology.Outage(err)
	if it.id != "" {
		b.retrying[it.document] = err
	}
}

func (b *bulk) handleResult(it item, status int, f *errorCause) {
	switch earlier := b.retrying[it.document]; {
	case earlier != nil:
		b.retryLater(it, earlier)
	case f == nil && status != 0: // Success. This includes the 404 for deleting a document that does not exist.
	case f == nil:
		b.retryLater(it, errors.New("the server gave no result for a document"))
	case status == http.StatusConflict && (b.options.VersionField != "" || b.options.Action == "create"):
		// The stored document is newer, or already exists, so there is nothing to do.
	case b.removesRows && f.Type == "index_not_found_exception":
	case b.isRetryable(status, f):
		b.retryLater(it, f)
	default:
		b.failed[it.record] = topology.Permanent(f)
	}
}

// isRetryable reports whether an item's error comes from the state of the cluster, and not from the document.
func (b *bulk) isRetryable(status int, f *errorCause) bool {
	fixedIndex := len(b.encoder.index.Fields()) == 0
	switch f.Type {
	case "cluster_block_exception", "index_closed_exception", "shard_not_found_exception",
		"illegal_index_shard_state_exception":
		return true
	case "index_not_found_exception", "security_exception":
		return fixedIndex
	case "validation_exception":
		return strings.Contains(f.Reason, "shards open")
	case "illegal_argument_exception": // Some mapping errors have this type too, so check the reason.
		return strings.HasPrefix(f.Reason, "pipeline with id [") || strings.Contains(f.Reason, "shards open") ||
			fixedIndex && (strings.HasPrefix(f.Reason, "no write index is defined") ||
				strings.HasPrefix(f.Reason, "only write ops with an op_type of create"))
	}
	return status == http.StatusTooManyRequests || status == http.StatusConflict ||
		status > http.StatusInternalServerError ||
		status == http.StatusInternalServerError && !documentFaults[f.Type]
}

// documentFaults are the error types that an ingest pipeline raises for one document, with the status 500.
var documentFaults = map[string]bool{
	"fail_processor_exception":   true,
	"script_exception":           true,
	"ingest_processor_exception": true,
}
