package memory

import "iter"

// indexFrom is the size at which a map starts to be worth its allocations.
const indexFrom = 16

// table is a map that keeps its order of insertion and costs little while it is
// small. A pointer into it is good until the next ensure.
type table[K comparable, V any] struct {
	rows  []row[K, V]
	index map[K]int
}

type row[K comparable, V any] struct {
	key   K
	value V
}

func (t *table[K, V]) emptied() table[K, V] { return table[K, V]{rows: t.rows[:0]} }

// position returns -1 if the key is missing.
func (t *table[K, V]) position(key K) int {
	if t.index != nil {
		if at, ok := t.index[key]; ok {
			return at
		}
		return -1
	}
	for at := range t.rows {
		if t.rows[at].key == key {
			return at
		}
	}
	return -1
}

func (t *table[K, V]) find(key K) *V {
	if at := t.position(key); at >= 0 {
		return &t.rows[at].value
	}
	return nil
}

// ensure finds the key's value, or adds a zero one.
func (t *table[K, V]) ensure(key K) *V {
	if value := t.find(key); value != nil {
		return value
	}
	t.rows = append(t.rows, row[K, V]{key: key})
	if len(t.rows) == indexFrom {
		t.index = make(map[K]int)
	}
	for at := len(t.index); t.index != nil && at < len(t.rows); at++ {
		t.index[t.rows[at].key] = at
	}
	return &t.rows[len(t.rows)-1].value
}

func (t *table[K, V]) all() iter.Seq2[K, *V] {
	return func(yield func(K, *V) bool) {
		for at := range t.rows {
			if !yield(t.rows[at].key, &t.rows[at].value) {
				return
			}
		}
	}
}
