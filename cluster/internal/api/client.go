package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/cluster/internal/security"
)

const (
	// MaxMessageBytes bounds a poll, a snapshot or a listing.
	MaxMessageBytes = 256 << 20
	retryEvery      = 100 * time.Millisecond
	// answerWithin is how long a nimbus may take to begin its answer.
	answerWithin = 20 * time.Second
)

// ErrUnreachable says that no nimbus answered, or that none leads.
var ErrUnreachable = errors.New("the cluster cannot be reached")

// Client calls whichever nimbus answers. Every request is safe to repeat.
type Client struct {
	// Patience is how long to keep trying through a change of leader, once some nimbus has answered.
	Patience time.Duration
	// Fixed keeps the client from turning to other nimbuses that it hears of.
	Fixed  bool
	config *tls.Config
	scheme string
	// verifies is set if each server must prove that it knows the token.
	verifies bool

	mu   sync.Mutex
	http *http.Client
	// watchful is used while there is another nimbus to turn to.
	watchful  *http.Client
	token     string
	addresses []string
	// known has the cluster's nimbuses, as the last answer that named any had them.
	known    []string
	answered bool
}

// NewTransport returns a transport that never uses a proxy, since requests carry tokens.
func NewTransport(config *tls.Config) (transport *http.Transport, scheme string) {
	transport = &http.Transport{
		TLSClientConfig: config, DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
		TLSHandshakeTimeout: 5 * time.Second, ResponseHeaderTimeout: answerWithin, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 16,
	}
	if config != nil {
		transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			dialer := &tls.Dialer{NetDialer: &net.Dialer{Timeout: 5 * time.Second}, Config: security.Latest(config)}
			return dialer.DialContext(ctx, network, address)
		}
		return transport, "https"
	}
	return transport, "http"
}

// NewClient returns a client that uses TLS if config is set.
func NewClient(config *tls.Config, token string, addresses ...string) *Client {
	c := &Client{config: config, token: token, addresses: addresses}
	c.connect()
	return c
}

// Aim replaces the addresses with the leader's and those that the cluster last named.
func (c *Client) Aim(leader string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addresses = leading(leader, c.known)
}

// Addresses returns those of the nimbuses that the client knows, in order of their names.
func (c *Client) Addresses() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(slices.Values(c.addresses))
}

// SetAddresses replaces them.
func (c *Client) SetAddresses(addresses []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addresses = addresses
}

// Origin returns the scheme and the address of the nimbus that answered last. One must have.
func (c *Client) Origin() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.scheme + "://" + c.addresses[0]
}

// Close drops idle connections.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.http.CloseIdleConnections()
}

// Do returns the body of a successful response. The function body, which may be nil, is called for each try.
func (c *Client) Do(ctx context.Context, method, path string, body func() (io.Reader, error)) (io.ReadCloser, error) {
	for began := time.Now(); ; {
		c.mu.Lock()
		addresses, token, client := c.addresses, c.token, c.http
		if len(addresses) > 1 {
			client = c.watchful
		}
		c.mu.Unlock()
		problem, patience := errors.New("no nimbus is known"), time.Duration(0)
		for _, address := range addresses {
			content, err := c.try(ctx, client, method, address, path, token, body)
			if refusal, ok := errors.AsType[*Error](err); err == nil || ok && refusal.Status != http.StatusServiceUnavailable {
				return content, err
			}
			// What a nimbus says beats another's silence.
			if !HasStatus(problem, http.StatusServiceUnavailable) && !errors.Is(problem, ErrUnproven) {
				problem = err
			}
			if errors.Is(err, errSilent) { // it may only be overloaded
				patience = answerWithin
			}
			if ctx.Err() != nil {
				break
			}
		}
		c.mu.Lock()
		if c.answered {
			patience = max(patience, c.Patience)
		}
		c.mu.Unlock()
		if time.Since(began) >= patience && ctx.Err() == nil {
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, problem)
		}
		if pause.For(ctx, retryEvery); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Client) try(ctx context.Context, client *http.Client, method, address, path, token string, body func() (io.Reader, error)) (_ io.ReadCloser, err error) {
	var content io.Reader
	if body != nil {
		if content, err = body(); err != nil {
			return nil, &Error{Message: err.Error()}
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.scheme+"://"+address+Prefix+path, content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set(ProtocolHeader, strconv.Itoa(pb.Protocol))
	response, err := client.Do(request)
	if err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) {
			c.putLast(address)
		}
		return nil, errors.Unwrap(err) // without the URL
	}
	if version, _ := strconv.Atoi(response.Header.Get(ProtocolHeader)); version < pb.OldestProtocol {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 100))
		return nil, errors.Join(response.Body.Close(), fmt.Errorf("%s is not a nimbus that this release can talk to; if it uses TLS, set security.ca.file (it said %q)", address, text))
	}
	c.learn(address, response.Header.Get(NimbusHeader))
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	refusal := &Error{Status: response.StatusCode, Message: response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(refusal) // a HEAD has no body
	return nil, refusal
}

// learn puts the nimbus that answered first, and adds the others in case it goes.
func (c *Client) learn(answered, others string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if others != "" && !c.Fixed {
		c.known = strings.Fields(others)
	}
	c.addresses, c.answered = leading(answered, slices.Concat(c.addresses, c.known)), true
}

// putLast keeps a nimbus that hangs from using up the time of every call.
func (c *Client) putLast(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.addresses, address); i >= 0 {
		c.addresses = slices.Concat(c.addresses[:i], c.addresses[i+1:], []string{address})
	}
}

func leading(first string, others []string) []string {
	addresses := []string{first}
	for _, address := range others {
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// Call sends in and decodes the answer into out. Either may be nil. Protobuf messages travel as such, and all else as JSON.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	var body func() (io.Reader, error)
	if in != nil {
		body = func() (io.Reader, error) {
			data, err := Encode(in)
			return bytes.NewReader(data), err
		}
	}
	content, err := c.Do(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer content.Close()
	data, err := io.ReadAll(io.LimitReader(content, MaxMessageBytes))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if out == nil {
		return nil
	}
	return Decode(data, out)
}

// Encode writes a body.
func Encode(v any) ([]byte, error) {
	if m, ok := v.(proto.Message); ok {
		return proto.Marshal(m)
	}
	return json.Marshal(v)
}

// Decode reads a body.
func Decode(data []byte, v any) error {
	if m, ok := v.(proto.Message); ok {
		return proto.Unmarshal(data, m)
	}
	return json.Unmarshal(data, v)
}

// HasStatus reports whether err is a refusal with this HTTP status.
func HasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Status == status
}
