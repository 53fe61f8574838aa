package serialization_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/gale-stream/gale/serialization"
)

func TestRegisteredTypeWorksEverywhere(t *testing.T) {
	type sealed struct{ content []byte }
	serialization.Register(
		func(buf []byte, v sealed) ([]byte, error) { return append(buf, v.content...), nil },
		func(data []byte) (sealed, error) { return sealed{data}, nil })
	type parcel struct {
		Before  string
		Field   sealed
		Zero    sealed
		Pointer *sealed
		List    []sealed
		Map     map[int]sealed
	}
	v := sealed{[]byte("content")}
	wantRoundTrip(t, v)

	want := parcel{"before", v, sealed{}, &v, []sealed{v, {make([]byte, 300)}}, map[int]sealed{1: v}}
	data := encode(t, want)
	got := decode[parcel](t, data)
	clear(data)
	wantEqual(t, got, want)
}

func TestRegisteredEncoderMayReturnItsOwnBuffer(t *testing.T) {
	type document map[string]any
	serialization.Register(
		func(_ []byte, v document) ([]byte, error) { return json.Marshal(v) },
		func(data []byte) (v document, err error) {
			err = json.Unmarshal(data, &v)
			return v, err
		})
	type event struct {
		Source string
		Body   document
	}
	wantRoundTrip(t, event{"a name that is longer than the body", document{"n": 1.0}})
}

func TestLaterRegistrationWinsAndItsErrorsNameTheField(t *testing.T) {
	type code int
	type reply struct{ Status code }
	serialization.Register(
		func(buf []byte, _ code) ([]byte, error) { return append(buf, "first"...), nil },
		func([]byte) (code, error) { return 1, nil })
	data := encode(t, reply{7})
	wantEqual(t, string(data), "\x0a\x05first")

	refused := errors.New("refused")
	serialization.Register(
		func([]byte, code) ([]byte, error) { return nil, refused },
		func([]byte) (code, error) { return 0, refused })
	for _, err := range []error{encodeError(t, reply{7}), decodeError[reply](t, data)} {
		wantError(t, err, "field Status: refused")
		wantEqual(t, errors.Is(err, refused), true)
	}
	wantRoundTrip(t, reply{}) // a zero value never reaches the encoder
}
