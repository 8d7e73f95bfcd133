package protocol

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// markerPrefix carries the version of the derivation. Markers live on at
// providers, so nothing in this file may change between releases.
const markerPrefix = "anchor1_"

var markerEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Key identifies an intent. Every process derives the same key for the same job.
type Key [sha256.Size]byte

// NewKey hashes the three parts, each after its length as eight big-endian
// bytes, so that ("ab", "c") differs from ("a", "bc").
func NewKey(scope, kind, id string) Key {
	buf := make([]byte, 0, 128)
	for _, part := range [...]string{scope, kind, id} {
		buf = binary.BigEndian.AppendUint64(buf, uint64(len(part)))
		buf = append(buf, part...)
	}
	return sha256.Sum256(buf)
}

// ParseKey reads the 64 hexadecimal digits that [Key.String] writes.
func ParseKey(text string) (Key, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(Key{}) {
		return Key{}, fmt.Errorf("%w: key %q is not 64 hexadecimal digits", ErrInvalid, text)
	}
	return Key(raw), nil
}

// ParseMarker returns the key that a marker was derived from.
func ParseMarker(marker string) (Key, error) {
	raw, err := markerEncoding.DecodeString(strings.TrimPrefix(marker, markerPrefix))
	if err != nil || len(raw) != len(Key{}) || Key(raw).Marker() != marker {
		return Key{}, fmt.Errorf("%w: %q is not a marker", ErrInvalid, marker)
	}
	return Key(raw), nil
}

func (k Key) String() string { return hex.EncodeToString(k[:]) }

// Marker is the text by which the intent's effects are recognised at the
// provider: 60 characters of [a-z0-9_], which also make a valid SQL name.
func (k Key) Marker() string {
	marker, _ := k.atProvider(0)
	return marker
}

// atProvider returns the marker, and the idempotency key of this generation, which begins with it.
func (k Key) atProvider(generation int) (marker, providerKey string) {
	buf := markerEncoding.AppendEncode(append(make([]byte, 0, 64), markerPrefix...), k[:])
	providerKey = string(strconv.AppendInt(append(buf, '-'), int64(generation), 10))
	return providerKey[:len(buf)], providerKey
}

// MarshalText writes the key as [Key.String] does.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads the key as [ParseKey] does.
func (k *Key) UnmarshalText(text []byte) (err error) {
	*k, err = ParseKey(string(text))
	return err
}
