package protocol

import (
	"bytes"
	"encoding/json"
	"reflect"
	"sync/atomic"
)

// decoder reads stored JSON as a T. Racing callers, repeated commits and sweeps
// read one text again and again, so it keeps its last answer if that is safe to share.
type decoder[T any] struct {
	shareable bool
	last      atomic.Pointer[decoded[T]]
}

type decoded[T any] struct {
	text  json.RawMessage
	value T
}

func newDecoder[T any]() *decoder[T] { return &decoder[T]{shareable: isValue(reflect.TypeFor[T]())} }

func (d *decoder[T]) decode(text json.RawMessage) (T, error) {
	if last := d.last.Load(); last != nil && bytes.Equal(last.text, text) {
		return last.value, nil
	}
	next := &decoded[T]{}
	err := json.Unmarshal(text, &next.value)
	if err == nil && d.shareable {
		next.text = bytes.Clone(text)
		d.last.Store(next)
	}
	return next.value, err
}

// isValue reports whether no change to a copy can reach the original.
func isValue(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if !isValue(field.Type) {
				return false
			}
		}
	case reflect.Array:
		return isValue(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false
	default:
	}
	return true
}
