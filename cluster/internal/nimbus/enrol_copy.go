package nimbus

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/metadata"
)

// A node listens only to a nimbus that knows its credential. If Consul lost those, nobody could tell the nodes to end
// their workers. So each nimbus keeps a copy, as a snapshot with nothing else in it.
const enrolledFile = "nodes"

// saveEnrolled writes the copy if the nodes' credentials have changed.
func (n *nimbus) saveEnrolled(s *pb.State) {
	if s == nil {
		return
	}
	n.files.mu.Lock()
	defer n.files.mu.Unlock()
	tokens := maps.Clone(s.Tokens)
	maps.DeleteFunc(tokens, func(name string, _ *pb.Token) bool { return !strings.HasPrefix(name, nodePrefix) })
	if maps.Equal(tokens, n.files.enrolled) { // states share what has not changed
		return
	}
	saved := &pb.State{Version: metadata.Version, LogId: s.LogId, Offset: s.Offset, Tokens: tokens}
	if err := disk.WriteMessage(filepath.Join(n.Data, enrolledFile), saved); err != nil {
		n.Log.Debug("the copy of the nodes' credentials cannot be written", "error", err)
		return
	}
	n.files.enrolled = tokens
}

// recoverEnrolled puts back the credentials that the log has lost, or has in an older form. It undoes no revocation.
func (l *leader) recoverEnrolled() error {
	l.saveEnrolled(l.followed.Load())
	data, err := os.ReadFile(filepath.Join(l.Data, enrolledFile))
	var saved *pb.State
	if err == nil {
		saved, err = metadata.ParseState(data)
	}
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			l.Log.Warn("the copy of the nodes' credentials is ignored", "error", err)
		}
		return nil
	}
	opened := l.state()
	lost, older := saved.LogId != opened.LogId, saved.LogId == opened.LogId && saved.Offset > opened.Offset
	for name, t := range saved.Tokens {
		now := opened.Tokens[name]
		if lost && now == nil || older && !now.GetRevoked() && !proto.Equal(now, t) {
			err := l.change("nimbus", func(*pb.State, control.Observed) (*pb.Record, error) {
				summary := "token " + name + ": recovered"
				return &pb.Record{Summary: summary, Change: &pb.Record_PutToken{PutToken: t}}, nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
