package redis

// byteSet is quicker than the functions of package strings, which make a set at each call.
type byteSet [256]bool

func bytesOf(text string) (set byteSet) {
	for i := range len(text) {
		set[text[i]] = true
	}
	return set
}

// index returns the position of the first byte that is in the set, or else the text's length.
func (s *byteSet) index(text string) int {
	for i := range len(text) {
		if s[text[i]] {
			return i
		}
	}
	return len(text)
}
