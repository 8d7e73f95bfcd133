package markdown

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEscapedProseOpensNothingBehindAMarkerThatIsRepaired(t *testing.T) {
	for _, line := range []string{"\u00a0## Run 9", "\u00a0```", "• ```", "-\u00a0<!--", "– <!--"} {
		doc := Parse(Escape("text\n\n"+line) + "\n")
		assert.Zero(t, doc.Unclosed, line)
		assert.Equal(t, Text, doc.Lines[2].Kind, line)
	}
}
