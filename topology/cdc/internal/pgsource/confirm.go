package pgsource

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	confirmEvery = time.Second
	// pingEvery is how often the server is asked for a sign of life, and maxSilence how long it may give none.
	pingEvery  = 10 * time.Second
	maxSilence = 5 * time.Minute
	// ioTimeout bounds a save of the record and a status update. It is within the server's patience.
	ioTimeout = 20 * time.Second
)

// keepConfirming goes on while the stream waits for its turn, or the server would hang up.
func (r *Reader) keepConfirming(ctx context.Context) error {
	var saved, pinged time.Time
	for urgent := false; ctx.Err() == nil; {
		r.settleLandmark(r.PollEvery)
		r.mu.Lock()
		due, ending := r.unsaved, r.until != 0
		if r.mu.Unlock(); due || urgent || time.Since(saved) >= r.PollEvery {
			if err := r.save(ctx); err != nil {
				return err
			}
			saved = time.Now()
		}
		ping := ending || time.Since(pinged) >= pingEvery
		if err := r.tell(ping); err != nil {
			return err
		} else if ping {
			pinged = time.Now()
		}
		select {
		case <-r.confirmNow:
			urgent = true
		case <-time.After(min(confirmEvery, r.PollEvery)):
			urgent = false
		case <-ctx.Done():
		}
	}
	return nil
}

// save stores the record if it has changed.
func (r *Reader) save(ctx context.Context) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	if !r.unsaved && r.stored == r.confirmed {
		r.mu.Unlock()
		return nil
	}
	stored := r.stored
	r.record.confirm(stored)
	r.unsaved = false
	data, err := json.Marshal(&r.record)
	if r.mu.Unlock(); err == nil {
		ctx, cancel := context.WithTimeout(ctx, ioTimeout)
		defer cancel()
		err = r.lake.SaveSlotRecord(ctx, r.Source, r.record.generation, data)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsaved = r.unsaved || err != nil; err == nil {
		r.confirmed = stored
	}
	return err
}

// tell sends a standby's status update.
func (r *Reader) tell(ping bool) error {
	r.mu.Lock()
	status := []byte{'r'}
	for _, n := range []uint64{uint64(r.received), uint64(r.confirmed), uint64(r.confirmed), uint64(time.Now().UnixMicro() - epochMillis*1000)} {
		status = binary.BigEndian.AppendUint64(status, n)
	}
	if r.mu.Unlock(); ping {
		return r.write(&pgproto3.CopyData{Data: append(status, 1)})
	}
	return r.write(&pgproto3.CopyData{Data: append(status, 0)})
}

func (r *Reader) write(m pgproto3.FrontendMessage) error {
	data, err := m.Encode(nil)
	if err == nil {
		err = r.link.Conn.SetWriteDeadline(time.Now().Add(ioTimeout))
	}
	if err == nil {
		_, err = r.link.Conn.Write(data)
	}
	return err
}

// leave waits a moment for the server to hang up, by when it has taken the confirmation and freed the slot.
// If that fails, the next reader starts from the record all the same.
func (r *Reader) leave() {
	if r.tell(false) == nil && r.write(&pgproto3.Terminate{}) == nil && r.link.Conn.SetReadDeadline(time.Now().Add(closeTimeout)) == nil {
		_, _ = io.Copy(io.Discard, r.link.Conn)
	}
	_ = r.link.Conn.Close()
}
