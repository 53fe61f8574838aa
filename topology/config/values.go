package config

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/internal/calendar"
	"github.com/gale-stream/gale/topology/internal/spelling"
)

// A value parses and shows one field of Config. Input is whatever YAML, a
// variable or a typed option gives, so each kind goes by the input's text.
type value interface {
	set(c *Config, input any) error
	show(c *Config) string
}

func text(input any) string { return strings.TrimSpace(fmt.Sprint(input)) }

type count struct {
	field       func(*Config) *int
	least, most int
}

func (v count) set(c *Config, input any) error {
	n, err := strconv.ParseFloat(text(input), 64)
	if err != nil || n != math.Trunc(n) || n < float64(v.least) || n > float64(v.most) {
		return fmt.Errorf("%q is not a whole number from %d to %d", text(input), v.least, v.most)
	}
	*v.field(c) = int(n)
	return nil
}

func (v count) show(c *Config) string { return strconv.Itoa(*v.field(c)) }

// duration takes a number in the key's unit, or Go's notation such as "1m30s".
type duration struct {
	field       func(*Config) *time.Duration
	unit, least time.Duration
}

const longestDuration = 365 * 24 * time.Hour

func (v duration) set(c *Config, input any) error {
	nanos, err := strconv.ParseFloat(text(input), 64)
	nanos *= float64(v.unit)
	if err != nil {
		d, err := calendar.ParseDuration(text(input))
		if err != nil {
			return fmt.Errorf("%q is neither a number nor a duration such as 1m30s", text(input))
		}
		nanos = float64(d)
	}
	if inRange := nanos >= float64(v.least) && nanos <= float64(longestDuration); !inRange {
		return fmt.Errorf("%q is not between %v and a year", text(input), v.least)
	}
	*v.field(c) = time.Duration(math.Round(nanos))
	return nil
}

func (v duration) show(c *Config) string {
	return strconv.FormatFloat(float64(*v.field(c))/float64(v.unit), 'f', -1, 64)
}

type flag func(*Config) *bool

func (v flag) set(c *Config, input any) error {
	switch strings.ToLower(text(input)) {
	case "true", "yes", "on", "1":
		*v(c) = true
	case "false", "no", "off", "0":
		*v(c) = false
	default:
		return fmt.Errorf("%q is neither true nor false", text(input))
	}
	return nil
}

func (v flag) show(c *Config) string { return strconv.FormatBool(*v(c)) }

type choice struct {
	field   func(*Config) *string
	allowed []string
}

func (v choice) set(c *Config, input any) error {
	word := strings.ToLower(text(input))
	if !slices.Contains(v.allowed, word) {
		return fmt.Errorf("%q is not one of %s", text(input), strings.Join(v.allowed, ", "))
	}
	*v.field(c) = word
	return nil
}

func (v choice) show(c *Config) string { return *v.field(c) }

type logLevel struct{}

func (logLevel) set(c *Config, input any) error {
	if c.LogLevel.UnmarshalText([]byte(text(input))) != nil {
		return fmt.Errorf("%q is not one of debug, info, warn, error", text(input))
	}
	return nil
}

func (logLevel) show(c *Config) string { return strings.ToLower(c.LogLevel.String()) }

type freeText func(*Config) *string

func (v freeText) set(c *Config, input any) error {
	*v(c) = text(input)
	return nil
}

func (v freeText) show(c *Config) string { return *v(c) }

func checkWord(w string) error {
	if !spelling.IsPlain(w) {
		return fmt.Errorf("%q is not a name of 1 to 128 ASCII letters, digits, '_', '.' or '-'", w)
	}
	return nil
}

type word func(*Config) *string

func (v word) set(c *Config, input any) error {
	err := checkWord(text(input))
	if err == nil {
		*v(c) = text(input)
	}
	return err
}

func (v word) show(c *Config) string { return *v(c) }

// words takes a list, or one string with commas.
type words func(*Config) *[]string

func (v words) set(c *Config, input any) error {
	var list []string
	for w := range strings.FieldsFuncSeq(text(input), func(r rune) bool { return strings.ContainsRune("[], ", r) }) {
		if err := checkWord(w); err != nil {
			return err
		}
		list = append(list, w)
	}
	*v(c) = list
	return nil
}

func (v words) show(c *Config) string { return strings.Join(*v(c), ",") }

type sampleRate struct{}

func (sampleRate) set(c *Config, input any) error {
	rate, err := strconv.ParseFloat(text(input), 64)
	if strings.EqualFold(text(input), "auto") || rate == AutoSampleRate {
		rate = AutoSampleRate
	} else if inRange := rate >= 0 && rate <= 1; err != nil || !inRange {
		return fmt.Errorf("%q is neither auto nor a number from 0 to 1", text(input))
	}
	c.TraceSampleRate = rate
	return nil
}

func (sampleRate) show(c *Config) string {
	if c.TraceSampleRate == AutoSampleRate {
		return "auto"
	}
	return strconv.FormatFloat(c.TraceSampleRate, 'f', -1, 64)
}

// endpoint takes no credentials, since settings are shown. Its errors leave the value out for the same reason.
type endpoint struct {
	field            func(*Config) *string
	example, instead string
}

func (v endpoint) set(c *Config, input any) error {
	switch u, err := url.Parse(text(input)); {
	case text(input) == "":
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return errors.New("it must be a URL such as " + v.example)
	case u.User != nil || u.RawQuery != "":
		return errors.New("it may have neither credentials nor a query; " + v.instead)
	}
	*v.field(c) = text(input)
	return nil
}

func (v endpoint) show(c *Config) string { return *v.field(c) }

// storeURL takes no credentials either.
type storeURL func(*Config) *string

func (field storeURL) set(c *Config, input any) error {
	place := text(input)
	if path, ok := strings.CutPrefix(place, "file://"); ok && strings.HasPrefix(path, "/") {
		place = path
	}
	scheme, rest, isURL := strings.Cut(place, "://")
	if bucket, _, _ := strings.Cut(rest, "/"); isURL && (scheme != "s3" || bucket == "" || strings.ContainsAny(bucket, "@:") || strings.Contains(rest, "?")) {
		return errors.New("it must be the path of a folder or s3://bucket/prefix, with no credentials, port or query")
	}
	*field(c) = place
	return nil
}

func (field storeURL) show(c *Config) string { return *field(c) }
