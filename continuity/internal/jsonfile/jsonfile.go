// Package jsonfile reads a JSON file that a person wrote, with errors that cite a line.
package jsonfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 64 << 20

// Fields says what to do with a field that the target does not have.
type Fields bool

// The choices.
const (
	AnyFields       Fields = false
	KnownFieldsOnly Fields = true
)

// Read decodes one JSON value into target. A repeated key is an error, because one of its values would be dropped.
func Read[T any](r io.Reader, target *T, fields Fields) error {
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(r, maxBytes+1), unicode.BOMOverride(transform.Nop)))
	switch {
	case err != nil:
		return err
	case len(data) > maxBytes:
		return fmt.Errorf("larger than the limit of %d MiB", maxBytes>>20)
	case !utf8.Valid(data):
		return errors.New("not UTF-8 text")
	case len(bytes.TrimSpace(data)) == 0:
		return errors.New("it is empty")
	}
	line := func(offset int64) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return fmt.Errorf("line %d: not JSON: %w", line(syntax.Offset), syntax)
	}
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	if err := distinctKeys(tokens, fields); err != nil {
		return fmt.Errorf("line %d: %w", line(tokens.InputOffset()), err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if fields == KnownFieldsOnly {
		decoder.DisallowUnknownFields()
	}
	err = decoder.Decode(target)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %q has %s where %s belongs", line(wrong.Offset), wrong.Field, wrong.Value, describe(wrong.Type))
	}
	return err
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	}
	return "a whole number"
}

func distinctKeys(d *json.Decoder, fields Fields) error {
	open, err := d.Token()
	if _, nested := open.(json.Delim); err != nil || !nested {
		return err
	}
	seen := map[string]bool{}
	for d.More() {
		if open == json.Delim('{') {
			key, err := d.Token()
			if err != nil {
				return err
			}
			name, _ := key.(string)
			if fields == KnownFieldsOnly { // a struct's fields match in any case
				name = strings.ToLower(name)
			}
			if seen[name] {
				return fmt.Errorf("key %q is repeated", key)
			}
			seen[name] = true
		}
		if err := distinctKeys(d, fields); err != nil {
			return err
		}
	}
	_, err = d.Token()
	return err
}
