// Package till has one guard: it never refunds more than was paid.
package till

import (
	_ "embed"
	"errors"
)

//go:embed refund.sql
var statement string

var errTooMuch = errors.New("refund refused")

// Till knows what each order has left to refund.
type Till map[string]int

// Refund pays back part of an order.
func (t Till) Refund(order string, cents int) error {
	left, known := t[order]
	if !known {
		return errors.New("no such order")
	}
	if cents > left {
		return errTooMuch
	}
	t[order] = left - cents
	return nil
}

func receipt(order string) string { return "re_" + order }
