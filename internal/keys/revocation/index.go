package revocation

import (
	"index/suffixarray"
	"slices"
)

// textIndex finds the entries that hold a piece of text, in a time that hardly grows with their number.
type textIndex struct {
	suffixes *suffixarray.Index
	// starts has the offset of each line of the text, and positions the entry that it is from.
	starts, positions []int
}

type textBuilder struct {
	text              []byte
	starts, positions []int
}

func (b *textBuilder) add(position int, line string) {
	b.starts = append(b.starts, len(b.text))
	b.positions = append(b.positions, position)
	b.text = append(append(b.text, line...), '\n')
}

func (b *textBuilder) index() textIndex {
	if len(b.text) == 0 {
		return textIndex{}
	}
	return textIndex{suffixes: suffixarray.New(b.text), starts: b.starts, positions: b.positions}
}

// holding returns the positions of the entries with a line that holds piece. A line ends in a line break.
func (x textIndex) holding(piece string) (positions []int) {
	if x.suffixes == nil {
		return nil
	}
	for _, offset := range x.suffixes.Lookup([]byte(piece), -1) {
		next, _ := slices.BinarySearch(x.starts, offset+1)
		positions = append(positions, x.positions[next-1])
	}
	return positions
}
