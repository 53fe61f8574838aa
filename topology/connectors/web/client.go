package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

const (
	maxRetryAfter = time.Minute
	// maxDiscarded is how much of an unwanted body is read so that its connection can be used again.
	maxDiscarded = 64 << 10
)

// client makes single requests. It uses a bare transport, which follows no redirect and puts no URL in its errors.
type client struct {
	options   BoltOptions
	target    *template
	header    http.Header
	transport *http.Transport
}

func newClient(options BoltOptions, target *template) *client {
	header := http.Header{"User-Agent": {"gale"}}
	if options.Method != http.MethodGet {
		header.Set("Content-Type", "application/json")
	}
	if password, _ := target.user.Password(); target.user != nil {
		(&http.Request{Header: header}).SetBasicAuth(target.user.Username(), password)
	}
	for _, h := range options.Headers {
		header.Set(h.Name, h.Value)
	}
	return &client{options, target, header, &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: options.Timeout}).DialContext,
		TLSHandshakeTimeout:    options.Timeout,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    options.Concurrency,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}}
}

// exchange returns the tuple to emit. Its errors name the host, and nothing else of the request or the response.
func (c *client) exchange(ctx context.Context, in tuple.Tuple) (_ tuple.Tuple, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s %s: %w", c.options.Method, c.target.origin, err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	var connected atomic.Bool
	request, err := c.newRequest(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}), in)
	if err != nil {
		return nil, topology.Permanent(err)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil && !connected.Load() {
		return nil, topology.Outage(fmt.Errorf("cannot connect: %w", err))
	} else if err != nil {
		return nil, c.interruption(ctx, err)
	}
	defer response.Body.Close()
	noteStatus(ctx, response.StatusCode)
	if err := statusError(response); err != nil || c.options.As == "" {
		_, _ = io.CopyN(io.Discard, response.Body, maxDiscarded)
		return in, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, c.options.MaxResponseBytes+1))
	if err != nil { // the server has done its work, so this is no outage and uses a try
		return nil, errors.New("reading the response: " + c.interruption(ctx, err).Error())
	}
	value, err := c.valueOf(body, mediaType(response.Header))
	return in.With(c.options.As, value), topology.Permanent(err)
}

func (c *client) newRequest(ctx context.Context, in tuple.Tuple) (*http.Request, error) {
	target, err := c.target.expand(in)
	var body []byte
	if err == nil && c.options.Method != http.MethodGet {
		body, err = in.AppendJSON(nil)
	}
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, c.options.Method, c.target.origin, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.URL, request.Header, request.Host = target, withTraceOf(ctx, c.header), c.header.Get("Host")
	return request, nil
}

// interruption explains a failure on an open connection. The library's words may quote what the server sent.
func (c *client) interruption(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("no answer within %v", c.options.Timeout)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return topology.Outage(network)
	}
	return topology.Outage(errors.New("the connection was closed, or the answer is not valid HTTP"))
}

func statusError(response *http.Response) error {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	err := errors.New(strings.TrimSpace(fmt.Sprint("the answer is ", code, " ", http.StatusText(code))))
	switch {
	case code == http.StatusTooManyRequests, code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout:
		return topology.OutageFor(err, retryAfter(response.Header.Get("Retry-After")))
	case code/100 == 5, code == http.StatusRequestTimeout, code == http.StatusTooEarly:
		return err
	case code/100 == 3:
		return topology.Permanent(fmt.Errorf("%w, and redirects are not followed", err))
	}
	return topology.Permanent(err)
}

func retryAfter(header string) time.Duration {
	if at, err := http.ParseTime(header); err == nil {
		return min(time.Until(at), maxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32) // zero if it is no number, and the largest if it is too large
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}

func (c *client) valueOf(body []byte, mediaType string) (any, error) {
	switch {
	case int64(len(body)) > c.options.MaxResponseBytes:
		return nil, fmt.Errorf("the response has more than the %d bytes of max_response_bytes", c.options.MaxResponseBytes)
	case len(body) == 0:
		return nil, nil
	case mediaType == "application/json" || strings.HasSuffix(mediaType, "+json"):
		value, err := new(tuple.Parser).Value(bytes.TrimPrefix(body, []byte("\ufeff")))
		if err != nil {
			return nil, fmt.Errorf("the response claims to be JSON, but %w", err)
		}
		return value, nil
	case utf8.Valid(body):
		return string(body), nil
	}
	return body, nil
}
